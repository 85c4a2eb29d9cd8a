import asyncio
from html.parser import HTMLParser

import pandas as pd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.warc import plan
from tests.archives import numbered, requested, shuffled
from tests.faults import Status


@pytest.fixture
def setting(tmp_path, served):
    server = served(tmp_path)
    locations = numbered(tmp_path, 12, 10)
    return server, locations, pd.DataFrame(shuffled(locations)), cc.Archive(server.data_url, retries=0)


@pytest.mark.parametrize("on_cluster", [False, True])
def test_frames_are_lazy_and_cost_what_the_estimate_says(setting, on_cluster, request, monkeypatch):
    if on_cluster:
        request.getfixturevalue("client")
    monkeypatch.setattr(plan, "_SORT_BUFFER", 30)
    server, locations, captures, archive = setting
    estimate = cc.estimate(captures, gaps=[0, "1MiB"], archive=cc.Archive(server.data_url, rate=5))
    records = cc.fetch(captures, archive=archive)
    documents = cc.to_markdown(records[records["offset"] > 0])
    assert not server.log
    assert len(documents.head()) == 5 and len(requested(server, locations)) == 20
    server.reset()
    assert list(records.compute()["url"]) == [row["url"] for row in locations]
    assert estimate[["requests", "seconds", "fastest"]].values.tolist() == [[120, 24, False], [12, 2.4, True]]
    assert (len(server.log), sum(r.sent for r in server.log)) == (12, estimate["warc_bytes"][1])


def test_frames_give_the_rows_of_an_export_even_inside_a_running_event_loop(setting, tmp_path):
    _, _, captures, archive = setting
    captures.loc[0, "filename"] = "gone"

    async def cell():
        cc.export_markdown(captures, tmp_path / "out", archive=archive)
        records = cc.fetch(captures, archive=archive)
        return cc.to_markdown(records).compute(), cc.to_markdown(records, keep_skipped=True).compute()

    documents, everything = asyncio.run(cell())
    exported = cc.read_dataset(tmp_path / "out").compute()
    pd.testing.assert_frame_equal(documents.reset_index(drop=True), exported)
    assert list(everything["reason"].dropna()) == ["not_found"]
    assert list(everything["simhash"].dropna()) == list(exported["simhash"])


def test_a_frame_never_passes_a_partial_answer(setting):
    server, _, captures, archive = setting
    server.fault = Status(500)
    with pytest.raises(cc.IncompleteError):
        cc.fetch(captures[:3], archive=archive).compute()


def test_no_captures_give_empty_frames_with_their_columns(setting):
    _, _, captures, archive = setting
    documents = cc.to_markdown(cc.fetch(captures[:0], archive=archive)).compute()
    assert documents.empty and "markdown" in documents
    assert cc.estimate(captures[:0])["requests"].tolist() == [0]


@pytest.mark.parametrize("wrong", [{"offset": -1}, {"offset": 1.5}, {"length": None}, {"filename": ""}])
def test_a_frame_with_a_wrong_location_is_a_usage_error(wrong):
    with pytest.raises(cc.UsageError, match=next(iter(wrong))):
        cc.estimate(pd.DataFrame([{"filename": "a", "offset": 0, "length": 1, **wrong}]))


def test_pictures_keep_page_text_as_text(setting):
    hostile = '<script>a()</script><img src=x onerror="a()">'
    report = cc.Report(hostile, True, 3, 1, {hostile: 2}, {hostile: 1})
    markdown = f"# Title\n\n{hostile} [a](javascript:a()) ![b](http://127.0.0.1/b)"
    preview = cc.preview({"markdown": markdown, "title": hostile, "url": hostile})
    for shown in (report, preview, cc.estimate(setting[2], [0, 999])):
        tags, parser = [], HTMLParser()
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.extend([tag, str(attributes)])
        parser.feed(shown._repr_html_())
        assert "div" in tags and not {"script", "img"} & set(tags) and "javascript" not in str(tags)
    assert "<h1>Title</h1>" in preview._repr_html_()

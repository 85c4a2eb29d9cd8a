"""The reductions on the frame of a dataset."""

import pandas as pd
import pytest

import ccrawl_dask as cc


@pytest.fixture(scope="module")
def dataset(shared_sample, tmp_path_factory):
    out, archive = tmp_path_factory.mktemp("dataset"), shared_sample.archive
    captures = pd.DataFrame(row for row in shared_sample.captures if row["status"] == 200)
    cc.export_markdown(
        captures[captures["url"].str.contains("news.example")], out, archive=archive, part_size=40
    )
    return out


def assert_rows_of(documents, result, expected):
    result, order = result.compute(), ["warc_filename", "warc_record_offset"]
    assert 0 < len(expected) < len(documents)
    pd.testing.assert_frame_equal(
        *(frame.sort_values(order, ignore_index=True) for frame in (result, expected))
    )


def test_each_reduction_gives_back_a_datasets_rows_with_its_columns(dataset, sample):
    frame = cc.read_dataset(dataset)
    documents = frame.compute().sort_values("fetch_time", ascending=False)
    assert_rows_of(documents, cc.latest(frame), documents.drop_duplicates("url"))
    assert_rows_of(documents, cc.dedup(frame), documents.drop_duplicates("content_digest"))
    assert_rows_of(documents, cc.nearest(frame, "2000"), documents.drop_duplicates("url", keep="last"))
    pages = documents["url"].str.replace("//www.", "//")
    assert_rows_of(documents, cc.latest(frame, per="urlkey"), documents[~pages.duplicated()])
    held = cc.read_dataset(sample.root / "existing")["url"].compute()
    missing = cc.missing_from(frame, sample.root / "existing")
    assert_rows_of(documents, missing, documents[~documents["url"].isin(held)])
    nothing = cc.missing_from(frame, dataset, missing_by="digest").compute()
    assert (len(nothing), list(nothing.columns)) == (0, list(frame.columns))


def test_the_go_tools_documents_go_by_their_day():
    documents = pd.DataFrame({"url": "https://a.test/", "crawl_date": ["2024-03-01", "2025-01-02", ""]})
    assert cc.latest(documents).compute().to_dict("records") == [documents.iloc[1].to_dict()]

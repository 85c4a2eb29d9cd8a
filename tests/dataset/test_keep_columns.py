import datetime
import decimal
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.sample.build import build_archive
from tests import commands
from tests.archives import numbered, page, rows, write_files
from tests.faults import Status, matching

pytestmark = pytest.mark.usefixtures("client")

OWN = pa.table(
    {
        "id": ["007", None, "x", "y"],
        "big": pa.array([2**63 + 1, None, 3, 4], pa.uint64()),
        "score": pa.array([0.5, None, 2.5, 3.5], pa.float32()),
        "tags": [["a"], None, [], ["b", "c"]],
        "seen": [datetime.datetime(2024, 1, n, tzinfo=datetime.UTC) for n in range(1, 5)],
        "price": [decimal.Decimal("1.10")] * 4,
    }
)
NAMES = ",".join(OWN.column_names)


@pytest.fixture
def listed(server, tmp_path):
    locations = write_files(
        server.root, {f"{n}.warc.gz": [page(n, status=404 if n == 3 else 200)] for n in range(4)}
    )
    pq.write_table(
        pa.Table.from_pydict(
            {
                **pa.Table.from_pylist(locations).to_pydict(),
                **dict(zip(OWN.column_names, OWN.columns, strict=True)),
            }
        ),
        path := tmp_path / "list.parquet",
    )
    return path


def own(out, folder="data"):
    return pq.read_table(out / folder).select(OWN.column_names)


def test_columns_keep_their_values_and_types_through_a_resume_kept_records_and_curate(
    server, listed, tmp_path
):
    out = tmp_path / "out"
    command = ["markdown", "export", "--locations", listed, "--keep-columns", NAMES, "--keep-records"]
    command += ["--out", out, "--retries", 0, *commands.flags(server)]
    server.fault = matching("/1.warc", Status(503))
    assert commands.run(*command).code != 0
    server.reset()
    assert commands.run(*command).code == 0
    cc.export_markdown(records_from=out, out=tmp_path / "again", where="big > 0 or id != ''")
    cc.curate(out, tmp_path / "curated", quality="off", dedup="off")
    for made in (out, tmp_path / "curated"):
        assert (
            own(made).to_pylist() == OWN[:3].to_pylist()
            and own(made).schema.types[:3] == OWN.schema.types[:3]
        )
    assert own(out, "skipped").to_pylist() == OWN[3:].to_pylist()
    assert own(tmp_path / "again").to_pylist()[-1] == OWN.to_pylist()[2]
    assert "| `score` |" in (out / "README.md").read_text()


def test_frames_carry_them_and_a_condition_reads_them(server, listed, out):
    archive, frame = cc.Archive(server.data_url), cc.read_locations(listed, keep_columns="edu=score,tags")
    documents = cc.to_markdown(cc.fetch(frame, archive=archive)).compute()
    assert documents["edu"].dropna().tolist() == [0.5, 2.5] and documents["tags"].iloc[0] == ["a"]
    cc.export_markdown(frame, out, archive=archive, where="edu > 1", limit=3)
    assert [(row["edu"], row["tags"]) for row in rows(out)] == [(2.5, [])]


def test_a_job_carries_them_from_a_url_list(server, tmp_path, out):
    build_archive(server.root, {"CC-MAIN-2026-30": [page(n) for n in range(3)]})
    (urls := tmp_path / "urls.csv").write_text(
        "url,score\n" + "".join(f"site.example/{n},{n}\n" for n in range(3))
    )
    job = {"search": {"urls": str(urls)}, "keep_columns": "score", "out": str(out)}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    cc.run(tmp_path / "job.yaml", data_url=server.data_url, index_url=server.index_url)
    assert {row["url"][-1]: row["score"] for row in rows(out)} == {"0": 0, "1": 1, "2": 2}


def test_a_clash_a_changed_value_and_a_new_column_in_an_append_are_refused(server, export, out):
    locations = [{**one, "score": 1, "rank": 2, "note": "a"} for one in numbered(server.root, 1, 4)]
    for name in ("title", "rank"):
        with pytest.raises(cc.UsageError, match=f"{name} clashes with our column"):
            export(locations, keep_columns=name)
    export(locations[:2], keep_columns="score")
    with pytest.raises(cc.UsageError, match="score_fingerprint"):
        export([{**one, "score": 5} for one in locations[:2]], keep_columns="score")
    add = {"append": True, "archive": cc.Archive(server.data_url)}
    with pytest.raises(cc.UsageError, match="begun without the column note"):
        cc.export_markdown(pd.DataFrame(locations), out, keep_columns="score,note", **add)
    cc.export_markdown(pd.DataFrame(locations), out, **add)
    assert [row["score"] for row in rows(out)] == [1, 1, None, None]

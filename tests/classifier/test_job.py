from pathlib import Path

import pytest

import ccrawl_dask as cc
from tests.archives import rows

CONF = Path(__file__).parents[2] / "conf"
pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.slow
def test_a_job_trains_its_model_and_never_replaces_one_that_an_export_uses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cc.run(CONF / "topic.yaml", dry_run=True).locations == 80 and not list(tmp_path.iterdir())
    report = cc.run(CONF / "topic.yaml")
    folders = {row["url"].rpartition("/")[0] for row in rows(tmp_path / "out/astronomy")}
    assert folders == {"https://stars.example/notes", "https://portal.example/sky"} and report.documents >= 20
    model = Path("out/astronomy.npz").read_bytes()
    assert cc.run(CONF / "topic.yaml").documents == report.documents
    swapped = {
        "train.positive": "sample:topics/other.jsonl",
        "train.negative": "sample:topics/astronomy.jsonl",
    }
    with pytest.raises(cc.UsageError, match="now give another model"):
        cc.run(CONF / "topic.yaml", set=swapped)
    assert Path("out/astronomy.npz").read_bytes() == model

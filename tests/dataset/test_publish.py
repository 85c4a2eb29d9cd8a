"""The Hub cannot be reached, so its client is replaced by one that has the real signatures."""

from types import SimpleNamespace
from unittest import mock

import huggingface_hub
import pytest
import yaml

import ccrawl_dask as cc


@pytest.fixture
def api(monkeypatch):
    kind = mock.create_autospec(huggingface_hub.HfApi)
    monkeypatch.setattr(huggingface_hub, "HfApi", kind)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    return kind.return_value


def export(sample, out, **options):
    return cc.export_markdown(sample.root / "locations.jsonl", out, archive=sample.archive, **options)


def test_an_upload_that_broke_is_finished_by_the_same_call(api, sample, client, tmp_path):
    report = export(sample, tmp_path)
    assert not api.mock_calls
    api.upload_folder.side_effect = [OSError("lost"), None, None]
    with pytest.raises(cc.IncompleteError, match="org/name"):
        export(sample, tmp_path, push=True, repo="org/name")
    assert export(sample, tmp_path, push=True, repo="org/name").requests == 0
    assert [call.kwargs["allow_patterns"] for call in api.upload_folder.mock_calls[1:]] == [
        ["data/*", "skipped/*"],
        ["README.md", "report.json"],
    ]
    card = (tmp_path / "README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["language"] == [code for code in report.languages if code]
    assert all(fact in card for fact in ("CC-MAIN-2026-30", "main@", f"| documents | {report.documents} |"))
    assert not any(b"hf_secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_token_that_may_not_write_is_found_before_the_work(api, sample, tmp_path):
    api.auth_check.side_effect = refusal = OSError()
    refusal.response = SimpleNamespace(status_code=403)
    with pytest.raises(cc.UsageError, match="may not write"):
        export(sample, tmp_path / "out", push=True, repo="org/name")
    assert not sample.server.log and not (tmp_path / "out").exists()

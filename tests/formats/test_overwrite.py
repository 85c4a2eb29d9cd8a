import os

import pytest

from ccrawl_dask.errors import UsageError
from ccrawl_dask.formats.outputs import refuse_overwriting


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for name in ("a.csv", "report.json"):
        (tmp_path / "in" / name).write_text("x")
    os.symlink("in/a.csv", "soft")
    os.link("in/a.csv", "hard")


@pytest.mark.parametrize("output", ["in/a.csv", "./in/../in/a.csv", "new/../in/a.csv", "soft", "hard"])
@pytest.mark.parametrize("given", ["in/a.csv", "in", "in/*.csv", "**/a.*", "soft", "-"])
def test_an_input_is_recognised_by_any_name(output, given, monkeypatch):
    with open("hard") as redirected, pytest.raises(UsageError, match=r"--out .* would overwrite an input"):
        monkeypatch.setattr("sys.stdin", redirected)
        refuse_overwriting({"--out": output, "--report": None}, [None, given])


@pytest.mark.parametrize("given", ["s3://b/in/a.csv", "s3a://b/in/", "s3://b/in/*.csv", "s3://b/**/a.csv"])
def test_a_remote_input_is_recognised(given):
    with pytest.raises(UsageError, match="would overwrite an input"):
        refuse_overwriting({"--out": "s3://b/in/a.csv"}, [given])


def test_two_outputs_cannot_share_a_file_that_does_not_exist_yet(tmp_path):
    with pytest.raises(UsageError, match=r"--ledger new and --report .* are the same file"):
        refuse_overwriting({"--ledger": "new", "--report": tmp_path / "new"}, [])


def test_outputs_that_destroy_nothing_are_accepted():
    outputs = ["in/report.json", "in/new.csv", "/dev/null", "/dev/null", "-", "s3://b/in/a.csv"]
    inputs = ["in", "/dev/null", "missing", "s3://b/*.csv", "s3://b/i"]
    assert refuse_overwriting({f"--{n}": name for n, name in enumerate(outputs)}, inputs) is None

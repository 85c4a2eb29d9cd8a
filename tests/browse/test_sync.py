import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.browse.md_folder import LISTING
from ccrawl_dask.browse.outputs import MARKER
from tests.commands import run

FIRST = {"same": "1", "changed": "1", "old/deep/gone": "1", "edited": "1", "edited-gone": "1"}
SECOND = {"same": "1", "changed": "2", "new/page": "1", "edited": "2"}


@pytest.fixture
def site(tmp_path):
    numbers = itertools.count()

    def site(pages):
        urls = [name if "://" in name else f"https://a.example/{name}" for name in pages]
        path = tmp_path / f"{next(numbers)}.parquet"
        pq.write_table(pa.table({"url": urls, "markdown": list(pages.values()), "title": list(pages)}), path)
        return path

    return site


def files_of(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fresh(dataset):
    cc.dump(dataset, out := dataset.with_suffix(".fresh"), format="md")
    return files_of(out)


def test_a_synced_folder_equals_a_fresh_dump_and_unchanged_files_are_untouched(site, out):
    cc.dump(site(FIRST), out, format="md", sync=True)
    before = (out / "a.example/same.md").stat()
    result = run("dump", second := site(SECOND), "--format", "md", "--sync", "--out", out)
    assert "1 added, 2 changed, 2 removed, 1 unchanged" in result.errors
    after = (out / "a.example/same.md").stat()
    assert files_of(out) == fresh(second)
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_files_that_the_user_wrote_or_edited_are_kept(site, out, caplog):
    cc.dump(site(FIRST), out, format="md")
    (out / "a.example/new").mkdir()
    mine = [
        out / "a.example" / name for name in ("edited.md", "edited-gone.md", "new/page.md", "old/notes.md")
    ]
    for path in mine:
        path.write_text("mine")
    (out / "a.example/same.md").unlink()
    for _ in range(2):
        caplog.clear()
        cc.dump(site(SECOND), out, format="md", sync=True)
        assert [path.read_text() for path in mine] == ["mine"] * 4
        assert (
            "kept 2 files that you have edited: a.example/edited-gone.md, a.example/edited.md" in caplog.text
        )
    assert (out / "a.example/new/page~2.md").exists() and (out / "a.example/same.md").exists()
    mine[0].unlink()
    cc.dump(site(SECOND), out, format="md", sync=True)
    assert mine[0].read_text().endswith("\n2\n")


def test_a_page_keeps_its_name_and_one_that_moved_to_https_takes_over(site, out):
    options = {"format": "md", "sync": True, "fields": "none"}
    cc.dump(site({"A": "upper", "http://a.example/b": "plain"}), out, **options)
    cc.dump(site({"a": "lower", "A": "upper", "b": "secure"}), out, **options)
    assert files_of(out / "a.example") == {"A.md": b"upper\n", "a~2.md": b"lower\n", "b.md": b"secure\n"}
    cc.dump(site({"a": "lower"}), out, **options)
    assert files_of(out / "a.example") == {"a~2.md": b"lower\n"}


KILLED_AT_A_STEP = """
import itertools, os, signal, sys
import ccrawl_dask as cc
dataset, out, steps = sys.argv[1], sys.argv[2], itertools.count()
def kill(event, arguments):
    if event in ("os.rename", "os.remove") and str(arguments[0]).startswith(out) and next(steps) == int(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill)
cc.dump(dataset, out, format="md", sync=True)
"""


@pytest.mark.parametrize("step", [0, 3, 6])
def test_after_a_kill_a_sync_to_yet_another_dataset_equals_a_fresh_dump(site, out, step, caplog):
    cc.dump(site(FIRST), out, format="md")
    before = files_of(out / "a.example")
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_STEP, site(SECOND), out, str(step)])
    assert killed.returncode == -signal.SIGKILL
    assert (out / MARKER).exists() or files_of(out / "a.example") == before
    cc.dump(third := site({"same": "1", "changed": "3", "edited-gone": "3"}), out, format="md", sync=True)
    assert files_of(out) == fresh(third) and "edited" not in caplog.text


def test_a_dump_with_no_listing_is_taken_over_only_from_its_own_dataset(site, out):
    cc.dump(first := site(FIRST), out, format="md")
    (out / LISTING).unlink()
    before = files_of(out)
    with pytest.raises(cc.UsageError, match="first sync once from the dataset"):
        cc.dump(site(SECOND), out, format="md", sync=True)
    assert files_of(out) == before
    for dataset in (first, second := site(SECOND)):
        cc.dump(dataset, out, format="md", sync=True)
    assert files_of(out) == fresh(second)


def test_the_stored_dump_is_synced(site, out):
    shutil.copytree(Path(__file__).parents[1] / "stored/dump-1", out)
    cc.dump(second := site(SECOND), out, format="md", sync=True)
    assert files_of(out) == fresh(second)


@pytest.mark.parametrize("line", ['["../x.md", "u", 1, "0"]', '["a.example/cut'])
def test_a_damaged_listing_changes_nothing(site, out, line):
    cc.dump(site(FIRST), out, format="md")
    with open(out / LISTING, "a") as file:
        file.write(line)
    before = files_of(out)
    with pytest.raises(cc.UsageError, match="damaged at line 7"):
        cc.dump(site(SECOND), out, format="md", sync=True)
    assert files_of(out) == before


def test_sync_works_on_an_object_store(site, s3):
    for dataset in (site(FIRST), second := site(SECOND)):
        cc.dump(dataset, f"s3://{s3.bucket}/md", format="md", sync=True, storage_options=s3.options)
    s3.system.invalidate_cache()
    found = s3.system.cat(s3.system.find(root := f"{s3.bucket}/md"))
    expected = {name: content for name, content in fresh(second).items() if content}
    assert {os.path.relpath(name, root): content for name, content in found.items()} == expected


def test_fields_choose_the_front_matter_and_the_metadata(site, out):
    dataset = site({"x": "text"})
    assert run("dump", dataset, "--format", "md", "--fields", "title,url", "--out", out).code == 0
    assert (
        out / "a.example/x.md"
    ).read_text() == '---\ntitle: "x"\nurl: "https://a.example/x"\n---\n\ntext\n'
    assert "1 unchanged" in run("dump", dataset, "--format", "md", "--sync", "--out", out).errors
    cc.dump(dataset, out, format="md", sync=True, fields="all")
    assert files_of(out) == fresh(dataset)
    assert run("dump", dataset, "--fields", "title", "--out", "-").rows[0]["metadata"] == {"title": "x"}
    result = run("dump", dataset, "--fields", "titel", "--out", "-")
    assert result.code == 2 and "'titel' is not one of" in result.errors

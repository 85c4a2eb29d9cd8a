import errno
import os
import subprocess
import sys

import pytest

from ccrawl_dask.compute.scratch import scratch_folder, writing_to
from ccrawl_dask.errors import CcrawlError

HOLDER = """
import sys
from ccrawl_dask.compute.scratch import Scratch
scratch = Scratch()
(scratch.path / "rows").touch()
print(scratch.path, flush=True)
sys.stdin.read()
raise KeyError
"""


@pytest.fixture(autouse=True)
def private_tmpdir(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def holder():
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-c", HOLDER], stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def test_the_folder_is_removed_on_ctrl_c(tmp_path):
    with pytest.raises(KeyboardInterrupt), scratch_folder() as folder:
        assert folder.parent == tmp_path
        (folder / "rows").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_folder_nobody_closed_is_removed_at_exit(tmp_path):
    assert holder().communicate()[0].startswith(str(tmp_path))
    assert not list(tmp_path.iterdir())


def test_the_next_run_clears_a_killed_ones_folder_and_spares_a_live_ones(tmp_path):
    with holder() as process:
        left = process.stdout.readline().strip()
        with scratch_folder():
            assert "rows" in os.listdir(left)
        process.kill()
    assert os.path.exists(left)
    with scratch_folder() as folder:
        assert list(tmp_path.iterdir()) == [folder]


def test_only_a_full_disk_is_reported_as_one():
    with pytest.raises(CcrawlError, match=r"disk is full.* /scratch .*TMPDIR"), writing_to("/scratch"):
        raise RuntimeError("a task failed") from OSError(errno.ENOSPC, "No space left on device")
    with pytest.raises(PermissionError), writing_to("/scratch"):
        raise OSError(errno.EACCES, "Permission denied")

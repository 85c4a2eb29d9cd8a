import os
import signal
import time

import pyarrow as pa
import pyarrow.parquet as pq
from distributed import WorkerPlugin

from tests import commands


def test_ctrl_c_during_a_sort_prints_no_traceback(client, served, tmp_path):
    class HoldTheSort(WorkerPlugin):
        """Keeps the sort's first task from starting until the test has sent its signal."""

        def transition(self, key, start, finish, **kwargs):
            if finish == "executing" and str(key).startswith("sample-keys"):
                (tmp_path / "sorting").touch()
                deadline = time.monotonic() + 60
                while not (tmp_path / "interrupted").exists() and time.monotonic() < deadline:
                    time.sleep(0.02)

    rows = range(6000)
    captures = {"url": [f"https://a.test/{n}" for n in rows], "timestamp": ["20240101000000" for _ in rows]}
    pq.write_table(pa.table(captures), tmp_path / "captures.parquet")
    client.register_plugin(HoldTheSort(), name="hold")
    process = commands.start(
        *("search", "--input", tmp_path / "captures.parquet", "--latest-only", "--max-buffer", 10),
        *(*commands.flags(served(tmp_path)), "--scheduler", client.scheduler.address),
    )
    try:
        commands.wait_until((tmp_path / "sorting").exists, process)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=50)[1].decode()
    finally:
        process.kill()
        (tmp_path / "interrupted").touch()
        client.unregister_worker_plugin("hold")
    assert process.returncode == 130
    assert "Traceback" not in errors and errors.endswith("interrupted\n")

import os
import signal
import time

import psutil
import pytest

from tests import commands
from tests.archives import numbered, parts, requested, save, shuffled
from tests.faults import Stall


@pytest.fixture
def stuck(tmp_path, served):
    """A real export on a cluster of its own, which has saved some rows and now waits for the rest."""
    locations, server = numbered(tmp_path / "archive", 10, 60), served(tmp_path / "archive")
    server.fault = lambda request: Stall() if request.path >= "/w/006" else None
    (tmp_path / "tmp").mkdir()
    path = save(tmp_path / "l.jsonl", shuffled(locations))
    command = ["markdown", "export", "--locations", path, "--part-size", "250", *commands.flags(server)]
    environment = {**os.environ, "TMPDIR": str(tmp_path / "tmp")}
    process = commands.start(
        *command, "--out", tmp_path / "out", "--workers", "2", "--timeout", "200", env=environment
    )
    try:
        commands.wait_until(
            lambda: len(list(tmp_path.glob("out/.state/fragments/part-00001/*"))) > 0, process
        )
        commands.wait_until(lambda: sum(request.path >= "/w/006" for request in server.log) >= 2, process)
        yield process, psutil.Process(process.pid).children(recursive=True), command, server, locations
    finally:
        process.kill()
        process.communicate()


def test_after_sigkill_another_cluster_and_gap_finish_with_the_same_rows(
    stuck, tmp_path, client, monkeypatch
):
    process, family, command, server, locations = stuck
    assert commands.run("status", tmp_path / "out").rows[0]["state"] == "running"
    second = commands.run(*command, "--out", tmp_path / "out")
    assert second.code == 2 and "in use" in second.errors
    process.send_signal(signal.SIGKILL)
    commands.wait_until(lambda: commands.all_ended(family))
    server.reset()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    assert commands.run(*command, "--out", tmp_path / "out", "--gap", "0").code == 0
    assert requested(server, locations) == locations[360:]
    assert commands.run(*command, "--out", tmp_path / "calm").code == 0
    assert parts(tmp_path / "out") == parts(tmp_path / "calm")
    assert not list((tmp_path / "tmp").iterdir())
    assert {path.name for path in (tmp_path / "out/.state").iterdir()} == {
        "lock",
        "manifest.json",
        "plan",
        "done",
    }


@pytest.mark.slow
def test_ctrl_c_stops_a_waiting_run_and_leaves_nothing_behind(stuck, tmp_path):
    process, family, *_ = stuck
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 130 and "Traceback" not in errors and errors.endswith("interrupted\n")
    commands.wait_until(lambda: commands.all_ended(family))
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill in a long pause"])
@pytest.mark.slow
def test_records_that_have_arrived_are_saved_while_another_request_waits(tmp_path, served, client, ending):
    locations, server = numbered(tmp_path / "archive", 3, 10), served(tmp_path / "archive")
    server.fault = lambda request: Stall() if request.path == "/w/001.warc.gz" else None
    path, out = save(tmp_path / "l.jsonl", locations), tmp_path / "out"
    command = ["markdown", "export", "--locations", path, "--out", out, *commands.flags(server)]
    process = commands.start(*command, "--workers", "1", "--timeout", "200")
    try:
        if ending == signal.SIGKILL:
            commands.wait_until(lambda: '"saved": 20' in commands.run("status", out).text, process, 60)
        else:
            commands.wait_until(lambda: sum(bool(request.sent) for request in server.log) == 2, process)
            time.sleep(3)  # for the replies to cross loopback
        os.killpg(process.pid, ending)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    finally:
        process.kill()
    server.reset()
    assert commands.run(*command).code == 0
    assert requested(server, locations) == locations[10:20]

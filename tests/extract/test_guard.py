import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from ccrawl_dask.errors import CcrawlError, UnreadableError
from ccrawl_dask.extract import guard
from ccrawl_dask.extract.convert import Conversion, convert, convert_in_steps
from ccrawl_dask.extract.guard import guarded


@pytest.fixture(autouse=True)
def own_child(monkeypatch):
    monkeypatch.setattr(guard, "_local", threading.local())


def reason(function, *args):
    with pytest.raises(UnreadableError) as caught:
        guarded(function, *args)
    assert guarded(abs, -1) == 1
    return caught.value.reason


def await_end(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        for _ in range(1000):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.02)
        pytest.fail("the child is still running")


def test_one_child_answers_every_call_and_survives_errors(capfd):
    pid = guarded(os.getpid)
    suffix = "!"
    conversion = Conversion(lambda html, url: print("noise") or (os.write(1, b"noise") and html + suffix))
    assert guarded(convert, b"a" * 300_000, "", "", conversion).markdown == "a" * 300_000 + "!"
    assert reason(convert, b"%PDF-1.4", "", "", Conversion()) == "binary"
    os.kill(pid, signal.SIGINT)
    assert guarded(os.getpid) == pid != os.getpid()
    assert capfd.readouterr() == ("", "")


def test_the_cap_is_on_cpu_time_not_on_waiting(monkeypatch):
    monkeypatch.setattr(guard, "CPU_SECONDS", 0.1)
    assert guarded(time.sleep, 0.3) is None
    assert reason(sum, range(10**15)) == "timeout"


def test_a_call_that_waits_for_ever_is_ended(monkeypatch):
    monkeypatch.setattr(guard, "WALL_SECONDS", 0.2)
    with pytest.raises(UnreadableError, match="no answer"):
        guarded(time.sleep, 1000)


@pytest.mark.parametrize("megabytes", [120, 2000], ids=["seen by the parent", "refused by the kernel"])
def test_memory_is_capped(monkeypatch, megabytes):
    monkeypatch.setattr(guard, "MEMORY_BYTES", 100 << 20)
    assert reason(lambda: (b"a" * (megabytes << 20), time.sleep(1000))) == "out_of_memory"


def test_a_crash_costs_only_its_call():
    assert reason(os.abort) == "crashed"


def test_a_kill_from_outside_changes_nothing(tmp_path):
    def killed_once():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "row"

    os.kill(guarded(os.getpid), signal.SIGKILL)
    assert guarded(abs, -2) == 2
    assert guarded(killed_once) == "row"


@pytest.mark.parametrize(
    ("name", "value"), [("executable", "/no/such/python"), ("path", ["/no/such/folder"])]
)
def test_a_child_that_cannot_start_fails_the_run(monkeypatch, name, value):
    with monkeypatch.context() as patch, pytest.raises(CcrawlError, match="cannot start") as caught:
        patch.setattr(sys, name, value)
        guarded(abs, 1)
    assert not isinstance(caught.value, UnreadableError)


def test_a_child_ends_with_its_thread():
    pids = []
    thread = threading.Thread(target=lambda: pids.append(guarded(os.getpid)))
    thread.start()
    thread.join()
    assert pids != [guarded(os.getpid)]
    await_end(pids[0])


def test_a_busy_child_ends_with_its_parent():
    code = (
        "import os, signal, time; from ccrawl_dask.extract.guard import guarded\n"
        "print(guarded(os.getpid), flush=True)\n"
        "guarded(lambda parent: (os.kill(parent, signal.SIGKILL), time.sleep(1000)), os.getpid())"
    )
    parent = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert parent.returncode == -signal.SIGKILL
    await_end(int(parent.stdout))


def test_in_a_batch_a_crash_or_a_hang_costs_only_its_own_call(monkeypatch):
    monkeypatch.setattr(guard, "CPU_SECONDS", 0.3)

    def act(what):
        while what == "hang":
            pass
        if what == "refuse":
            raise UnreadableError("empty", "")
        return os.abort() if what == "crash" else what

    for calls, expected in [("a refuse", "a empty"), ("a crash b hang refuse", "a crashed b timeout empty")]:
        results = guard.guarded_each(act, [(what,) for what in calls.split()])
        assert [getattr(result, "reason", result) for result in results] == expected.split()


def test_a_page_does_not_fail_for_the_memory_that_the_rest_of_its_batch_holds(monkeypatch):
    # Leave only the child's own limit, which the parser meets as a failed allocation.
    monkeypatch.setattr(guard._Child, "_check", lambda child, deadline: None)
    monkeypatch.setattr(guard, "MEMORY_BYTES", 250 << 20)
    monkeypatch.setattr(guard, "_BATCH_SHARE", 1.0)
    # The parser reopens every <b> in each paragraph, so the tree takes about 30 MB.
    page = ("<p>" + "".join(f"<b id={n}>" for n in range(300)) + "<p>word" * 300).encode()
    conversion = Conversion(lambda html, url: "Some text")
    results = guard.guarded_each(convert_in_steps, [(page, "", "", conversion)] * 16)
    assert [getattr(result, "markdown", result) for result in results] == ["Some text"] * 16


def test_a_page_that_raises_in_a_batch_costs_only_itself():
    conversion = Conversion(lambda html, url: f"{12 // int(url)} apples")
    results = guard.guarded_each(convert_in_steps, [(b"<p>x", url, "", conversion) for url in "304"])
    assert [results[0].markdown, results[2].markdown] == ["4 apples", "3 apples"]
    assert (results[1].reason, results[1].detail[:17]) == ("conversion_failed", "ZeroDivisionError")

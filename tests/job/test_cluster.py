import _thread
import gc
import os
import re
import signal
import tempfile
import threading

import pandas as pd
import psutil
import pytest

import ccrawl_dask as cc
from ccrawl_dask.compute import workers
from tests import commands
from tests.archives import numbered, save
from tests.faults import Stall


def test_another_version_on_the_cluster_is_reported_before_any_work(
    shared_cluster, sample, tmp_path, monkeypatch
):
    monkeypatch.setattr(workers, "__version__", "9.9")
    flags = [
        "--out",
        tmp_path,
        "--scheduler",
        shared_cluster.scheduler_address,
        *commands.flags(sample.server),
    ]
    result = commands.run("markdown", "export", "--locations", sample.root / "locations.jsonl", *flags)
    assert result.code == 2 and "install version 9.9" in result.errors and not sample.server.log


def test_an_interrupt_stops_the_work_on_a_cluster_that_lives_on(client, served, tmp_path, request):
    # Python drops an interrupt that lands in a callback of the collector, and Hypothesis installs one.
    gc.disable()
    request.addfinalizer(gc.enable)
    locations, server = numbered(tmp_path, 40, 2), served(tmp_path)
    server.fault = Stall()

    def interrupt():
        commands.wait_until(lambda: server.log)
        _thread.interrupt_main()

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        cc.export_markdown(
            pd.DataFrame(locations), tmp_path / "out", archive=cc.Archive(server.data_url, timeout=999)
        )
    commands.wait_until(
        lambda: not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values())
    )
    server.reset()
    assert cc.export_markdown(
        pd.DataFrame(locations), tmp_path / "out", archive=cc.Archive(server.data_url)
    ).complete


@pytest.mark.parametrize(
    ("rows", "flags"), [(1, ["--workers", "1"]), (2001, ["--text"])], ids=["forked", "spawned"]
)
@pytest.mark.slow
def test_ctrl_c_while_the_cluster_starts_prints_no_traceback(served, tmp_path, rows, flags, request):
    locations, server = numbered(tmp_path / "archive", 1, 1), served(tmp_path / "archive")
    server.fault = Stall()
    # The path of pytest's folder is too long for the fork server's socket.
    temporary = tempfile.TemporaryDirectory()
    request.addfinalizer(temporary.cleanup)
    arguments = [save(tmp_path / "l.jsonl", locations * rows), *flags, *commands.flags(server)]
    process = commands.start("fetch", *arguments, env={**os.environ, "TMPDIR": temporary.name})
    request.addfinalizer(process.kill)

    def family():
        return psutil.Process(process.pid).children(recursive=True)

    # The first worker comes after multiprocessing's own helpers: its resource tracker and its fork server.
    commands.wait_until(lambda: len(family()) > (2 if "--workers" in flags else 1), process)
    started = family()
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=120)[1].decode()
    # On a busy machine the cluster can be up before the signal arrives.
    assert (process.returncode, re.sub("^dashboard: .*", "", errors).strip()) == (130, "interrupted")
    commands.wait_until(lambda: commands.all_ended(started))
    assert not os.listdir(temporary.name)

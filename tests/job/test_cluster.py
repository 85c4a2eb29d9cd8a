import _thread
import gc
import threading
from unittest import mock

import pandas as pd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.compute import workers
from ccrawl_dask.job.cluster import open_cluster
from ccrawl_dask.sample import Stall
from tests import commands
from tests.archives import numbered


def test_coiled_is_called_as_its_real_client_takes_it_and_shut_down_on_error(shared_cluster, monkeypatch):
    import coiled
    import distributed

    kind, real_client = mock.create_autospec(coiled.Cluster), distributed.Client
    monkeypatch.setattr(coiled, "Cluster", kind)
    connect = mock.Mock(side_effect=lambda cluster: real_client(shared_cluster))
    monkeypatch.setattr(distributed, "Client", connect)
    with pytest.raises(KeyboardInterrupt), open_cluster("coiled", 7, {"spot_policy": "spot"}):
        raise KeyboardInterrupt
    kind.assert_called_once_with(region="us-east-1", n_workers=7, spot_policy="spot")
    assert connect.call_args.args[0] is kind.return_value
    assert kind.return_value.send_private_envs.call_args.args[0]["AWS_SECRET_ACCESS_KEY"] == "testing"
    kind.return_value.shutdown.assert_called_once_with()
    with (
        pytest.raises(cc.UsageError, match="spot_polcy"),
        open_cluster("coiled", None, {"spot_polcy": "spot"}),
    ):
        pass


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

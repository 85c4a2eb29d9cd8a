import random

import pandas as pd
import pytest

import ccrawl_dask as cc
from tests.archives import numbered


def scattered(count, mean_distance):
    draw, rows, offset = random.Random(count), [], 0
    for number in range(count):
        offset += 10_000 + int(draw.expovariate(1 / mean_distance))
        rows.append({"filename": f"{number // 40:04}", "offset": offset, "length": 10_000})
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    ("rate", "bandwidth", "reason"),
    [
        (10, "2MB", "a narrower gap waits longer"),
        (0, "2MiB", "the bandwidth (2.0 MiB/s) is the limit"),
        (0.001, "1GB", "the request rate is the limit"),
    ],
)
def test_auto_is_as_fast_as_the_best_of_all_gaps(rate, bandwidth, reason, caplog):
    caplog.set_level("INFO", "ccrawl_dask")
    locations = scattered(80, 300_000)
    distances = (locations["offset"].diff().dropna() - 10_000).astype(int).tolist()
    archive = cc.Archive("http://127.0.0.1:1/", rate=rate)
    seconds = cc.estimate(locations, ["auto", 0, *distances], bandwidth=bandwidth, archive=archive)["seconds"]
    assert seconds[0] == seconds.min() < seconds.max()
    assert reason in caplog.text


def test_a_long_list_is_judged_well_from_a_sample(monkeypatch):
    locations, archive = scattered(8_000, 300_000), cc.Archive("http://127.0.0.1:1/", rate=10)
    exact = cc.estimate(locations, "auto", bandwidth="2MB", archive=archive)
    monkeypatch.setattr("ccrawl_dask.warc.price._SAMPLE_ROWS", 3_000)
    monkeypatch.setattr("ccrawl_dask.warc.price._SAMPLED_TOGETHER", 200)
    sampled = cc.estimate(locations, "auto", bandwidth="2MB", archive=archive)
    assert sampled["gap"][0] != exact["gap"][0]
    assert sampled["seconds"][0] == pytest.approx(exact["seconds"][0], rel=0.05)


@pytest.mark.parametrize(("bandwidth", "requests"), [("1kB", 6), ("10GB", 2)])
def test_fetch_takes_auto(tmp_path, served, bandwidth, requests):
    locations, server = pd.DataFrame(numbered(tmp_path, 2, 3)), served(tmp_path)
    archive = cc.Archive(server.data_url, rate=500)
    assert len(cc.fetch(locations, gap="auto", bandwidth=bandwidth, archive=archive).compute()) == 6
    assert len(server.log) == requests

"""What `inspect` shows of scores."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ccrawl_dask as cc
from ccrawl_dask.browse.distribution import Distribution
from tests.archives import rows
from tests.browse.test_inspect import MARKUP, Page
from tests.commands import run
from tests.curation.test_curate import dataset, doc, text


def test_a_score_is_counted_and_sampled_by_thirds_also_after_curation(tmp_path, client):
    dice = random.Random(0)
    values = [0.0, 0.5, 1.0, None, math.nan, math.inf, *(dice.random() for _ in range(34))]
    pages = [doc(f"a.example/{n}", text(n), title=MARKUP, edu=one, same=2.5) for n, one in enumerate(values)]
    cc.curate(dataset(tmp_path / "in", pages[:15], pages[15:]), tmp_path / "out")
    result = run("inspect", tmp_path / "out", "--html", tmp_path / "page.html")
    scores, known = result.rows[0]["scores"], np.array([*values[:3], *values[6:]])
    assert list(scores) == ["edu", "same"] and scores["same"]["bands"] == {"2.5 to 2.5": 40}
    edu = scores["edu"]
    assert [edu[name] for name in ("documents", "min", "mean", "max")] == pytest.approx(
        [37, 0, known.mean(), 1]
    )
    assert list(edu["bands"].values()) == list(np.histogram(known, 10)[0]) and "0.5 to 0.6" in edu["bands"]
    stored, html = {row["url"]: row for row in rows(tmp_path / "out")}, (tmp_path / "page.html").read_text()
    for number, third in enumerate(("low", "middle", "high")):
        assert len(edu["samples"][third]) == 4
        for sample in edu["samples"][third]:
            row = stored[sample["url"]]
            assert number / 3 <= sample["score"] == row["edu"] <= (number + 1) / 3
            assert sample["url"] in result.errors and row["markdown"][:200] in html
    assert "Score edu (mean" in result.errors and "known for 37 documents" in result.errors
    assert "\x1b" not in result.errors and not Page(html).tags & {"script", "img"}
    assert "Documents by their score edu" in cc.inspect(tmp_path / "out")._repr_html_()


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=6))
def test_any_values_fall_into_a_few_bands_that_cover_them(values):
    spread = Distribution(min(values), max(values))
    spread.add_values(np.array(values))
    edges = spread.band_edges
    assert sum(spread.bands.values()) == len(values) and len(edges) <= 13
    rounding = 1e-11 * max(map(abs, values)) + 1e-300
    assert edges[0] - rounding <= min(values) and max(values) <= edges[-1] + rounding

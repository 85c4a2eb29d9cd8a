import io
import sys

import pytest

from ccrawl_dask.compute import progress
from tests.commands import flags, run


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("command", "step"),
    [
        ("search *.example.com", "reading the index"),
        ("search *.example.com -n 2", "reading the index"),
        ("search *.example.com --via cdx", "reading the index"),
        ("search *.example.com --latest-only", "choosing captures"),
        ("columnar locations --domain example.com", "reading the index"),
        ("columnar count --lang vie", "planning CC-MAIN"),
    ],
)
def test_a_slow_search_shows_progress_only_on_a_terminal(command, step, sample, monkeypatch):
    query = [*command.split(), *flags(sample.server)]
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    piped = run(*query)
    assert piped.code == 0 and "\r" not in piped.errors
    monkeypatch.setattr("tests.commands.io.StringIO", Terminal)
    shown = run(*query)
    assert f"\r{step}" in shown.errors and shown.output == piped.output
    assert "\r" not in run(*query, "-q").errors
    monkeypatch.setattr(progress, "DELAY_SECONDS", 3600)
    assert "\r" not in run(*query).errors


def test_the_bar_makes_room_for_rows_on_the_same_terminal(monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "stderr", terminal)
    for row in progress.with_progress(["one", "two"], 2, "row", "reading"):
        print(row)
    assert [line.rpartition("\r")[2] for line in terminal.getvalue().split("\n")] == ["one", "two", ""]

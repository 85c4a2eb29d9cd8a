"""Running the command line, in this process or as a real one."""

import contextlib
import io
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from unittest import mock

import psutil

from ccrawl_dask.cli.main import execute

PROGRAM = [sys.executable, "-m", "ccrawl_dask"]


@dataclass(frozen=True)
class Result:
    code: int
    output: bytes
    errors: str

    @property
    def text(self):
        return self.output.decode()

    @property
    def rows(self):
        return [json.loads(line) for line in self.output.split(b"\n") if line]


def run(*arguments, stdin=b""):
    """In this process, on the test's Dask client if it has one."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    errors = io.StringIO()
    with (
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
    ):
        code = execute([str(argument) for argument in arguments])
    return Result(code, output.buffer.getvalue(), errors.getvalue())


def start(*arguments, **options):
    """As a process in a group of its own."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([*PROGRAM, *map(str, arguments)], start_new_session=True, **options)


def flags(server):
    """The flags that point a command at a served archive."""
    return ["--data-url", server.data_url, "--index-url", server.index_url]


def wait_until(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def all_ended(processes):
    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))

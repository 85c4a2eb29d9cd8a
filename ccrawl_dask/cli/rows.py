"""Where a command writes its rows, and how the output is marked when the command fails."""

from __future__ import annotations

import contextlib
import io
import os
import stat
import sys
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from ccrawl_dask.errors import IncompleteError, UsageError
from ccrawl_dask.formats.output_file import is_stream, open_file
from ccrawl_dask.formats.writers import WRITERS, Writer


@contextlib.contextmanager
def open_rows(format: str | None, out: str | None, schema: pa.Schema) -> Iterator[Writer]:
    """A writer to the file `out` or to standard output: a table on a terminal, else JSON Lines."""
    with contextlib.ExitStack() as stack:
        stream: IO[bytes] = sys.stdout.buffer
        if out is not None and out != "-":
            if not is_stream(out):
                yield stack.enter_context(open_file(out, schema, format, replace_if_empty=False))
                return
            stream = stack.enter_context(open(out, "ab"))
        if format == "parquet" and stream.isatty():
            raise UsageError("Parquet cannot be shown on a terminal: add --out FILE")
        make = WRITERS[format or ("table" if stream.isatty() else "jsonl")]
        # The command at the other end of a pipe never sees our exit code, so the rows must tell it.
        piped = _is_pipe(stream)
        writer = make(stack.enter_context(_Trailing(stream)) if piped else stream, schema)
        try:
            yield writer
        except IncompleteError:
            writer.finish(whole=not piped)
            raise
        except BaseException:
            with contextlib.suppress(OSError):
                if piped or format == "parquet":
                    writer.abandon()
                else:
                    writer.finish()
            raise
        else:
            writer.finish()


class _Trailing(io.BytesIO):
    """Holds back the last two bytes until it is closed, so that the output looks cut off even after SIGKILL."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._held = stream, b""

    def write(self, data: Any) -> int:
        waiting = self._held + bytes(data)
        self._held = waiting[-2:]
        self._stream.write(waiting[:-2])
        return len(data)

    def flush(self) -> None:
        self._stream.flush()

    def close(self) -> None:
        held, self._held = self._held, b""
        with contextlib.suppress(BrokenPipeError, ValueError):
            self._stream.write(held)
            self._stream.flush()


def _is_pipe(stream: IO[bytes]) -> bool:
    try:
        mode = os.fstat(stream.fileno()).st_mode
    except OSError:
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)

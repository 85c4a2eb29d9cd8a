"""The program: finds the command, and turns every ending into a message and an exit code."""

from __future__ import annotations

import errno
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

import click

from ccrawl_dask.cli.go_tool import advice
from ccrawl_dask.errors import CcrawlError
from ccrawl_dask.version import __version__

# The summaries stand here so that `--help` imports no command.
COMMANDS = {
    "run": "Run a job file.",
    "markdown": "Write a Markdown dataset.",
    "curate": "Clean datasets for training: quality, duplicates, opt-outs.",
    "mix": "Make shuffled shards for a trainer, with a budget of tokens.",
    "train": "Learn a classifier from example pages, for --score.",
    "inspect": "Show what is in a dataset, as text or as a page with samples.",
    "dump": "Write a dataset as JSON Lines, Markdown files or tokens.",
    "fetch": "Read WARC records by location.",
    "search": "Find captures in the index, and reduce them.",
    "columnar": "Query the columnar index.",
    "crawls": "List the crawls.",
    "status": "Show the progress of a dataset folder.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "export":
            raise click.UsageError("No such command 'export'. Did you mean 'markdown export'?", ctx)
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"ccrawl_dask.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Flags may also come before the command, as in `ccrawl-dask -q search ...`."""
        first = next((place for place, word in enumerate(args) if word in COMMANDS), 0)
        if args and args[0].startswith("-") and args[0] not in ("-h", "--help", "--version"):
            args = args[first:] + args[:first]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # A reader that has had enough is no failure. Python flushes again at exit, and must not fail then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        return result

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="ccrawl-dask")
def program() -> None:
    """Turn the Common Crawl pages you choose into Markdown datasets, on Dask."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def _say(message: str) -> None:
    # A URL or header from an archive must not be able to drive the terminal.
    message = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in message)
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.write(message, file=sys.stderr)
    else:
        print(message, file=sys.stderr)


def execute(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and give its exit code."""
    log, messages = logging.getLogger("ccrawl_dask"), _Messages()
    log.addHandler(messages)
    log.setLevel(logging.INFO)
    try:
        code = program.main(arguments, prog_name="ccrawl-dask", standalone_mode=False)
    except click.ClickException as error:
        if isinstance(error, click.NoSuchOption) and (message := advice(error.option_name)):
            _say(f"error: {message}")
            return error.exit_code
        error.show()
        return error.exit_code
    except CcrawlError as error:
        _say(f"error: {error}")
        return error.exit_code
    except (click.Abort, KeyboardInterrupt) as error:
        _say("interrupted")
        cause = error.__cause__ or error
        return 128 + (signal.SIGTERM if isinstance(cause, _Terminated) else signal.SIGINT)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "the disk is full; make room and run the same command again: " if full else ""
        _say(f"error: {remedy}{error}")
        return 1
    finally:
        log.removeHandler(messages)
        log.setLevel(logging.NOTSET)
    return code if isinstance(code, int) else 0


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds and cleans up as Ctrl-C does."""


def _terminate(number: int, frame: FrameType | None) -> None:
    raise _Terminated


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    code = execute()
    gc.freeze()  # or Python would spend half a second collecting the imported libraries as it exits
    sys.exit(code)

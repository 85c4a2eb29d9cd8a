"""The errors a user can meet, each with the exit code it gives on the command line."""

from __future__ import annotations

EXIT_NO_MATCH = 3


class CcrawlError(Exception):
    """The run failed. The message names the place, the cause and, where there is one, the remedy."""

    exit_code = 1


class UsageError(CcrawlError, ValueError):
    """A wrong option, job file or input, or an output folder that belongs to another job."""

    exit_code = 2


class NoMatchError(CcrawlError):
    """The query was answered in full and matched nothing."""

    exit_code = EXIT_NO_MATCH


class IncompleteError(CcrawlError):
    """A temporary failure left work undone. Repeating the same call does only what is left."""

    exit_code = 75


class DamagedError(CcrawlError):
    """A file of a dataset or of its resume state is missing, or is not what was written."""


class UnreadableError(CcrawlError):
    """One file, record or page gives nothing, and trying again would not change that.

    `reason` is the short word that it is counted under; `detail` is for the person who reads the list.
    """

    def __init__(self, reason: str, detail: str, url: str = "") -> None:
        super().__init__(reason, detail, url)
        self.url = url  # of the page, where only the record could tell it
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class UnavailableError(IncompleteError):
    """A request ran out of retries, or its host has stopped answering."""

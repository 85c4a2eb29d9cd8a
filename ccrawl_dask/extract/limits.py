"""Limits on the size and complexity of a page."""

from ccrawl_dask.errors import UnreadableError

MAX_BYTES = 16 << 20  # Common Crawl truncates pages at 5 MiB
MAX_TAGS = 400_000  # the largest of 1,889 real pages has 20,000
MAX_DEPTH = 5_000  # browsers stop nesting at 512
MAX_REOPENED = 300_000  # copies that the parser makes of unclosed formatting tags, about 400 bytes each
MAX_PDF_BYTES = 64 << 20
MAX_PDF_PAGES = 1_000


def check_size(size: int) -> None:
    """Raise `UnreadableError` if a page is larger than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise UnreadableError("too_large", f"the page has {size:,} bytes; the limit is {MAX_BYTES:,}")


def too_deep() -> UnreadableError:
    """The error for a page whose elements are nested deeper than `MAX_DEPTH`."""
    return UnreadableError("too_complex", f"the page nests elements more than {MAX_DEPTH:,} deep")

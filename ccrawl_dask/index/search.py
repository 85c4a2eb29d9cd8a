"""A search: read captures by one of the routes, reduce them, and stop at the limit."""

from __future__ import annotations

import contextlib
import logging
import os
import pkgutil
from collections.abc import Generator, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ccrawl_dask.archive.attempt import AccessDeniedError
from ccrawl_dask.archive.config import Archive
from ccrawl_dask.archive.reads import read_range
from ccrawl_dask.compute.progress import with_progress
from ccrawl_dask.compute.tasks import partitions
from ccrawl_dask.errors import UnavailableError, UnreadableError
from ccrawl_dask.formats.outputs import PARTIAL, refuse_overwriting
from ccrawl_dask.formats.sources import split_paths
from ccrawl_dask.index.options import Selection
from ccrawl_dask.index.routes.route import Route
from ccrawl_dask.options import with_keywords
from ccrawl_dask.schema import to_frame, to_table
from ccrawl_dask.spellings import parse_date

if TYPE_CHECKING:
    import dask.dataframe as dd

log = logging.getLogger("ccrawl_dask")

# Imported on first use, because a search for one URL takes less time than importing Dask.
_ROUTES = {
    "zipnum": "zipnum:ZipNumRoute",
    "cdx": "cdx:CdxRoute",
    "columnar": "columnar.route:ColumnarRoute",
    "urls": "url_list:UrlListRoute",
    "input": "saved:SavedRoute",
}
# By ZipNum a site costs about one request of 200 kB. In the columnar index it costs a row group of 120 MB, up to
# the whole crawl: about 60,000 requests and 180 GB. So ZipNum is cheaper in both up to about this many sites.
_MOST_SITES_BY_ZIPNUM = 50_000


@with_keywords(Selection)
def search(
    pattern: str | None = None,
    *,
    crawls: str | int | Iterable[str | int] | None = None,
    via: str = "auto",
    urls: Any = None,
    archive: Archive | None = None,
    storage_options: dict[str, Any] | None = None,
    **options: Any,
) -> dd.DataFrame:
    """The captures that an index has for a URL, a pattern, a list of URLs or some filters.

    Args:
        pattern: A URL, `example.com/blog/*` or `*.example.com`.
        crawls: `"latest"`, `"all"`, ids, years, or a number of the newest. By default the crawls that
            the dates call for, or else the latest.
        via: `"zipnum"`, `"cdx"` or `"columnar"`. `"auto"` is zipnum, or columnar when no URL or site is named.
        urls: URLs to look up: a file, a list, or a pandas or Dask series or frame. Rows get `input_url`.
        archive: Endpoints, rate and retries; by default Common Crawl's.
        storage_options: Passed to fsspec for the files that options name.
        **options: Any other flag of `ccrawl-dask search`, with underscores: `status=200`, `lang="vie"`,
            `from_="2024-03"`, `input=[...]`, `at=...`, `limit=10`. docs/search.md lists them.

    Returns:
        A plain Dask dataframe. Finding the index's blocks or pages happens now and reading them is lazy,
        except that a URL list, a reduction or a limit does all its reading now.

    Raises:
        IncompleteError: A page or block could not be read, now or when the frame is computed. Repeating
            the call requests only what is missing.

    Examples:
        >>> from ccrawl_dask.sample import open_sample
        >>> with open_sample() as sample:
        ...     captures = search("*.news.example", status=200, archive=sample.archive).compute()
        >>> set(captures["status"].tolist())
        {200}
    """
    selection = Selection.of(pattern=pattern, crawls=crawls, via=via, urls=urls, **options)
    return search_frame(open_route(selection, archive or Archive(), storage_options))


def open_route(
    selection: Selection, archive: Archive, storage_options: dict[str, Any] | None = None, **context: Any
) -> Route:
    """The route that the selection calls for. `context` sets the other attributes of `Route`."""
    check_outputs(selection)

    def opened(chosen: Selection) -> Route:
        route = pkgutil.resolve_name(f"ccrawl_dask.index.routes.{_ROUTES[chosen.route]}")
        return route(chosen, archive, storage_options, **context)

    if not (selection.route == "columnar" and selection.via == "auto" and selection.names_sites):
        return opened(selection)
    route = opened(selection.model_copy(update={"via": "zipnum"}))
    if reason := _why_not_zipnum(route):
        # The files of names are not read again, since one may be standard input.
        filters, route = route.filters, opened(selection)
        route.filters = filters
    reason = reason or "it reads only the blocks of these sites"
    log.info("Route: %s, because %s. Set via to choose", route.selection.route, reason)
    return route


def _why_not_zipnum(route: Route) -> str:
    """Why the columnar index is the better route to these hosts or domains, or "" if it is not."""
    from ccrawl_dask.index.routes.zipnum import index_file

    if (sites := len(route.filters.hosts or route.filters.domains)) > _MOST_SITES_BY_ZIPNUM:
        return f"{sites:,} sites would take more requests by zipnum"
    try:
        for crawl in route.crawls[:1]:
            read_range(route.archive, index_file(crawl, "cluster.idx"), 0, 1)
    except (UnreadableError, AccessDeniedError):  # as on a mirror that has only the columnar index
        return "the ZipNum files were not found"
    except UnavailableError:
        pass  # the search reports it, if it lasts
    return ""


def check_outputs(selection: Selection, outputs: Mapping[str, str | None] | None = None) -> None:
    """Refuse these outputs, and `unmatched`, if they would overwrite an input of the search or each other."""
    outputs = {**(outputs or {}), "--unmatched": selection.unmatched}
    if not any(outputs.values()):
        return
    for option in ("--out", "--unmatched"):
        if path := outputs.get(option):
            outputs[f"{option}'s file for an incomplete result,"] = path + PARTIAL
    values = [*(selection.hosts_file or ()), *(selection.domains_file or ()), *(selection.missing_from or ())]
    # Both readings of a comma, so that nothing has to be requested.
    paths = [path.strip() for value in values for path in (value, *value.split(",")) if path.strip()]
    # A dataset's report and card are not among the files that a folder lists.
    paths += [f"{path}/{name}" for path in paths for name in ("report.json", "README.md")]
    urls = selection.urls if isinstance(selection.urls, str | os.PathLike) else None
    refuse_overwriting(outputs, [urls, *(selection.input or ()), *paths])


def search_frame(route: Route) -> dd.DataFrame:
    """The result as a Dask dataframe."""
    import dask.dataframe as dd

    from ccrawl_dask.formats.read import meta_with

    if route.selection.limit:
        tables = [table for table in search_tables(route, route.schema) if len(table)]
        meta = meta_with(route.skipped, route.schema, route.kept)
        convert = partial(to_frame, kept=route.kept)
        return dd.from_map(convert, tables or [route.schema.empty_table()], meta=meta, label="captures")
    if route.lazy and not route.selection.reduces:
        return route.frame()
    with route.reading():
        return _reduced(route)


def search_tables(route: Route, schema: pa.Schema) -> Generator[pa.Table]:
    """These columns of the result, one table at a time."""
    left = route.selection.limit
    with route.reading():
        if route.selection.reduces:
            frame = _reduced(route)
            tables = partitions(frame, partial(to_table, schema=schema), ahead=1 if left else None)
            tables = with_progress(tables, frame.npartitions, "partition", "writing captures")
        else:
            tables = route.tables(schema)
        with contextlib.closing(tables):
            for table in tables:
                yield table.select(schema.names).slice(0, left)
                if left is not None and (left := left - len(table)) <= 0:
                    break


def _reduced(route: Route) -> dd.DataFrame:
    from ccrawl_dask.reduce.choose import by_time, dedup, latest, nearest
    from ccrawl_dask.reduce.gone import without_gone
    from ccrawl_dask.reduce.missing import missing_from
    from ccrawl_dask.reduce.rules import Rule, second_of

    chosen, budget, frame = route.selection, route.selection.max_buffer, route.frame()
    datasets = split_paths(chosen.missing_from, route.storage_options)
    missing = partial(
        missing_from, missing_by=chosen.missing_by, storage_options=route.storage_options, max_buffer=budget
    )
    if chosen.drop_gone:
        # For the newest capture, the date is the end of the range.
        date = parse_date(chosen.at) if chosen.at else route.filters.to
        not_after = chosen.not_after or chosen.latest_only
        rule = Rule(chosen.per, second_of(date), not_after) if date else Rule(chosen.per)
        frame = without_gone(frame, rule, budget, route.filters.keep)
    if datasets and chosen.missing_by == "url":
        frame = missing(frame, datasets)
    if chosen.at:
        frame = nearest(frame, chosen.at, not_after=chosen.not_after, per=chosen.per, max_buffer=budget)
    if chosen.latest_only:
        frame = latest(frame, per=chosen.per, max_buffer=budget)
    # After the choice, or a page that has not changed would come back as an older version.
    if datasets and chosen.missing_by == "digest":
        frame = missing(frame, datasets)
    if chosen.dedup:
        frame = dedup(frame, max_buffer=budget)
    if chosen.sort:
        frame = by_time(frame, chosen.sort, limit=chosen.limit, max_buffer=budget)
    return frame

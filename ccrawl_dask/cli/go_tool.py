"""What to tell someone who types a flag of the Go tool `ccrawl` that this program does not have."""

from __future__ import annotations

_NO_CONFIG = "put the settings in a job file, and use `ccrawl-dask run JOB.yaml`"
_NO_LIBRARY = "name the output with --out or --out-dir, and read a local copy of the archive with --data-url"
_ONE_UPLOAD = "--push uploads the dataset when it is complete, and the files in --out always stay"
_OUTPUT = (
    "`fetch --out-dir DIR` writes one file a record, `fetch --meta` gives JSON Lines, "
    "and --report FILE gives the figures"
)

EQUIVALENTS = {
    **dict.fromkeys(["--config", "--profile"], _NO_CONFIG),
    **dict.fromkeys(["--data-dir", "--library", "--library-dir"], _NO_LIBRARY),
    **dict.fromkeys(["--commit-batch", "--keep-parquet", "--min-free-gb"], _ONE_UPLOAD),
    **dict.fromkeys(["-v", "--verbose", "--progress"], "progress is on standard error unless you give -q"),
    **dict.fromkeys(["--journal", "--metrics-addr"], "use --report FILE, `status DIR` and Dask's dashboard"),
    **dict.fromkeys(["-y", "--yes"], "nothing asks for confirmation; --dry-run shows the cost first"),
    **dict.fromkeys(["--template", "--no-header"], "choose columns with --fields, and a format with -o"),
    **dict.fromkeys(["-o", "--output"], _OUTPUT),
    **dict.fromkeys(["-n", "--limit"], "limit the search that makes the locations, with `search -n COUNT`"),
    **dict.fromkeys(["-c", "--crawl"], "a location names its own crawl; choose crawls with `search -c`"),
    "--fields": "`search --fields` chooses the columns of captures",
    "--closest": "use --at DATE for each URL's capture nearest to a date",
    "--color": "output is never coloured; -o table gives aligned columns",
    "--db": "write Parquet with --out FILE.parquet, and query that with DuckDB",
    "--dry-run": "`search --estimate` gives the size of a query without running it",
    "--global-rate": "--rate already holds for all workers together",
    "--ledger": "an export resumes from its own --out folder: run the same command again",
    "--no-cache": "only an incomplete search is cached; to ignore that, set XDG_CACHE_HOME to an empty folder",
    "--not-lang": "use --filter '!languages:eng'",
    "--not-mime": "use --filter '!mime-detected:text/html'",
    "--not-status": "use --filter '!status:404'",
    "--not-tld": "use --filter '!urlkey:^com,'",
    "--pages": "use --estimate for the size of a query",
    "--parallel": "use --workers",
    "--path-prefix": "use --filter '~url:https?://[^/]+/blog/', or for one site `search 'example.com/blog/*'`",
    "--skip-errors": "failed locations are always skipped and listed; --strict makes them fail the run",
}


def advice(flag: str) -> str | None:
    equivalent = EQUIVALENTS.get(flag)
    return equivalent and f"{flag} is a flag of ccrawl that this command does not have: {equivalent}"

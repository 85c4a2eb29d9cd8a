"""Retrain the model that ships in the package."""

from __future__ import annotations

import os
from pathlib import Path

import click

from ccrawl_dask.errors import UsageError
from ccrawl_dask.extract.model import MODEL_FILE


@click.command(help=__doc__)
@click.argument("data", envvar="CCRAWL_DASK_TEST_DATA", type=click.Path(file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=MODEL_FILE)
def main(data: Path, out: Path) -> None:
    # Before numpy loads: threads would change the order of sums, and with it the model.
    os.environ.update(OPENBLAS_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")
    from training.examples import examples_of
    from training.fit import Settings, fit
    from training.pages import read_pages
    from training.sites import read_sites

    try:
        examples = [
            examples_of(page) for page in [*read_pages(data), *(built.page for built in read_sites(data))]
        ]
    except UsageError as error:
        raise click.UsageError(str(error)) from error
    model = fit(examples, Settings())
    model.save(out)
    click.echo(f"{out}: {len(examples):,} pages, {len(model.vocabulary):,} markup words")


if __name__ == "__main__":
    main()

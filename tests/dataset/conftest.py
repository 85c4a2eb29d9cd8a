import dask.dataframe as dd
import pandas as pd
import pytest

import ccrawl_dask as cc


@pytest.fixture
def server(tmp_path, served):
    (tmp_path / "archive").mkdir()
    return served(tmp_path / "archive")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out [1]"


@pytest.fixture
def export(server, out):
    def export(locations, out=out, retries=0, data_url=None, **options):
        frame = dd.from_pandas(pd.DataFrame(locations), npartitions=3)
        report = cc.export_markdown(
            frame, out, archive=cc.Archive(data_url or server.data_url, retries=retries), **options
        )
        assert report.locations == len(locations) == report.documents + sum(report.skipped.values())
        return report

    return export

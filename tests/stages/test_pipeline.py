import json
import re
from pathlib import Path

import pandas as pd
import pytest

import ccrawl_dask as cc
from ccrawl_dask.stages import pipeline
from tests.archives import ENGLISH, page, rows, write_files


def test_the_documented_stage_reaches_schema_report_card_and_resume_check(tmp_path, client, monkeypatch):
    [example] = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/architecture.md").read_text(), re.S
    )
    exec(example, names := {"__name__": "__main__"})
    standard, out = pipeline.export_stages, tmp_path / "out"
    frame = pd.DataFrame(write_files(tmp_path, {"a.warc.gz": [page(0), page(1, f"{ENGLISH} " * 2)]}))

    def export(stage):
        monkeypatch.setattr(pipeline, "export_stages", lambda *arguments: [*standard(*arguments), stage])
        return cc.export_markdown(frame, out, archive=cc.Archive(str(tmp_path)))

    export(names["CountWords"]())
    assert [row["words"] for row in rows(out)] == [len(rows(out)[0]["markdown"].split())]
    assert json.loads((out / "report.json").read_text())["skipped"] == {"too_short": 1}
    assert "| min_words | 70 |" in (out / "README.md").read_text()
    with pytest.raises(cc.UsageError, match="min_words was 70 and is now 5"):
        export(names["CountWords"](5))

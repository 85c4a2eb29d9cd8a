import json

import ccrawl_dask as cc
from ccrawl_dask.formats.reading import reading_inputs


def test_a_cut_line_is_told_from_a_note(tmp_path):
    row = json.dumps({"filename": "a.gz", "offset": 1, "length": 2})
    (tmp_path / "x.jsonl").write_text("\n".join([row, "a note", row[:20], row[:9] + row, row, ""]))
    with reading_inputs() as inputs:
        assert len(cc.read_locations(tmp_path / "x.jsonl").compute()) == 2
    assert (inputs.skipped_lines, inputs.damaged_lines) == (3, 2)
    assert inputs.first_damaged == f"{tmp_path}/x.jsonl line 3"

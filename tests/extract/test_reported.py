"""Pages that once came out wrong, each with patterns that its Markdown must and must not match."""

import json
import re
from itertools import product

import pytest

from ccrawl_dask.extract.convert import Conversion, convert

STRUCTURE = [
    "math-rawtex",
    "math-mathml",
    "math-katex",
    "math-wiki",
    "math-script",
    "math-img",
    "supsub",
    "code-lineno",
    "code-gutter",
    "code-spanlines",
    "code-nopre",
    "table-nested",
    "footnotes",
    "strike",
    "selfclosed",
    "cjk-wrap",
    "spans-glued",
]
CHOICE_OF_TEXT = ["hidden-panel", "hidden-class", "json-article", "cookie"]


@pytest.mark.parametrize(
    ("extractor", "name"),
    [("main", name) for name in CHOICE_OF_TEXT] + list(product(["main", "raw", "resiliparse"], STRUCTURE)),
)
def test_a_reported_page_comes_out_right(real_data, extractor, name):
    folder = real_data / "reported"
    cases = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
    case = next(case for case in cases if case["file"] == f"{name}.html")
    body, content_type = (folder / case["file"]).read_bytes(), case.get("content_type", "text/html")
    markdown = convert(body, "https://site.example/page", content_type, Conversion(extractor)).markdown
    assert [pattern for pattern in case["must_contain"] if not re.search(pattern, markdown)] == [], markdown
    assert [pattern for pattern in case["must_not_contain"] if re.search(pattern, markdown)] == [], markdown

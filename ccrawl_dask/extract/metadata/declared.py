"""The machine-readable parts of a page: meta tags, links, JSON-LD and microdata, found in one search."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

Entity = dict[str, Any]

# Each search visits the whole tree, so there is only one. A selector without a tag name would be much slower.
_SELECTOR = (
    'meta,base,time,h1,link[rel~="canonical" i],script[type*="ld+json" i],'
    'link[rel~="license" i],a[rel~="license" i],a[href*="creativecommons.org/"]'
)
_MAX_JSON_CHARACTERS = 1 << 20
_MAX_ENTITIES = 200
_ARTICLE_TYPE = re.compile(
    r"Article|Posting|Report|Recipe|HowTo|Question|Review|Episode|Thesis|Dataset", re.I
)
_PAGE_TYPE = re.compile(r"Page|CreativeWork", re.I)
_JSON = json.JSONDecoder(strict=False)
_TRAILING_COMMA = re.compile(r",\s*(?=[}\]])")


@dataclass
class Declared:
    """What one page declares."""

    # The contents of meta tags by lower-cased name, property or http-equiv.
    meta: dict[str, list[str]] = field(default_factory=dict)
    base: str = ""
    canonical: list[str] = field(default_factory=list)
    # Links that are marked as a licence, or that lead to Creative Commons.
    licenses: list[LexborNode] = field(default_factory=list)
    times: list[LexborNode] = field(default_factory=list)
    top_headings: list[LexborNode] = field(default_factory=list)
    # The JSON-LD entities that describe the page itself, articles first.
    subjects: list[Entity] = field(default_factory=list)
    entities_by_id: dict[str, Entity] = field(default_factory=dict)

    def contents(self, *names: str) -> list[str]:
        """The contents of the meta tags with these names, in the order of the names."""
        meta = self.meta
        return [content for name in names if name in meta for content in meta[name]]

    def values(self, key: str) -> Iterator[str]:
        """The text values of one JSON-LD property of the page."""
        for subject in self.subjects:
            for value in as_list(subject.get(key)):
                if isinstance(value, dict):
                    value = value.get("@value") or value.get("url") or value.get("@id")
                if isinstance(value, str):
                    yield value.strip()


def read_declared(tree: LexborHTMLParser) -> Declared:
    """Collect what the page declares, without changing the tree."""
    declared = Declared()
    entities: list[Entity] = []
    for node in tree.css(_SELECTOR):
        tag = node.tag
        if tag == "meta":
            _add_meta(declared.meta, node)
        elif tag == "time":
            declared.times.append(node)
        elif tag == "h1":
            declared.top_headings.append(node)
        elif tag == "script":
            entities += _entities(node.text())
        elif href := node.attributes.get("href"):
            if tag == "base":
                declared.base = declared.base or href
            elif "canonical" in (node.attributes.get("rel") or "").lower():
                declared.canonical.append(href)
            else:
                declared.licenses.append(node)
    del entities[_MAX_ENTITIES:]
    declared.subjects = _subjects(entities)
    for entity in entities:
        for named in (entity, *as_list(entity.get("author"))):
            if isinstance(named, dict) and "name" in named and isinstance(named.get("@id"), str):
                declared.entities_by_id[named["@id"]] = named
    return declared


def as_list(value: Any) -> list[Any]:
    """JSON-LD allows one value or a list of values everywhere."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _add_meta(meta: dict[str, list[str]], node: LexborNode) -> None:
    get = node.attributes.get
    if not (content := get("content")):
        return
    content = content.strip()
    name, other_name = get("name"), get("property") or get("http-equiv")
    if name:
        meta.setdefault(name.strip().lower(), []).append(content)
    if other_name and other_name != name:
        meta.setdefault(other_name.strip().lower(), []).append(content)
    # In the body, a microdata property may belong to a comment or a teaser.
    if (item := get("itemprop")) and node.parent is not None and node.parent.tag == "head":
        for word in item.lower().split():
            meta.setdefault(word, []).append(content)


def _entities(script: str) -> list[Entity]:
    """The top-level entities of one JSON-LD script, with the main entity of each."""
    entities = [item for item in as_list(_json(script)) if isinstance(item, dict)]
    for key in ("@graph", "mainEntity"):
        entities += [
            item for entity in entities for item in as_list(entity.get(key)) if isinstance(item, dict)
        ]
    return entities


def _json(script: str) -> Any:
    """Templates often leave raw line breaks in strings, trailing commas, or comment marks around the JSON."""
    if len(script) > _MAX_JSON_CHARACTERS:
        return None
    script = script.replace("<![CDATA[", "", 1)
    if not (start := re.search(r"[\[{]", script)):
        return None
    try:
        try:
            return _JSON.raw_decode(script, start.start())[0]
        except ValueError:
            return _JSON.raw_decode(_TRAILING_COMMA.sub("", script), start.start())[0]
    except (ValueError, RecursionError):
        return None


def _subjects(entities: list[Entity]) -> list[Entity]:
    typed = [(str(entity.get("@type", "")), entity) for entity in entities]
    articles = [entity for kind, entity in typed if _ARTICLE_TYPE.search(kind)]
    # A listing describes each article that it links to, and none of them is the page.
    if len({str(article.get("headline") or article.get("name")) for article in articles}) > 2:
        articles = []
    pages = [entity for kind, entity in typed if _PAGE_TYPE.search(kind)]
    return articles + pages

"""A page's authors."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.metadata.declared import Declared, as_list
from ccrawl_dask.extract.metadata.headline import MAX_LINE, Headline, lines_in, text_of
from ccrawl_dask.extract.metadata.names import INTRODUCTION, join_names, names_in

_AUTHOR_META = """
    citation_author parsely-author sailthru.author article:author og:article:author article:author_name
    author dc.creator dcterms.creator byl cxenseparse:author og:author
""".split()  # noqa: SIM905
# Each selector costs a visit to every element, so one stands for author, autor and auteur.
_MAYBE_AUTHOR = (
    '[class*="aut" i],[class*="byline" i],[itemprop~="author"],a[rel~="author"],a[href*="/author/"]'
)
_AUTHOR_MARK = re.compile(r"auth?or(?!i[tzs])|auteur|byline", re.I)
_NAME_INSIDE = '[itemprop~="name"],[rel~="author"],.fn,[class*="name" i]'
_BYLINE = re.compile(rf"(?:^|[\d|•·,–—-] |\W(?=\w+ ?[:：]))(?i:{INTRODUCTION}) ?(?=[^\W\d])")
_SURNAME_FIRST = re.compile(r"[\w .'’-]{1,40}, [\w .'’-]{1,40}")
# The words in lower case that names have.
_PARTICLES = re.compile(
    r"v[ao]n|zu[mr]?|d[aeiou]s?|de[lnr]|della|te[nr]?|l[aeo]s?|[ae]l|b[ei]n|bint[ei]?|ibn|ould|a[fpv]|het|[eiy]"
    r"|[dl]?['’].+|[ae]l-.+"
)
_MAX_AUTHORS = 50
_MAX_LINES = 11


def author_of(declared: Declared, headline: Headline, url: str) -> str:
    """The authors joined by "; ", from the most reliable source that names any."""
    host = url.partition("//")[2].partition("/")[0].removeprefix("www.")
    publishers = (_name_of(subject.get("publisher"), declared) for subject in declared.subjects)
    site_names = {*map(_letters, (host, *host.split("."), *declared.contents("og:site_name"), *publishers))}
    site_as_author = ""
    for names in _candidates(declared, headline):
        author = join_names(names)
        if author and _letters(author) in site_names:
            # Many sites declare themselves as the author of every page, and name the person in a byline.
            site_as_author = site_as_author or author
        elif author:
            return author
    return site_as_author


def _candidates(declared: Declared, headline: Headline) -> Iterator[list[str]]:
    """Yield lists of names from the most reliable source to the least."""
    for subject in declared.subjects:
        authors = as_list(subject.get("author") or subject.get("creator"))[:_MAX_AUTHORS]
        yield [name for author in authors for name in names_in(_name_of(author, declared), is_field=True)]
    for key in _AUTHOR_META:
        if key in declared.meta:
            contents = declared.meta[key][:_MAX_AUTHORS]
            yield [name for content in contents for name in _names_in_tag(key, content)]
    for node in headline.nearest(filter(_is_marked_as_author, headline.search(_MAYBE_AUTHOR))):
        yield _names_of(node)
    for line in islice(headline.lines(), _MAX_LINES):
        if len(line) <= MAX_LINE and (byline := _BYLINE.search(line)):
            yield [name for name in names_in(line[byline.end() :]) if _is_capitalised(name)]


def _names_in_tag(key: str, content: str) -> list[str]:
    if key == "citation_author" and _SURNAME_FIRST.fullmatch(name := " ".join(content.split())):
        return [name]
    return names_in(content, is_field=True)


def _is_marked_as_author(node: LexborNode) -> bool:
    get = node.attributes.get
    return _AUTHOR_MARK.search(f"{get('class')} {get('itemprop')} {get('rel')} {get('href')}") is not None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _name_of(author: Any, declared: Declared) -> str:
    """The name of a JSON-LD author, which is a string, an entity, or a reference to an entity."""
    if isinstance(author, dict):
        if "name" not in author:
            author = declared.entities_by_id.get(str(author.get("@id")), author)
        parts = as_list(author.get("name")) or [author.get("givenName"), author.get("familyName")]
        separator = "; " if author.get("name") else " "
        return separator.join(part for part in parts if isinstance(part, str))
    return author if isinstance(author, str) else ""


def _names_of(node: LexborNode) -> list[str]:
    """The names in an element that is marked as an author or a byline."""
    if node.tag == "meta":
        return names_in(node.attributes.get("content") or "")
    inner = [name for name in node.css(_NAME_INSIDE)[:_MAX_AUTHORS] if name.mem_id != node.mem_id]
    texts = [name.attributes.get("content") or text_of(name) for name in inner]
    if names := [name for text in texts if len(text) <= MAX_LINE for name in names_in(text)]:
        return names
    for line in lines_in(node):
        if len(line) > MAX_LINE:
            break
        byline = _BYLINE.search(line)
        names = names_in(line[byline.end() :] if byline else line)
        if names := [name for name in names if byline or not _is_phrase(name)]:
            return names
    return []


def _is_capitalised(name: str) -> bool:
    """Tell a name from the rest of a sentence that happens to start with "By" or "Von"."""
    words = name.split()
    if len(words) > 4 or words[0][0].islower() or words[-1][0].islower():
        return False
    return all(_PARTICLES.fullmatch(word) for word in words if word[0].islower())


def _is_phrase(name: str) -> bool:
    """Whether the text of an author's box is a sentence or a button's label, such as "Share this"."""
    first, *others = name.split()
    return first[0].isupper() and bool(others) and all(word.islower() for word in others)

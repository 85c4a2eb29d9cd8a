"""The kinds of node that a walk over the DOM tells apart, looked up by the parser's number for each tag."""

from __future__ import annotations

from selectolax.lexbor import LexborHTMLParser

# Elements whose content is read come last, block-level before inline, so one comparison finds each group.
TEXT, SKIP, SCRIPT, BR, IMG, HR, CONTROL, EMBED, BASE, BLOCK, PRE, LINK, SPAN, INLINE = range(14)

HEADINGS = {f"h{level}": level for level in range(1, 7)}
# The tags that these values of `role` stand for.
TABLE_ROLES: dict[str | None, str] = {
    "table": "table",
    "grid": "table",
    "row": "tr",
    "cell": "td",
    "gridcell": "td",
    "columnheader": "th",
    "rowheader": "th",
}

_NAMES = {
    SKIP: "datalist head link meta noembed noframes rp rt source style svg template title",
    SCRIPT: "script",
    BR: "br",
    IMG: "img",
    HR: "hr",
    CONTROL: "input select textarea",
    EMBED: "audio canvas embed iframe video",
    BASE: "base",
    BLOCK: "address article aside blockquote body button caption center dd details dialog dir div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup legend li main menu nav noscript "
    "ol p section summary table tbody td tfoot th thead tr ul",
    PRE: "pre xmp listing plaintext",
    LINK: "a",
    SPAN: "span",
    INLINE: "abbr b cite code del em font i kbd label math picture s samp small strike strong sub sup time tt u",
}


def _numbered() -> tuple[dict[int, int], dict[int, str]]:
    # Reading a node's number is quicker than reading its name.
    probe = LexborHTMLParser("<p>text<!---->")
    kinds, names = {}, {}
    for kind, listed in _NAMES.items():
        for name in listed.split():
            number = probe.create_node(name).tag_id
            kinds[number], names[number] = kind, name
    text, comment = probe.css("p")[0].iter(include_text=True)
    return {**kinds, text.tag_id: TEXT, comment.tag_id: SKIP}, names


KINDS, TAGS = _numbered()

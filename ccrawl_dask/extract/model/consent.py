"""Recognising cookie banners and consent dialogs."""

from __future__ import annotations

import re

from selectolax.lexbor import LexborNode

from ccrawl_dask.extract.html.blocks import Page

# Consent management platforms, and the names that sites give to banners of their own.
_BANNER_NAME = re.compile(
    r"onetrust|cookiebot|didomi|usercentrics|qc-cmp|truste[-_]|osano-cm|iubenda-cs|cmplz-cookieb|cmpbox|sp_message"
    r"|borlabs-?cookie|cky-(?:consent|modal)|cc-(?:window|banner)|moove[-_]gdpr|fc-consent|cli-modal|klaro"
    r"|(?:cookies?|consent|gdpr)[-_]*(?:banner|bar(?!s)|consent|notice|notif|law|popup|modal|dialog|overlay|layer|wall"
    r"|message|warning|alert|hinweis|disclaimer|prompt|manager|settings|preferences)"
)
# Every name above has one of these in it, and they are much quicker to look for.
BANNER_HINTS = "cookie|consent|gdpr|trust|didomi|usercen|cmp|osano|iubenda|sp_m|cky-|cc-|cli-|klaro"
_HINT = re.compile(BANNER_HINTS)
_ACCEPT = re.compile(
    r"\W*(?:(?:i|yes,? i|alle?s?|cookies|tout|ich|ok,?)\W+)*(?:accept|agree|allow|got it|understand|ok(?:ay)?\b|akzept"
    r"|zustimm|stimme zu|einverstanden|j.accepte|acept|accett|aceit|akkoord|akcept|zgadzam|souhlas|godk|kabul"
    r"|прин[ия]|соглас|αποδ|συμφων|同意|接受|동의)",
    re.I,
)
_SUBJECT = re.compile(r"cookie|ciastecz|çerez|куки|クッキー|쿠키|personal data|\d (?:partners|vendors)", re.I)
_MAX_BUTTON = 40  # characters
_MAX_BANNER = 8  # blocks


def is_named_banner(names: str) -> bool:
    """Whether lower-case `class` and `id` attributes are those of a consent banner."""
    return _HINT.search(names) is not None and any(
        # Blogs add a class for each of a post's tags, and a post can be about cookie banners.
        _BANNER_NAME.search(name) and not name.startswith(("tag-", "category-", "has-"))
        for name in names.split()
    )


def asks_for_consent(node: LexborNode) -> bool:
    """Whether the text of a dialog is about cookies or personal data."""
    return _SUBJECT.search(node.text()[:2000]) is not None


def unnamed_banners(page: Page) -> list[int]:
    """The small elements that mention cookies and have a button to accept them."""
    banners = []
    for element in [number for number, tag in enumerate(page.tags) if tag == "button"]:
        start = page.starts[element]
        if page.ends[element] != start + 1:
            continue
        label = page.text(start).strip()
        if len(label) > _MAX_BUTTON or not _ACCEPT.match(label):
            continue
        while element := page.parents[element]:
            blocks = range(page.starts[element], page.ends[element])
            if len(blocks) > _MAX_BANNER or page.tags[element] in ("article", "main"):
                break
            if any(page.tags[page.blocks[block][0]] in ("h1", "pre") for block in blocks):
                break
            if any(len(text) > _MAX_BUTTON and _SUBJECT.search(text) for text in map(page.text, blocks)):
                banners.append(element)
                break
    return banners

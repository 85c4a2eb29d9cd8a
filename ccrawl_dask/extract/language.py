"""Identify a text's language with pycld2, or with py3langid on platforms where pycld2 has no wheel."""

from __future__ import annotations

import re
from functools import cache
from importlib.util import find_spec
from typing import Any

from ccrawl_dask.errors import CcrawlError, UsageError
from ccrawl_dask.extract.language_codes import ANSWERS, CODES, SPELLINGS

MIN_LETTER_BYTES = 24  # four or five words, or eight Chinese characters
_UNKNOWN = ("", 0.0)
_SAMPLE_CHARACTERS = {"pycld2": 3200, "py3langid": 2000}
_SAMPLE_PIECES = 8
_TARGET = re.compile(r"\]\([^()\s]*(?: \"[^\"\n]{0,300}\")?\)")
_ADDRESS = re.compile(r"https?://[!-~]+")
_FENCE = re.compile(r"```+")
# pycld2 raises on control characters and on non-characters.
_REJECTED = re.compile(
    "[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff\U0001fffe\U0001ffff\U0002fffe-\U0010ffff]"
)
_KURMANJI = frozenset("û ji li bi ku jî bû bûn xwe yê yên wî wê vê dê tê hatiye dike piştî".split())  # noqa: SIM905
_CLD2_SCRIPTS = {"xx-Bugi": "bug", "xx-Goth": "got"}


def language_code(name: str) -> str:
    """Normalise a language code to the one in Common Crawl's index: `vi`, `VI` and `vi-VN` become `vie`."""
    code = known_code(name) if isinstance(name, str) else ""
    if not code:
        raise UsageError(f"unknown language {name!r}: give one ISO 639 code, such as vie or vi")
    return code


def known_code(name: str) -> str:
    """As `language_code`, but empty for an unknown code. The Go tool's datasets spell Chinese `cmn`."""
    primary = re.split("[-_]", name.strip().lower(), maxsplit=1)[0]
    code = SPELLINGS.get(primary, primary)
    return code if code in CODES and "," not in name else ""


def can_identify(code: str) -> bool:
    """Whether the installed identifier can detect this language, given as a result of `language_code`."""
    return code in ANSWERS[_installed()]


def identifier() -> str:
    """The installed language identifier, as `name@version`."""
    from importlib.metadata import version

    return f"{_installed()}@{version(_installed())}"


def identify(markdown: str) -> tuple[str, float]:
    """The text's language and a confidence from 0 to 1, or `("", 0.0)` if it is too short or in no known one."""
    name = _installed()
    text = _REJECTED.sub(" ", _sample(_prose(markdown), _SAMPLE_CHARACTERS[name]))
    if not _has_letters(text):
        return _UNKNOWN
    answer, confidence = _ask_cld2(text) if name == "pycld2" else _langid().classify(text)
    code = known_code(answer)
    return (code, round(min(1.0, confidence), 4)) if code else _UNKNOWN


def shows_in_traces(codes: tuple[str, ...], min_confidence: float) -> bool:
    """Whether `traces_in` finds these languages wherever `identify` would, with this confidence.

    py3langid is too slow to save time. Up to a half, an answer may be a guess. pycld2 does not know Kurmanji.
    """
    return _installed() == "pycld2" and min_confidence > 0.5 and "kur" not in codes


def traces_in(passage: str) -> tuple[str, ...]:
    """The three likeliest languages of a short text, however unsure pycld2 is. Those that it lacks are empty."""
    import pycld2

    try:
        guesses = pycld2.detect(passage, isPlainText=True, bestEffort=True)[2]
    except (pycld2.error, ValueError):
        guesses = pycld2.detect(_REJECTED.sub(" ", passage), isPlainText=True, bestEffort=True)[2]
    return _code_of(guesses[0][1]), _code_of(guesses[1][1]), _code_of(guesses[2][1])


@cache
def _code_of(answer: str) -> str:
    return known_code(_CLD2_SCRIPTS.get(answer, answer))


@cache
def _installed() -> str:
    for name in ANSWERS:
        if find_spec(name):
            return name
    raise CcrawlError("no language identifier is installed: pip install pycld2, or else py3langid")


def _prose(markdown: str) -> str:
    """Remove link targets and URLs, and also code blocks if enough other text remains."""
    text = _ADDRESS.sub(" ", _TARGET.sub("]", markdown))
    if "```" in text and _has_letters(outside := " ".join(_FENCE.split(text)[::2]), 4 * MIN_LETTER_BYTES):
        return outside
    return text


def _sample(text: str, size: int) -> str:
    if len(text) <= size:
        return text
    step, length = len(text) // _SAMPLE_PIECES, size // _SAMPLE_PIECES
    return " ".join(text[piece * step : piece * step + length] for piece in range(_SAMPLE_PIECES))


def _has_letters(text: str, needed: int = MIN_LETTER_BYTES) -> bool:
    for character in filter(str.isalpha, text):
        needed -= len(character.encode())
        if needed <= 0:
            return True
    return False


def _ask_cld2(text: str) -> tuple[str, float]:
    import pycld2

    reliable, _, guesses = pycld2.detect(text, isPlainText=True)
    _, answer, percent, _ = guesses[0]
    if not reliable:
        # pycld2 knows Kurdish only in Arabic script. In Kurmanji, these words make up a fifth of a text.
        words = re.findall(r"\w+", text.lower())
        if (share := sum(word in _KURMANJI for word in words) / len(words)) >= 0.1:
            return "kur", 5 * share
    # The percentage is a share of the text, not a probability: it is near 100 even for a guess.
    return _CLD2_SCRIPTS.get(answer, answer), percent / (100 if reliable else 200)


@cache
def _langid() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)

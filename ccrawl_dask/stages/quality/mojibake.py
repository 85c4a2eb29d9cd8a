"""Measuring how much of a text was decoded with the wrong character encoding."""

from __future__ import annotations

import re

_SAMPLE = 1000  # characters from the start, and as many from the middle
_FEWEST_SEQUENCES = 3


def _continuation(*encodings: str) -> str:
    """A character class of what UTF-8's continuation bytes become in these encodings."""
    signs = "".join([bytes(range(0x80, 0xC0)).decode(encoding, "ignore") for encoding in encodings])
    return f"[{re.escape(signs)}]"


_WESTERN = _continuation("cp1252", "latin-1")
_CYRILLIC = _continuation("cp1251", "latin-1")
_SEQUENCES = re.compile(
    # The lookahead passes over ASCII quickly.
    "(?=[^\x00->@-\x7f])(?:"
    + "|".join(
        [
            # UTF-8 read in a single-byte encoding.
            f"[ÂÃÄÅÆÎÏÐÑ×ØÙÚÛ]{_WESTERN}|[à-ð]{_WESTERN}{{2}}|â€|á[º»]",
            f"[ĂĹ](?![şŞ]){_continuation('cp1250')}|Ä[…™‡Ť›]",
            f"(?:[РС]{_CYRILLIC}){{2,}}+|вЂ|Г[©¤¶јЎі±Ё]",
            f"(?:[طظ]{_continuation('cp1256')}){{3,}}+",
            f"√[©®†§∂ºü°≥±≠™¢ß£]|‚Ä|(?:[–—]{_continuation('mac_roman')}){{3,}}+",
            f"(?:[╨╤]{_continuation('cp866', 'cp437')}){{2,}}+|├[⌐ñ╢╝í│▒¿á]|(?:[пя][─-■]){{2,}}+",
            # UTF-8 read as GBK or Shift JIS: the most frequent characters become these rare ones.
            "锟斤拷|[銆銇銈銉锛鐨鏄涓浜鍦鍙鎴鏈鍚鍏鐢浠闂璇鏂鍒鍑鍔鐞缁縺繧繝譁蜿逧]..",
            # Cyrillic, Greek or East Asian encodings read as Western, and KOI8-R confused with windows-1251.
            "[¡-¬®-ÿ]{5,}+|[а-я][А-Я]{4,}+",
            # Characters that a decoder or an encoder gave up on.
            r"[\ufffd\x80-\x84\x86-\x90]|\?\?\?++(?=[ ,.]{1,2}\?\?)",
        ]
    )
    + ")"
)
_SUSPECT = re.compile("[^\x00-\x7f\xa0‘’“”–—…]")


def mojibake_share(text: str) -> float:
    """The share of the characters that lie in sequences typical of a wrong decoding.

    >>> mojibake_share("Les élèves préfèrent l'été"), mojibake_share("Ã©lÃ¨ves Ã©tÃ©") > 0.5
    (0.0, True)
    """
    if len(text) > 2 * _SAMPLE:
        middle = len(text) // 2
        text = text[:_SAMPLE] + text[middle : middle + _SAMPLE]
    if "???" not in text and (text.isascii() or not _SUSPECT.search(text)):
        return 0.0
    # A row of one sign, such as ·····, is decoration.
    found = [run for run in _SEQUENCES.findall(text) if len(run) < 5 or run[0] == "?" or len(set(run)) > 2]
    characters = sum(map(len, found))
    return characters / len(text) if len(found) >= _FEWEST_SEQUENCES or characters > 40 else 0.0

"""The quality rules, their default thresholds, and the verdict on one document."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ccrawl_dask.extract.language import identify, known_code
from ccrawl_dask.stages.quality.signals import SIGNALS, Signals, signals_of
from ccrawl_dask.text.prose import Prose, prose_of

# The documents that a rule applies to: all, those that are mostly prose rather than code, formulas and
# tables, those in a script with spaces between words, or those in English.
Scope = Literal["all", "prose", "spaced", "english"]
# Pairs of a rule's name and its threshold. None turns the rule off.
Thresholds = tuple[tuple[str, float | None], ...]

# A rule is named min_ or max_ and then its signal. The first rule that a document breaks is reported.
_BASIC: dict[str, tuple[float, Scope]] = {
    "max_soft_404_score": (0.5, "all"),
    "max_bot_check_score": (0.5, "all"),
    "max_consent_wall_score": (0.5, "all"),
    "max_placeholder_score": (0.5, "all"),
    "max_mojibake_share": (0.02, "all"),
    "min_text_length": (60, "all"),
    "max_filler_share": (0.6, "prose"),
    "max_number_share": (0.8, "prose"),
    "max_repeated_share": (0.6, "prose"),
    "max_keyword_score": (0.65, "prose"),
}
_FINEWEB: dict[str, tuple[float, Scope]] = {
    # Gopher's repetition rules (Rae et al. 2021).
    "max_duplicate_paragraph_share": (0.3, "all"),
    "max_duplicate_paragraph_char_share": (0.2, "all"),
    "max_duplicate_line_share": (0.3, "all"),
    "max_top_2gram_share": (0.2, "spaced"),
    "max_top_3gram_share": (0.18, "spaced"),
    "max_top_4gram_share": (0.16, "spaced"),
    "max_duplicate_5gram_share": (0.15, "spaced"),
    "max_duplicate_6gram_share": (0.14, "spaced"),
    "max_duplicate_7gram_share": (0.13, "spaced"),
    "max_duplicate_8gram_share": (0.12, "spaced"),
    "max_duplicate_9gram_share": (0.11, "spaced"),
    "max_duplicate_10gram_share": (0.1, "spaced"),
    # Gopher's quality rules.
    "min_words": (50, "spaced"),
    "max_words": (100_000, "spaced"),
    "min_mean_word_length": (3, "english"),
    "max_mean_word_length": (10, "english"),
    "max_hash_ratio": (0.1, "spaced"),
    "max_ellipsis_ratio": (0.1, "spaced"),
    "max_bullet_line_share": (0.9, "all"),
    "max_ellipsis_line_share": (0.3, "all"),
    "min_alphabetic_word_share": (0.8, "english"),
    "min_stop_words": (2, "english"),
    # The rules of C4 (Raffel et al. 2020) that remove documents in FineWeb's recipe.
    "max_lorem_ipsum_lines": (0, "all"),
    "max_curly_bracket_lines": (0, "all"),
    "min_sentences": (5, "spaced"),
    # FineWeb's line rules (Penedo et al. 2024). Its limit on duplicate lines is stricter than Gopher's 0.2.
    "min_punctuated_line_share": (0.12, "all"),
    "max_short_line_share": (0.67, "spaced"),
    "max_duplicate_line_char_share": (0.01, "all"),
    "max_line_word_ratio": (0.3, "spaced"),
}
RULES = _BASIC | _FINEWEB
RULE_SETS: dict[str, Thresholds] = {
    name: tuple((rule, threshold) for rule, (threshold, _) in rules.items())
    for name, rules in (("basic", _BASIC), ("fineweb", RULES), ("off", {}))
}
_NO_SIGNALS: Signals = dict.fromkeys(field.name for field in SIGNALS)


@dataclass(frozen=True)
class Rules:
    """A rule set, with the thresholds for all languages and those that single languages change."""

    base: str
    thresholds: Thresholds
    languages: tuple[tuple[str, Thresholds], ...] = ()

    def settings(self) -> dict[str, Any]:
        """Every threshold, as JSON in the form of a rules file."""
        return {
            "base": self.base,
            "thresholds": dict(self.thresholds),
            "languages": {language: dict(thresholds) for language, thresholds in self.languages},
        }


class _Check(NamedTuple):
    rule: str
    signal: str
    is_minimum: bool
    threshold: float
    scope: Scope


def judge(
    rules: Rules, markdown: str, title: str | None, language: str | None, prose: str | None = None
) -> tuple[Signals, str | None]:
    """A document's signals, and the first rule that it breaks, or None if it is kept.

    Pass the result of `prose_of(markdown)` as `prose` if it is already at hand.

    >>> judge(Rules("basic", RULE_SETS["basic"]), "Coming soon.", "", "eng")[1]
    'min_text_length: 10 is below 60'
    """
    if not rules.thresholds and not rules.languages:
        return dict(_NO_SIGNALS), None
    if not isinstance(prose, Prose):
        prose = prose_of(markdown)
    signals = signals_of(prose, title or "")
    code = known_code((language or "").partition(",")[0])
    if not code and (rules.languages or rules.thresholds != RULE_SETS["basic"]):
        code = identify(prose)[0]
    applies = {
        "all": True,
        "prose": (signals["prose_share"] or 0) >= 0.5,
        "spaced": (signals["unspaced_share"] or 0) < 0.3,
        "english": code == "eng",
    }
    for rule, signal, is_minimum, threshold, scope in _checks(rules, code):
        value = signals[signal]
        if value is not None and (value < threshold if is_minimum else value > threshold) and applies[scope]:
            side = "below" if is_minimum else "above"
            return signals, f"{rule}: {round(value, 4):.10g} is {side} {threshold:.10g}"
    return signals, None


@lru_cache(maxsize=1024)
def _checks(rules: Rules, language: str) -> list[_Check]:
    own = dict(dict(rules.languages).get(language, ()))
    thresholds = dict(rules.thresholds) | own
    checks = []
    for rule, (_, scope) in RULES.items():
        if (threshold := thresholds.get(rule)) is not None:
            # A threshold that was set for this very language applies whatever the rule assumes.
            if rule in own and scope != "prose":
                scope = "all"
            checks.append(_Check(rule, rule[len("min_") :], rule.startswith("min_"), threshold, scope))
    return checks

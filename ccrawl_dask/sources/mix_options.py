"""The options that say what `mix` takes, and how it is divided."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, model_validator

from ccrawl_dask.extract.language import language_code
from ccrawl_dask.options import Flag, PathText, Size, option, texts

# The key of a budget that is for all languages together.
ALL = "all"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}


def _count(text: str) -> int:
    match = re.fullmatch(r"([0-9][0-9_]*(?:\.[0-9]+)?(?:e\+?[0-9]{1,2})?) *([kmbgt]?)", text.strip().lower())
    count = Decimal(match[1]) * _UNITS[match[2]] if match else Decimal(0)
    if not 0 < count < 2**62 or count != int(count):
        raise ValueError(
            f"{text.strip()!r} is not a number of tokens: write it like 500M, 10B or eng=8B,deu=2B"
        )
    return int(count)


def _budgets(value: Any) -> dict[str, int] | None:
    """
    >>> _budgets("1.5B"), _budgets(["en=1,000,000, deu=2k"])
    ({'all': 1500000000}, {'deu': 2000, 'eng': 1000000})
    """
    if value is None:
        return None
    given = [f"{name}={count}" for name, count in value.items()] if isinstance(value, Mapping) else value
    words = re.sub(r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))", "", ",".join(texts(given) or ())).split(",")
    budgets = {}
    for name, _, count in (word.rpartition("=") for word in words):
        if (language := language_code(name.strip()) if name else ALL) in budgets or (
            not name and len(words) > 1
        ):
            raise ValueError("give one number for all languages, or one for each, as in eng=8B,deu=2B")
        budgets[language] = _count(count)
    return dict(sorted(budgets.items()))


def _share(value: Any) -> float:
    text = str(value).strip()
    try:
        share = float(Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    except ArithmeticError:
        share = -1.0
    if not 0 <= share < 1:
        raise ValueError(f"{text!r} is not a share below 100%: write it like 1% or 0.01")
    return share


class SelectionOptions(BaseModel):
    tokenizer: Annotated[PathText, Flag("NAME|FILE")] = option(
        ..., "The Hugging Face tokenizer that counts the tokens: its name, or its tokenizer.json."
    )
    tokens: Annotated[
        dict[str, int] | None, BeforeValidator(_budgets), Flag("10B|eng=8B,deu=2B", several=True)
    ] = option(
        None, "Take only this many tokens, in all or of each language. Other languages are then left out."
    )
    best_by: Annotated[str | None, Flag("COLUMN")] = option(
        None, "Fill the budget from the highest values of this column, and not at random.", min_length=1
    )
    validation: Annotated[float, BeforeValidator(_share), Flag("SHARE")] = option(
        0.0, "Hold out whole hosts with this share of the tokens, such as 1%."
    )
    seed: Annotated[int, Flag("NUMBER")] = option(
        0, "Decides the draw, the hosts that are held out, and the order.", ge=0, lt=2**63
    )
    shard_size: Size = option(500_000_000, "The size of a shard before compression.", ge=1)

    @model_validator(mode="after")
    def _best_of_a_budget(self) -> Self:
        if self.best_by and not self.tokens:
            raise ValueError("best_by says how to fill a budget, so it needs tokens")
        return self

"""A made-up web in which 3% of the pages are on one subject, for simulating a budget."""

from __future__ import annotations

import random
from dataclasses import dataclass, field

_WANTED_SHARE = 0.03


@dataclass
class _Web:
    dice: random.Random
    pages: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.words, self.subject = [self.name() for _ in range(3_000)], [self.name() for _ in range(60)]

    def name(self) -> str:
        return "".join(self.dice.choices("abcdefghiklmnoprstuv", k=self.dice.randint(5, 9)))

    def add(self, prefix: str, count: int, share: float, numeric: bool) -> None:
        """Only half of the wanted pages with words in their URL have one of the subject, and so do 1% of the rest."""
        for _ in range(count):
            is_wanted, slug = self.dice.random() < share, self.dice.choices(self.words, k=3)
            if self.dice.random() < (0.5 if is_wanted else 0.01):
                slug[self.dice.randrange(3)] = self.dice.choice(self.subject)
            self.pages[prefix + (str(self.dice.randrange(10**8)) if numeric else "-".join(slug))] = is_wanted

    def site(self) -> str:
        return f"https://{self.name()}.{self.dice.choice(['com', 'org', 'net'])}/"


def made_up_web(seed: int, size: int = 40_000, telling: bool = True) -> dict[str, bool]:
    """Whether each URL is wanted. Unless URLs are `telling`, the wanted pages are drawn at random.

    Of the wanted pages about 45% are on specialist sites, 35% in sections of portals, 10% on two-page hosts, and 10%
    are strays. Three sites in ten have URLs that are only numbers.
    """
    web = _Web(dice := random.Random(seed))
    wanted = size * _WANTED_SHARE

    def pages_of_a_site() -> int:
        return min(size // 100, int(12 * dice.paretovariate(0.9)))

    while sum(web.pages.values()) < 0.45 * wanted:
        web.add(web.site(), min(size // 300, pages_of_a_site()), dice.uniform(0.5, 0.95), dice.random() < 0.3)
    sections, stray = [web.name() for _ in range(150)], 0.1 * _WANTED_SHARE
    for _ in range(size // 1_600):
        site, numeric, lacking = web.site(), dice.random() < 0.3, sum(web.pages.values()) < 0.8 * wanted
        for number, section in enumerate(dice.sample(sections, 12)):
            share = dice.uniform(0.5, 0.95) if lacking and not number else stray
            web.add(f"{site}{section}/", dice.randint(10, 90), share, numeric)
    for _ in range(size // 10):
        web.add(web.site(), 2, 0.9 if dice.random() < 0.5 * _WANTED_SHARE else 0, dice.random() < 0.3)
    while len(web.pages) < size:
        web.add(web.site(), pages_of_a_site(), stray, dice.random() < 0.3)
    return web.pages if telling else {url: dice.random() < _WANTED_SHARE for url in web.pages}

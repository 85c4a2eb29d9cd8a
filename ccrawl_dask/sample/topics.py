"""Made-up pages on three subjects, and examples of one of them, to try `train` and `budget` on. No index lists them."""

from __future__ import annotations

import json
import random
from pathlib import Path

from ccrawl_dask.sample.records import Page, write_warc

_WARC = "topics/pages.warc.gz"
_SENTENCES = {
    "astronomy": (
        "A small telescope shows the rings of Saturn on any steady night.",
        "The comet will be brightest an hour before dawn, low in the eastern sky.",
        "Most stars in the cluster were born together from one cloud of gas.",
        "Light from the nearest large galaxy is over two million years old.",
        "The planet dims its star a little each time that its orbit crosses the disc.",
        "Craters look deepest along the edge between the lunar day and night.",
        "Give your eyes twenty minutes in the dark before you look for a nebula.",
        "During the eclipse the Moon turns the colour of copper.",
        "The four large moons of Jupiter change places from one night to the next.",
    ),
    "cooking": (
        "Soften the onions in butter before you add the rice.",
        "The dough should rest overnight in a covered bowl.",
        "Taste the soup at the end, since the stock may be salty already.",
        "A heavy pan keeps its heat when the cold fish goes in.",
        "Toast the spices for a minute, and grind them while they are warm.",
        "Leftover beans make a good lunch with lemon and parsley.",
        "The cake is done when a knife comes out clean.",
        "Save a cup of the pasta water to loosen the sauce.",
        "Roast the carrots until their edges begin to brown.",
    ),
    "football": (
        "The visitors scored twice in the last ten minutes of the match.",
        "Their goalkeeper will miss the rest of the season with a broken wrist.",
        "The coach changed to three defenders after the break.",
        "Tickets for the cup final go on sale to members first.",
        "A draw on Saturday would be enough to keep the club in the league.",
        "The referee gave a penalty after a long look at the replay.",
        "Two players from the youth team trained with the first squad.",
        "The captain headed in a corner just before half time.",
        "Rain had left the pitch too heavy for a passing game.",
    ),
}


def write_topics(root: Path) -> None:
    """Write `topics/`: 240 pages with their `locations.jsonl`, and the examples `astronomy.jsonl` and `other.jsonl`."""
    dice = random.Random(0)

    def text(subject: str) -> str:
        return " ".join(dice.sample(_SENTENCES[subject], 5))

    places = [("stars.example/notes", "astronomy", 16), ("portal.example/sky", "astronomy", 8)]
    places += [("portal.example/food", "cooking", 28), ("portal.example/sport", "football", 28)]
    places += [(f"site{n}.example/posts", ("cooking", "football")[n % 2], 16) for n in range(10)]
    pages = [
        Page(f"https://{folder}/{n}", f"<article><h1>Note {n}</h1><p>{text(subject)}</p></article>".encode())
        for folder, subject, count in places
        for n in range(1, count + 1)
    ]
    rows: dict[str, list[dict[str, object]]] = {
        "locations": [
            {"url": page.url, "filename": _WARC, "offset": offset, "length": length}
            for page, (offset, length) in zip(pages, write_warc(root / _WARC, pages), strict=True)
        ],
        "astronomy": [{"text": text("astronomy")} for _ in range(110)],
        "other": [{"text": text(subject)} for subject in ("cooking", "football") * 55],
    }
    for name, lines in rows.items():
        (root / "topics" / f"{name}.jsonl").write_text(
            "".join(f"{json.dumps(row)}\n" for row in lines), "utf-8"
        )

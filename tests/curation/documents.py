"""Made-up texts, and datasets of them."""

import random

import pyarrow as pa
import pyarrow.parquet as pq

from tests.archives import rows


def paragraph(seed, words=48):
    dice = random.Random(seed)
    chosen = ["".join(dice.choices("abcdefghilmnoprstu", k=6)) for _ in range(words)]
    return " ".join(f"The {' '.join(chosen[n : n + 12])} is with them." for n in range(0, words, 12))


def save(folder, texts, files=1, **columns):
    """A dataset of `texts`, which maps each document's name to its Markdown. `columns` map names to values."""
    pages = [
        {"url": f"https://{name}.example/", "markdown": text, "opt_out": ""}
        | {column: values.get(name, "") for column, values in columns.items()}
        for name, text in texts.items()
    ]
    (folder / "data").mkdir(parents=True)
    for number in range(files):
        pq.write_table(pa.Table.from_pylist(pages[number::files]), folder / "data" / f"{number}.parquet")
    return folder


def by_name(out, column="markdown", folder="data"):
    return {
        row["url"].removeprefix("https://").removesuffix(".example/"): row[column]
        for row in rows(out, folder)
    }

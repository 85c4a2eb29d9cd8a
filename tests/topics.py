"""Made-up documents on two subjects, and models that tell them apart."""

import json
import random

SEA = ["tide", "wave", "harbour", "sailor", "anchor", "current", "shore", "vessel"]
TAX = ["income", "levy", "refund", "auditor", "deduction", "payroll", "invoice", "ledger"]
COMMON = [
    "the",
    "of",
    "and",
    "a",
    "to",
    "in",
    "is",
    "that",
    "it",
    "for",
    "on",
    "with",
    "as",
    "by",
    "at",
    "from",
    "this",
    "or",
    "be",
    "are",
]


def text(subject, seed, share=0.2):
    dice = random.Random(f"{subject[0]} {seed}")
    return " ".join(dice.choice(subject if dice.random() < share else COMMON) for _ in range(60)) + "."


def texts(subject, count=30, first=0):
    return [text(subject, seed) for seed in range(first, first + count)]


def json_lines(path, rows):
    rows = [{"text": row} if isinstance(row, str) else row for row in rows]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def fasttext_model(path, **options):
    import fasttext

    lines = [
        f"__label__{name} {one}\n" for name, words in (("sea", SEA), ("tax", TAX)) for one in texts(words)
    ]
    random.Random(0).shuffle(lines)
    path.with_suffix(".txt").write_text("".join(lines))
    settings = {"dim": 10, "epoch": 50, "lr": 1.0, "wordNgrams": 2, "bucket": 1000, "thread": 1, "verbose": 0}
    model = fasttext.train_supervised(str(path.with_suffix(".txt")), **settings, **options)
    model.save_model(str(path))
    return model

"""Runs real Hugging Face classifiers through `curate --score`, and compares with the library's own pipeline.

It downloads about 450 MB of models.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import transformers

import ccrawl_dask as cc
from benchmarks.measure import PROGRAM, show
from ccrawl_dask.dataset.folder import Folder
from ccrawl_dask.stages.score.models import open_model

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# Like FineWeb-Edu's classifier, it is a BERT with one output.
REGRESSION = "cross-encoder/ms-marco-MiniLM-L6-v2"
NO_CLASSIFIER = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "A wonderful, warm film.",
    "Dull and far too long.",
    "潮汐",
    "I loved it. " * 2000,
    "Awful. " * 30,
] * 2


def expected(model, label, function):
    pipeline = transformers.pipeline("text-classification", model, top_k=None, function_to_apply=function)
    answers = pipeline(TEXTS, truncation=True)
    return [next(one["score"] for one in answer if one["label"] == label) for answer in answers]


def check(name, is_right, figure=""):
    show(name, figure, "", is_right)
    return is_right


def refusal(model):
    try:
        open_model(model)
    except cc.UsageError as error:
        return str(error)
    return ""


def main(root):
    pages = pd.DataFrame({"url": [f"https://a.example/{n}" for n in range(len(TEXTS))], "markdown": TEXTS})
    pages.to_parquet(root / "in.parquet")
    own = root / "my-model"
    transformers.pipeline("text-classification", REGRESSION).save_pretrained(own)
    scores = {
        "negative": (f"hf:{SENTIMENT}:NEGATIVE", expected(SENTIMENT, "NEGATIVE", "softmax")),
        "positive": (f"hf:{SENTIMENT}", expected(SENTIMENT, "POSITIVE", "softmax")),
        "raw": (f"hf:{own}", expected(REGRESSION, "LABEL_0", "none")),
    }
    command = [
        *PROGRAM,
        "curate",
        root / "in.parquet",
        "--out",
        root / "out",
        "--quality",
        "off",
        "--dedup",
        "off",
    ]
    command += [f"--score={name}={model}" for name, (model, _) in scores.items()]
    subprocess.run([*command, "--batch-size", "4", "--workers", "2"], check=True)
    documents, card = cc.read_dataset(root / "out").compute(), (root / "out/README.md").read_text()
    results = []
    for name, (_, values) in scores.items():
        error = (documents[name] - values).abs().max(skipna=False)
        results.append(check(f"The score {name} is the pipeline's", error < 1e-4, f"{error:.0e}"))
    is_named = SENTIMENT in card and "`my-model`" in card and str(root) not in card
    results.append(check("The card names the models, with no path", is_named))

    model = open_model(f"hf:{shutil.copytree(own, root / 'gone')}")
    for file in model.files:
        file.copy_to(Folder.at(root / "shared"))
        os.remove(file.path)
    error = abs(model.load()(TEXTS[:1])[0] - scores["raw"][1][0])
    results.append(check("A worker that cannot see the folder gets it", error < 1e-4, f"{error:.0e}"))

    bare = shutil.copytree(own, root / "bare", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    for model, message in (
        (f"hf:{SENTIMENT}:GOOD", "has no label GOOD"),
        (f"hf:{NO_CLASSIFIER}", "is not a trained text classifier"),
        (f"hf:{bare}", "tokenizer"),
        (f"hf:{root / 'out'}", "has no model.safetensors"),
        (f"hf:{root / 'missing'}", "is not a folder"),
    ):
        results.append(check(f"Refused: {message}", message in refusal(model)))
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))

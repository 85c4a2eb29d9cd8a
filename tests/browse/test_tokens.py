import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ccrawl_dask as cc
from ccrawl_dask.text.tokenizer import Tokenizer
from tests.archives import rows
from tests.commands import run

TEXTS = ["plain", "", "it spells <|endoftext|> and </s>", "東京 über\n\n    code\x00", "long " * 20_000]


def documents_in(stem):
    """As Megatron's reader finds them: by the offsets in the index."""
    index, tokens = stem.with_suffix(".idx").read_bytes(), stem.with_suffix(".bin").read_bytes()
    assert index[:17] == b"MMIDIDX\x00\x00" + (1).to_bytes(8, "little")
    type, (count, edges) = {8: "<u2", 4: "<i4"}[index[17]], struct.unpack_from("<QQ", index, 18)
    lengths = struct.unpack_from(f"<{count}i", index, 34)
    offsets = struct.unpack_from(f"<{count}q", index, 34 + 4 * count)
    assert struct.unpack(f"<{edges}q", index[34 + 12 * count :]) == tuple(range(count + 1))
    assert sum(lengths) * np.dtype(type).itemsize == len(tokens)
    return [np.frombuffer(tokens, type, *place).tolist() for place in zip(lengths, offsets, strict=True)]


@pytest.fixture
def source(tmp_path):
    urls = [f"https://h{n}.example/" for n in range(len(TEXTS))]
    pq.write_table(pa.table({"url": urls, "markdown": TEXTS}), tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


def test_the_tokens_of_a_mix_decode_to_its_documents_in_order(source, shared_sample, tmp_path, out):
    tokenizer = shared_sample.root / "tokenizer.json"
    cc.mix(source, tmp_path / "mix", tokenizer=tokenizer, validation="10%", shard_size="50kB")
    assert (
        run("dump", tmp_path / "mix", "--format", "tokens", "--tokenizer", tokenizer, "--out", out).code == 0
    )
    for split in ("train", "validation"):
        found = [ids for stem in sorted(out.glob(f"{split}*.bin")) for ids in documents_in(stem)]
        texts = [row["markdown"] for row in rows(tmp_path / "mix") if row["split"] == split]
        assert found and found == [[*text.encode(), 256] for text in texts]


def saved(folder, model, special, **more):
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [{"id": id, "content": token, "special": True, **flags} for token, id in special.items()]
    described = {"version": "1.0", "added_tokens": added, "model": model, **more}
    (folder / "tokenizer.json").write_text(json.dumps(described))
    return str(folder / "tokenizer.json")


def test_a_model_with_special_tokens_in_its_vocabulary_never_gives_them_for_text(tmp_path):
    pieces = [["<unk>", 0.0], ["</s>", 0.0], *([sign, -5.0] for sign in "</s>")]
    path = saved(tmp_path, {"type": "Unigram", "unk_id": 0, "vocab": pieces}, {"<unk>": 0, "</s>": 1})
    tokenizer = Tokenizer(path)
    assert list(tokenizer.encode(["</s>"])) == [[2, 3, 4, 5]] and tokenizer.end_of_text() == ("</s>", 1)


def test_a_large_vocabulary_takes_int32_and_nothing_is_cut(source, tmp_path, out, caplog):
    words = {"[UNK]": 0, "<stop>": 1, **{f"w{n}": n for n in range(2, 70_000)}, "long": 70_000}
    cut = {"max_length": 8, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    model = {"type": "WordLevel", "vocab": words, "unk_token": "[UNK]"}
    path = saved(
        tmp_path, model, {"[UNK]": 0, "<stop>": 1}, truncation=cut, pre_tokenizer={"type": "Whitespace"}
    )
    with pytest.raises(cc.UsageError, match=r"name one with end_token.*<stop>"):
        cc.dump(source, out, format="tokens", tokenizer=path)
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": {"content": "<stop>"}}')
    cc.dump(source, out, format="tokens", tokenizer=tmp_path)
    assert documents_in(out / "train-00000")[-1] == [70_000] * 20_000 + [1] and "does not know" in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "tokens"], "needs a tokenizer"),
        (["--tokenizer", "./x.json"], "need the format tokens"),
        (["--format", "tokens", "--tokenizer", "./x.json"], "there is no file"),
        (["--format", "tokens", "--tokenizer", __file__], "is not a Hugging Face tokenizer.json"),
        (["--sync"], "needs the format md"),
    ],
)
def test_options_that_do_not_fit_are_refused(source, out, flags, message):
    result = run("dump", source, "--out", out, *flags)
    assert result.code == 2 and message in result.errors and not out.exists()

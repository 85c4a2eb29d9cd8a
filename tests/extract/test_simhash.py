import random
from itertools import groupby

from ccrawl_dask.extract.simhash import simhash


def by_definition(text):
    tokens = ["".join(run) for alnum, run in groupby(text.lower(), str.isalnum) if alnum]
    features = {" ".join(tokens[n : n + 3]) for n in range(len(tokens) - 2)} or set(tokens)
    hashes = []
    for feature in features:
        value = 0xCBF29CE484222325
        for byte in feature.encode():
            value = (value ^ byte) * 0x100000001B3 % 2**64
        hashes.append(value)
    return sum(1 << bit for bit in range(64) if 2 * sum(h >> bit & 1 for h in hashes) > len(hashes))


def test_one_token_gives_its_published_fnv_hash():
    assert simhash("Foobar!") == 0x85944171F73967E8


def test_it_agrees_with_the_definition():
    rng = random.Random(0)
    pieces = ["a", "B", "word", "Việt", "中文" * 20, "ไทยที่", "7", "_", " ", " ", "—", "\n", "’", "\xa0", "😀"]
    for length in [0, 1, 2, 3, 5, 8, 40, 60, 400] * 12:
        text = "".join(rng.choices(pieces, k=length))
        assert simhash(text) == by_definition(text), text

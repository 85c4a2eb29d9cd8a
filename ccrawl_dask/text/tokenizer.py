"""A Hugging Face tokenizer that reads a document as plain text, with no special token in it."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ccrawl_dask.errors import UsageError

_FILE, _SETTINGS = "tokenizer.json", "tokenizer_config.json"
# For a tokenizer whose settings name no end-of-text token. The first that it has is taken.
_USUAL_ENDS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[eos]", "<|eos|>", "[sep]")


def tokenizer_file(name: str) -> str:
    """The path of the `tokenizer.json` that a file, a folder or a name on the Hub stands for."""
    if importlib.util.find_spec("tokenizers") is None:
        raise UsageError("a tokenizer needs the `tokens` extra of ccrawl-dask")
    path = Path(name).expanduser()
    if path.exists() or name.endswith(".json") or name.startswith((".", "/", "~")):
        path = path / _FILE if path.is_dir() else path
        if not path.is_file():
            raise UsageError(f"tokenizer: there is no file {path}")
        return os.path.abspath(path)
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        found = hf_hub_download(name, _FILE)
        with contextlib.suppress(EntryNotFoundError):
            hf_hub_download(name, _SETTINGS)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"tokenizer: {name} is not a file, and the Hugging Face Hub gives no {_FILE} for it: {cause}"
        ) from None
    return found


class Tokenizer:
    def __init__(self, path: str) -> None:
        import tokenizers

        self.path = Path(path)
        try:
            described = json.loads(self.path.read_bytes())
            added = described.get("added_tokens") or ()
            self.special = {one["content"]: one["id"] for one in added if one.get("special")}
            plain = json.dumps(_for_plain_text(described, self.special))
            tokenizer: Any = tokenizers.Tokenizer.from_str(plain)
            # transformers still requires tokenizers 0.x, whose interface differs from that of 1.0.
            if hasattr(tokenizer, "compile"):
                tokenizer, self._options = tokenizer.compile(), {"encode_special_tokens": True}
            else:
                tokenizer.encode_special_tokens, self._options = True, {}
        except Exception as error:  # the library raises a bare Exception
            raise UsageError(f"tokenizer: {path} is not a Hugging Face {_FILE}: {error}") from None
        self._tokenizer, model = tokenizer, described["model"]
        # The id that stands for text which is not in the vocabulary, or -1.
        unknown = tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
        self.unknown: int = -1 if unknown is None else unknown

    def encode(self, texts: list[str]) -> Iterator[list[int]]:
        """This uses every core."""
        return (
            one.ids for one in self._tokenizer.encode_batch(texts, add_special_tokens=False, **self._options)
        )

    def count(self, texts: Sequence[str]) -> list[int]:
        return [
            len(self._tokenizer.encode(text, add_special_tokens=False, **self._options)) for text in texts
        ]

    def largest_id(self) -> int:
        return int(max(self._tokenizer.get_vocab().values()))

    def end_of_text(self, given: str | None = None) -> tuple[str, int]:
        """The token that ends a document, and its id."""
        if given is None and (settings := self.path.with_name(_SETTINGS)).is_file():
            try:
                named = json.loads(settings.read_bytes()).get("eos_token")
            except (ValueError, AttributeError):
                raise UsageError(f"tokenizer: {settings} is not a JSON object") from None
            given = named.get("content") if isinstance(named, dict) else named
        if given is None:
            spelled = {token.lower(): token for token in self.special}
            given = next((spelled[token] for token in _USUAL_ENDS if token in spelled), None)
        number = None if given is None else self.special.get(given, self._tokenizer.token_to_id(given))
        if given is None or number is None:
            problem = f"has no token {given}" if given else "does not say which token ends a text"
            special = ", ".join(list(self.special)[:10]) or "none"
            raise UsageError(
                f"the tokenizer {problem}: name one with end_token. Its special tokens: {special}"
            )
        return given, number


def _for_plain_text(described: dict[str, Any], special: dict[str, int]) -> dict[str, Any]:
    """The same tokenizer, but that it cuts, pads and adds nothing, and no text gives a special token."""
    model = described["model"]
    plain = {**described, "truncation": None, "padding": None, "post_processor": None}
    if "merges" in model:
        # Dropout would give other tokens each time.
        return {**plain, "model": {**model, "dropout": None}}
    # These models, such as T5's, look a text up in a vocabulary that has the special tokens too.
    hidden = {token: f"\0\uffff{n}\uffff" for token, n in special.items() if token != model.get("unk_token")}
    if isinstance(vocabulary := model["vocab"], dict):
        vocabulary = {hidden.get(token, token): number for token, number in vocabulary.items()}
    else:
        vocabulary = [[hidden.get(token, token), score] for token, score in vocabulary]
    added = [
        {**one, "content": hidden.get(one["content"], one["content"])}
        for one in described.get("added_tokens") or ()
    ]
    return {**plain, "added_tokens": added, "model": {**model, "vocab": vocabulary}}

"""A Hugging Face text classifier, such as FineWeb-Edu's. Code that comes with a model is never run."""

from __future__ import annotations

import fnmatch
import os
import threading
from collections.abc import Sequence

from ccrawl_dask.errors import UsageError

# A folder from training also has the optimizer's state, and a repository the same weights in other formats.
_BESIDE_WEIGHTS = ("*.json", "*.txt", "*.model", "*.codes")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_USUAL_TOKENS = 512
# A text is cut to this many characters for each token that the model reads, before it is tokenized.
_CHARACTERS_A_TOKEN = 20


def model_files(name: str) -> list[str]:
    """The paths of the files that make up the model in this folder or repository, which is downloaded."""
    from huggingface_hub import snapshot_download

    for weights in _WEIGHTS:
        patterns, folder = [weights, *_BESIDE_WEIGHTS], os.path.expanduser(name)
        if not os.path.isdir(folder):
            try:
                folder = snapshot_download(name, allow_patterns=patterns, ignore_patterns="*/*")
            except Exception as error:
                raise UsageError(
                    f"{name} is not a folder, and cannot be had from the Hugging Face Hub: {first_line(error)}"
                ) from None
        if fnmatch.filter(names := os.listdir(folder), weights):
            found = {one for pattern in patterns for one in fnmatch.filter(names, pattern)}
            return [os.path.join(folder, one) for one in sorted(found) if not one.startswith(".")]
    raise UsageError(f"{name} has no model.safetensors or pytorch_model.bin")


class Transformer:
    """Gives the probability of one label, or a regression head's own value."""

    def __init__(self, folder: str, name: str, label: str = "", use_gpu: bool = True) -> None:
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        local = {"local_files_only": True, "trust_remote_code": False}
        try:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **local)
            self.model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, **local
            )
        except Exception as error:
            raise UsageError(f"{name} cannot be loaded as a text classifier: {first_line(error)}") from None
        # In these cases the library makes up what is missing, and the scores would mean nothing.
        kinds = self.model.config.architectures or ["ForSequenceClassification"]
        if loading["missing_keys"] or not kinds[0].endswith("ForSequenceClassification"):
            raise UsageError(f"{name} is not a trained text classifier with one answer for a whole text")
        if len(self.tokenizer) <= len(self.tokenizer.all_special_tokens):
            raise UsageError(f"{name} lacks the files of its tokenizer")
        if use_gpu and (device := torch.accelerator.current_accelerator(check_available=True)):
            self.model.to(device)
        config, self.label = self.model.config, label
        self.labels = [str(config.id2label[number]) for number in range(config.num_labels)]
        # A tokenizer that does not know the limit gives a huge number.
        stated = self.tokenizer.model_max_length
        self.tokens = stated if stated < 1e9 else _USUAL_TOKENS
        self.tokens = min(self.tokens, getattr(config, "max_position_embeddings", self.tokens))
        # Two threads must not use one tokenizer at the same time.
        self.lock = threading.Lock()

    def __call__(self, texts: Sequence[str]) -> list[float]:
        import torch

        config, is_batch = self.model.config, len(texts) > 1
        if is_batch and None in (self.tokenizer.pad_token_id, config.pad_token_id):
            return [score for text in texts for score in self([text])]
        starts = [text[: self.tokens * _CHARACTERS_A_TOKEN] or " " for text in texts]
        with self.lock:
            inputs = self.tokenizer(
                starts, padding=is_batch, truncation=True, max_length=self.tokens, return_tensors="pt"
            )
        with torch.inference_mode():
            values = self.model(**inputs.to(self.model.device)).logits
        if config.problem_type == "multi_label_classification":
            values = values.sigmoid()
        elif config.problem_type != "regression" and len(self.labels) > 1:
            values = values.softmax(-1)
        return list(values[:, self.labels.index(self.label)].tolist())


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__

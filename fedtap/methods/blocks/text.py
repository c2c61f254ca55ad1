"""Frozen text embeddings that anchor classes in feature space, as in LANDER."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fedtap.errors import InputError
from fedtap.provenance import digest
from fedtap.provenance.files import weights_digest

WIDTH = 384
SPREAD = 0.08
"""The mean pairwise MSE of LANDER's released CIFAR-100 anchors."""


@cache
def load(name: str) -> tuple[Any, Any]:
    """The tokenizer and the model, downloaded if need be."""
    if not find_spec("transformers"):
        raise InputError(
            "method.name=lander: it needs the package transformers. In fedtap's folder, run "
            "pip install '.[lander]', or else pip install transformers."
        )
    import huggingface_hub
    import transformers  # this takes seconds

    huggingface_hub.logging.set_verbosity_error()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModel.from_pretrained(name).float().eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except Exception as error:
        raise InputError(
            f"method.text_model={name}: it cannot be loaded ({error}). Check the name and the "
            "Hugging Face cache or connection, or give a folder that holds the model."
        ) from error
    if (width := model.config.hidden_size) != WIDTH:
        raise InputError(f"method.text_model={name}: its embeddings are {width} wide, not {WIDTH}")
    return tokenizer, model


@cache
def fingerprint(name: str) -> str:
    tokenizer, model = load(name)
    return digest(tokenizer.get_vocab(), weights_digest([model]))


@torch.no_grad()
def embed(name: str, phrases: Sequence[str]) -> Tensor:
    """One unit vector per phrase: the mean over its tokens, as sentence-transformers takes it."""
    tokenizer, model = load(name)
    words = [phrase.replace("_", " ") for phrase in phrases]
    tokens = tokenizer(words, padding=True, truncation=True, return_tensors="pt")
    states = model(**tokens).last_hidden_state
    return F.normalize((states * tokens["attention_mask"][..., None]).sum(dim=1))


def spread_out(anchors: Tensor) -> Tensor:
    """Scale to a mean pairwise MSE of `SPREAD`. Unit vectors would all lie within one radius."""
    distances = F.pdist(anchors).square() / anchors.shape[1]
    return anchors * (SPREAD / distances.mean()).sqrt() if distances.any() else anchors


def distances(features: Tensor, anchors: Tensor) -> Tensor:
    """…×D and K×D → …×K: the MSE between each feature and each anchor."""
    squares = features.square().sum(dim=-1, keepdim=True) + anchors.square().sum(dim=-1)
    return (squares - 2 * features @ anchors.T) / anchors.shape[1]


def bounding(errors: Tensor, valid: Tensor, radius: float) -> Tensor:
    """max(0, mean MSE to the own anchor − radius), over the valid entries."""
    return ((errors * valid).sum() / valid.sum().clamp(min=1) - radius).relu()

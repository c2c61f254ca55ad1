"""The networks with which a run starts. Their weights depend on the settings and the seed alone."""

from copy import deepcopy
from functools import lru_cache
from typing import Any

from torch import nn

from fedtap.garbage import return_freed_memory
from fedtap.models.classifier import Classifier
from fedtap.models.decoder import Decoder, Head, task_vector
from fedtap.models.encoder import Encoder, LeNet, SmallEncoder
from fedtap.models.frozen import FrozenEncoder
from fedtap.models.network import Network, padded_size, seeded
from fedtap.models.settings import LENETS, ModelSettings
from fedtap.models.users import UsersEncoder, instantiate
from fedtap.models.whole import Pieces, take_apart
from fedtap.provenance.files import weights_digest

Size = tuple[int, int]


def initial_network(
    settings: ModelSettings, size: Size, seed: int, task: int, tasks: int, outputs: int
) -> Network:
    """All clients start from one encoder and decoder, and those of one task from one head."""
    encoder, decoder = deepcopy(_common(settings, settings.module, size, seed, dense=True))
    with seeded(seed, "head", task):
        if settings.is_whole:
            head = _last_layer(settings, size, outputs, encoder, decoder, dense=True)
        else:
            head = Head(decoder.width, outputs)
    return Network(encoder, decoder, head, task_vector(task, tasks))


def initial_classifier(settings: ModelSettings, size: Size, seed: int, classes: int) -> Classifier:
    encoder, _ = deepcopy(_common(settings, settings.module, size, seed, dense=False))
    with seeded(seed, "decoder"):
        if not settings.is_whole:
            return Classifier(encoder, encoder.channels[-1], classes)
        last = _last_layer(settings, size, classes, encoder, None, dense=False)
        network = Classifier(encoder, encoder.channels[-1], classes)
    network.decoder = last
    return network


def weights_fingerprint(settings: ModelSettings, size: Size, dense: bool) -> str:
    """Of the weights that are loaded from elsewhere. No seed changes it."""
    if not settings.has_weights:
        return ""
    encoder, decoder = _common(settings, settings.module, size, 0, dense=dense)
    if settings.is_whole and decoder:
        return weights_digest([encoder, decoder])
    return weights_digest([encoder.backbone if isinstance(encoder, FrozenEncoder) else encoder])


def forget_initial_encoder() -> None:
    """Once the networks are built, give back its memory and that of its passing copies."""
    _common.cache_clear()
    return_freed_memory()


@lru_cache(maxsize=1)
def _common(
    settings: ModelSettings, module: type | None, size: Size, seed: int, dense: bool
) -> tuple[Encoder, Any]:
    """The encoder, and the decoder if it is `dense`. An edited `module` is built anew."""
    with seeded(seed, "encoder"):
        if settings.is_whole:
            return take_apart(settings, size, 2, dense)[:2]
        encoder = _encoder(settings, size, dense)
    if settings.frozen:
        with seeded(seed, "adapter"):
            encoder = FrozenEncoder(encoder, settings, size, dense)
    with seeded(seed, "decoder"):
        return encoder, Decoder(encoder.channels, encoder.strides, settings) if dense else None


def _encoder(settings: ModelSettings, size: Size, dense: bool) -> Encoder:
    name = settings.encoder
    if settings.name:
        return UsersEncoder(instantiate(settings), settings, size, dense)
    if settings.is_built_in:
        return LeNet(LENETS[name], size) if name in LENETS else SmallEncoder()
    from fedtap.models.timm_encoder import TimmEncoder  # importing timm takes seconds

    height, width = (round(side * settings.zoom) for side in size)
    return TimmEncoder(settings, padded_size((height, width), 32))


def _last_layer(
    settings: ModelSettings, size: Size, outputs: int, encoder: Encoder, decoder: Any, dense: bool
) -> nn.Module:
    pieces = take_apart(settings, size, outputs, dense)
    pieces.check_like(Pieces(encoder, decoder, pieces.last), settings)
    return pieces.last

"""A whole network of the user's, taken apart into the encoder, decoder and head of any other."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedtap.errors import InputError
from fedtap.models import weights_file
from fedtap.models.encoder import Encoder
from fedtap.models.settings import ModelSettings
from fedtap.models.users import UsersEncoder, blaming, filled, instantiate, listed, probe_images

ENCODER_NAMES = ("encoder", "backbone")
RENAME = (
    "Make it one module that takes the images and returns all the maps. Or give it another name, "
    "so that everything but the last layer counts as the encoder."
)
RESIZINGS: tuple[dict[str, Any], ...] = (
    {"mode": "nearest"},
    *(
        {"mode": mode, "align_corners": on}
        for mode in ("bilinear", "bicubic")
        for on in (False, True)
    ),
)


class Pieces(NamedTuple):
    encoder: Encoder
    decoder: Any
    """None for a classifier, whose encoder is all but the last layer."""
    last: nn.Module

    def check_like(self, other: "Pieces", settings: ModelSettings) -> None:
        if self._shapes() != other._shapes():
            raise InputError(
                f"{settings.key}: more than its last layer depends on `outputs`, so clients with "
                "different tasks could not share it. Remove auxiliary heads and the like."
            )

    def _shapes(self) -> list[torch.Size]:
        return [p.shape for piece in self[:2] if piece for p in piece.parameters()]


def take_apart(settings: ModelSettings, size: tuple[int, int], outputs: int, dense: bool) -> Pieces:
    """Raises an `InputError` unless the pieces compute what the network did."""
    network, images = instantiate(settings, outputs=outputs).eval(), probe_images(size, dense)
    with blaming(settings), torch.no_grad():
        name = _last_layer(network, images)
        last, kind = network.get_submodule(name), nn.Conv2d if dense else nn.Linear
        if not (name and isinstance(last, (kind, nn.ConvTranspose2d) if dense else kind)):
            raise InputError(
                f"{settings.key}: its last layer must be an nn.{kind.__name__} with `outputs` "
                f"outputs, but it is {name or 'the network itself'}, a {type(last).__name__}."
            )
        if settings.weights:
            weights_file.load(network, settings.weights, but=f"{name}.")
        expected, inner = network(images), _encoder_name(network, images, settings) if dense else ""
        network.set_submodule(name, _End())
        pieces = Pieces(*_divide(network, inner, settings, size, dense), last)
        found = _prediction(pieces, images)
    if inner and not found.isfinite().all():
        raise InputError(f"{settings.key}: more than its {inner} reads the images. {RENAME}")
    if not _agree(found, expected, outputs):
        raise InputError(
            f"{settings.key}: it must return the `outputs` channels of its last layer, {name}, "
            "at most resized or after log_softmax. Remove whatever else follows that layer."
        )
    return pieces


class UsersDecoder(nn.Module):
    """The network from its encoder's maps up to its last layer, then a scale and a shift.

    Those are zero, unless a method conditions the decoder or it has no other weights.
    """

    as_written = True

    def __init__(
        self, rest: nn.Module | None, slot: "_Slot", encoder: UsersEncoder, width: int
    ) -> None:
        super().__init__()
        self.rest, self.width = rest, width
        self._slot, self._order, self._form = [slot], encoder.order, encoder.form
        self._stride = encoder.strides[-1]
        self.embed = _Constant(2 * width, learned=not (rest and list(rest.parameters())))

    def forward(self, features: Sequence[Tensor], embedding: Tensor) -> Tensor:
        x = features[-1]
        if self.rest is not None:
            maps = [features[self._order.index(index)] for index in range(len(features))]
            self._slot[0].output = filled(self._form, maps)
            size = (side * self._stride for side in x.shape[2:])
            x = self.rest(x.new_full((), torch.nan).expand(len(x), 3, *size))  # only for its shape
            self._slot[0].output = None
        scale, shift = embedding[..., None, None].chunk(2, dim=1)
        return torch.addcmul(shift, x, 1 + scale)


def _divide(
    network: nn.Module, found: str, settings: ModelSettings, size: tuple[int, int], dense: bool
) -> tuple[Encoder, UsersDecoder | None]:
    body, slot = _Body(network), _Slot()
    if not found:
        encoder = UsersEncoder(body, settings, size, dense)
        return encoder, UsersDecoder(None, slot, encoder, encoder.channels[-1]) if dense else None
    width = body(probe_images(size, dense)).shape[1]
    encoder = UsersEncoder(network.get_submodule(found), settings, size, dense)
    network.set_submodule(found, slot)
    return encoder, UsersDecoder(body, slot, encoder, width)


def _encoder_name(network: nn.Module, images: Tensor, settings: ModelSettings) -> str:
    """Empty if it has no such submodule."""
    names = (n for n, _ in network.named_modules() if n.rpartition(".")[2] in ENCODER_NAMES)
    if not (name := min(names, key=len, default="")):
        return ""
    calls: list[tuple] = []
    with network.get_submodule(name).register_forward_pre_hook(
        lambda _, given: calls.append(given)
    ):
        network(images)
    if [len(given) for given in calls] != [1] or not images.equal(calls[0][0]):
        raise InputError(
            f"{settings.key}: it must call its {name} once, on the images as they come. {RENAME}"
        )
    return name


def _last_layer(network: nn.Module, images: Tensor) -> str:
    """The name of the last module with weights that a forward pass calls."""
    called = [""]
    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if list(module.parameters(recurse=False)):
                note = module.register_forward_pre_hook(lambda *_, name=name: called.append(name))
                hooks.enter_context(note)
        network(images)
    return called[-1]


def _prediction(pieces: Pieces, images: Tensor) -> Tensor:
    features = pieces.encoder(images)
    if pieces.decoder is None:
        return pieces.last(features[-1].flatten(1))
    return pieces.last(pieces.decoder(features, pieces.decoder.embed(None)))


def _agree(found: Tensor, expected: Any, outputs: int) -> bool:
    expected = expected.get("out") if isinstance(expected, Mapping) else listed(expected)[0]
    if not isinstance(expected, Tensor) or expected.ndim != found.ndim:
        return False
    forms = [found]
    if found.ndim == 4:
        forms = [F.interpolate(found, expected.shape[2:], **how) for how in RESIZINGS]
    return found.shape[1] == expected.shape[1] == outputs and any(
        (own - expected).norm() <= 1e-3 * expected.norm()
        for form in forms
        for own in (form, form.log_softmax(1))
    )


class _Reached(BaseException):
    """Carries the last layer's input out of a forward pass."""


class _End(nn.Module):
    def forward(self, x: Tensor) -> None:
        raise _Reached(x)


class _Body(nn.Module):
    """Runs a network as far as its `_End`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        try:
            return self.network(images)
        except _Reached as end:
            return end.args[0]


class _Slot(nn.Module):
    """Stands where the encoder was, and returns what that has already computed."""

    output: Any = None

    def forward(self, images: Tensor) -> Any:
        return self.output


class _Constant(nn.Module):
    def __init__(self, width: int, learned: bool) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.zeros(1, width), requires_grad=learned)

    def forward(self, task: Tensor | None) -> Tensor:
        return self.value

"""A plain `nn.Module` of the user's as an encoder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fedtap.errors import InputError
from fedtap.models import weights_file
from fedtap.models.encoder import Encoder
from fedtap.models.network import padded_size
from fedtap.models.settings import ModelSettings


class UsersEncoder(Encoder):
    """The module returns a map or a vector for each image, or a list or a dict of them."""

    as_written = True

    def __init__(
        self, body: nn.Module, settings: ModelSettings, size: tuple[int, int], dense: bool
    ) -> None:
        super().__init__()
        self.body, images = body, probe_images(size, dense)
        with blaming(settings), torch.no_grad():
            output = body.eval()(images)
        maps = listed(output)
        if not maps or not all(
            isinstance(map_, Tensor) and map_.ndim in (4, 4 if dense else 2) for map_ in maps
        ):
            found = [tuple(m.shape) if isinstance(m, Tensor) else type(m).__name__ for m in maps]
            raise InputError(
                f"{settings.key}: an encoder must return B×C×H×W maps, or for classification B×D "
                f"vectors, but for two images it returns {found}."
            )
        if not (settings.frozen or any(weight.requires_grad for weight in body.parameters())):
            raise InputError(
                f"{settings.key}: its encoder has nothing to train, so methods would have nothing "
                "to share. Unfreeze a layer, or name the encoder alone and set model.frozen=true."
            )
        heights = [_as_map(map_).shape[2] for map_ in maps]
        self.order = sorted(range(len(maps)), key=lambda index: -heights[index])
        """The module's maps, finest first."""
        self.form = _hollow(output)
        self.channels = [maps[index].shape[1] for index in self.order]
        self.strides = [max(1, round(images.shape[2] / heights[index])) for index in self.order]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = listed(self.body(images.contiguous()))
        return [_as_map(maps[index]) for index in self.order]


def instantiate(settings: ModelSettings, **arguments: int) -> nn.Module:
    with blaming(settings):
        module = settings.module(**settings.options, **arguments)
    if settings.weights and not settings.is_whole:
        weights_file.load(module, settings.weights)
    return module


def probe_images(size: tuple[int, int], dense: bool) -> Tensor:
    size = padded_size(size, 32) if dense else size
    return torch.randn(2, 3, *size, generator=torch.Generator().manual_seed(0))


def listed(output: Any) -> list[Any]:
    if isinstance(output, Mapping):
        return list(output.values())
    return list(output) if isinstance(output, list | tuple) else [output]


def filled(form: Any, values: list[Any]) -> Any:
    """The opposite of `listed`, for an output of this form."""
    if isinstance(form, Mapping):
        return dict(zip(form, values, strict=True))
    return values if isinstance(form, list | tuple) else values[0]


@contextmanager
def blaming(settings: ModelSettings) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{settings.key}: it cannot be built from model.options={settings.options}, or cannot "
            f"take a batch of images ({type(error).__name__}: {error})."
        ) from error


def _hollow(output: Any) -> Any:
    return filled(output, [None] * len(listed(output)))


def _as_map(features: Tensor) -> Tensor:
    return features[..., None, None] if features.ndim == 2 else features

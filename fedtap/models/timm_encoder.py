"""Any timm model that can return feature maps."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any, Self

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models._features import FeatureGetterNet
from torch import Tensor, nn

from fedtap.errors import InputError
from fedtap.models import weights_file
from fedtap.models.encoder import Encoder
from fedtap.models.settings import BUILT_IN, EncoderSettings, ModelSettings

ANY_SIZE: dict[str, dict[str, Any]] = {
    "swin_transformer": {"strict_img_size": False, "always_partition": True},
    "swin_transformer_v2": {"strict_img_size": False, "always_partition": True},
    **{family: {"dynamic_img_size": True} for family in ("vision_transformer", "deit", "eva")},
}
"""What each of timm's families with a fixed input size needs in order to take any."""


class TimmEncoder(Encoder):
    body: Any
    gain: Tensor
    offset: Tensor

    def __init__(self, settings: ModelSettings, size: tuple[int, int]) -> None:
        super().__init__()
        with creating(settings.encoder):
            name = _architecture(settings.encoder)
            options = _size_options(name, size)
            if settings.frozen and "dynamic_img_size" in options:  # the last block, with its norm
                whole = create(settings, **options)
                self.body = FeatureGetterNet(whole, out_indices=1, norm=True)
                self.body.pretrained_cfg = whole.pretrained_cfg
            else:
                self.body = create(settings, features_only=True, **options)
        self.pretrained = settings.has_weights
        self.channels = self.body.feature_info.channels()
        self.strides = self.body.feature_info.reduction()
        self.channels_last = getattr(self.body, "output_fmt", "NCHW") == "NHWC"
        for key, value in renormalisation(self.body).items():
            self.register_buffer(key, value)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.body(images * self.gain + self.offset)
        return [map_.permute(0, 3, 1, 2) if self.channels_last else map_ for map_ in features]

    def train(self, mode: bool = True) -> Self:
        """Pretrained batch-norm statistics stay frozen."""
        super().train(mode)
        if self.pretrained:
            for module in self.modules():
                if isinstance(module, nn.modules.batchnorm._BatchNorm):
                    module.eval()
        return self


def create(settings: EncoderSettings, **options: Any) -> Any:
    if not settings.weights:
        return timm.create_model(settings.encoder, settings.pretrained, **options)
    shape = {key: value for key, value in options.items() if key != "features_only"}
    source = {"state_dict": _converted(settings, shape), "custom_load": False, "source": ""}
    return timm.create_model(settings.encoder, True, pretrained_cfg_overlay=source, **options)


def _converted(settings: EncoderSettings, options: dict[str, Any]) -> weights_file.State:
    """`model.weights` in today's form of timm, which itself would pass over what does not fit."""
    assert settings.weights
    if ":" in settings.encoder:
        raise InputError(f"model.weights: set model.encoder={_architecture(settings.encoder)}")
    model: Any = timm.create_model(settings.encoder, **options)
    own, stored = model.state_dict(), weights_file.read(settings.weights)
    for prefix in ("backbone.", "encoder."):  # of a network for some task
        inner = {n.removeprefix(prefix): t for n, t in stored.items() if n.startswith(prefix)}
        stored = inner or stored
    head = {n: t for n, t in own.items() if n.startswith(model.pretrained_cfg["classifier"])}
    optional = {n: t for n, t in own.items() if n.startswith("norm.")}
    convert = getattr(import_module(model.__module__), "checkpoint_filter_fn", lambda s, _: s)
    problems = []
    for state in (stored | head, stored):  # timm tells its own form from others by the head
        state = optional | convert(state, model) | head
        state = {n: t for n, t in state.items() if n in own or not n.startswith("head.")}
        if not (problem := weights_file.misfit(state, own)):
            return {name: state.get(name, tensor) for name, tensor in own.items()}
        problems.append(problem)
    raise InputError(
        f"model.weights={settings.weights}: {problems[0]}. Give weights of {settings.encoder}, as "
        "timm or the model's authors save them, or choose their model.encoder."
    )


def renormalisation(body: Any) -> dict[str, Tensor]:
    """Batches arrive with ImageNet's normalisation, which not all weights were trained on."""
    mean, std = (_per_channel(body.pretrained_cfg[key]) for key in ("mean", "std"))
    return {
        "gain": _per_channel(IMAGENET_DEFAULT_STD) / std,
        "offset": (_per_channel(IMAGENET_DEFAULT_MEAN) - mean) / std,
    }


def _per_channel(values: tuple[float, ...]) -> Tensor:
    return torch.tensor(values).view(-1, 1, 1)


@contextmanager
def creating(name: str) -> Iterator[None]:
    """Blames `model.encoder` if timm lacks this model, or fails to build it inside."""
    if ":" not in name and not timm.is_model(name):
        known = [*BUILT_IN, *timm.list_models(), *timm.list_pretrained()]
        nearest = get_close_matches(name, known, n=1, cutoff=0)[0]
        raise InputError(f"model.encoder={name}: timm has no such model. Did you mean {nearest}?")
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"model.encoder={name}: timm cannot build it as a feature encoder, or cannot load "
            f"its weights ({error}). Check the name and the Hugging Face cache or connection; "
            "model.pretrained=false starts from random weights."
        ) from error


def _architecture(name: str) -> str:
    """A folder or a repository names it in its configuration."""
    model: Any = timm.create_model(name) if ":" in name else None
    return model.pretrained_cfg["architecture"] if model else name


def _size_options(name: str, size: tuple[int, int]) -> dict[str, Any]:
    for family, options in ANY_SIZE.items():
        if timm.models.is_model_in_modules(name, [family]):
            return options
    return {"img_size": size} if timm.get_pretrained_cfg_value(name, "fixed_input_size") else {}

"""A pretrained encoder that stays fixed, behind a small adapter that is trained and shared."""

from inspect import getsource
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedtap.data.features import FeatureCache, recurs
from fedtap.models.decoder import resize
from fedtap.models.encoder import Encoder
from fedtap.models.settings import ModelSettings
from fedtap.provenance import code_fingerprint, digest
from fedtap.provenance.files import weights_digest

FINEST_STRIDE = 4
"""Finer maps of the backbone are not kept. A stem on the pixels gives them instead."""
STEM = {2: 8, 4: 16}
"""Its channels, by stride."""


class FrozenBackbone(nn.Module):
    """The networks of a process share one. An image's maps depend on that image alone.

    They are normalised over their channels and rounded to float16, whether they are cached or not.
    """

    def __init__(
        self, body: Encoder, settings: ModelSettings, size: tuple[int, int], dense: bool
    ) -> None:
        super().__init__()
        self.body = body.requires_grad_(False).eval()
        self._settings, self._size, self._dense = settings, size, dense
        self._stride = max(1, round(body.strides[-1] / settings.zoom))
        last = {s * self._stride // body.strides[-1]: i for i, s in enumerate(body.strides)}
        kept = [s for s in last if s == self._stride or (dense and s >= FINEST_STRIDE)]
        self._levels = [last[stride] for stride in kept]
        self.strides, self.channels = kept, [body.channels[level] for level in self._levels]
        self._caches: dict[object, FeatureCache] = {}

    def forward(self, images: Tensor) -> list[Tensor]:
        if next(self.parameters()).device != images.device:  # a server may share it with clients
            self.to(images.device)
        if recurs(images):
            maps = self._cache(images.device).get(images)
        elif images.is_cpu and not images.requires_grad:  # a batch would change the rounding
            maps = [*map(torch.cat, zip(*map(self._compute, images.split(1)), strict=True))]
        else:
            maps = self._compute(images)
        return [map_.permute(0, 3, 1, 2).float() for map_ in maps]

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def _compute(self, images: Tensor) -> list[Tensor]:
        """B×H×W×C each."""
        all_maps = self.body(resize(images.contiguous(), [*map(self._enlarged, images.shape[2:])]))
        maps = (all_maps[level].float() for level in self._levels)
        maps = (m if self._dense else m.mean((2, 3), keepdim=True) for m in maps)
        return [F.layer_norm(m.permute(0, 2, 3, 1), m.shape[1:2]).half() for m in maps]

    def _enlarged(self, side: int) -> int:
        """A whole number of cells, where the maps' places count or a ViT may need it."""
        settings = self._settings
        if not self._dense and (settings.name or settings.is_built_in):
            return max(1, round(side * settings.zoom))
        return max(1, round(side / self._stride)) * self.body.strides[-1]

    def _cache(self, device: torch.device) -> FeatureCache:
        """Its name covers the maps of a test image, which show any difference in the kernels."""
        mode = device.type, torch.is_autocast_enabled(device.type), torch.get_num_threads()
        if mode not in self._caches:
            settings, rng = self._settings, torch.Generator().manual_seed(0)
            maps = self._compute(torch.randn(1, 3, *self._size, generator=rng).to(device))
            parts = [(settings.name, settings.module)] if settings.name else []
            name = digest(
                code_fingerprint(__name__, parts) if parts else getsource(FrozenBackbone),
                weights_digest([self.body]),
                [settings.options, settings.zoom, self._dense],
                [map_.cpu().numpy().tobytes().hex() for map_ in maps],
            )
            self._caches[mode] = FeatureCache(name, self._compute)
        return self._caches[mode]


class FrozenEncoder(Encoder):
    borrowed = ("backbone.",)

    def __init__(
        self, body: Encoder, settings: ModelSettings, size: tuple[int, int], dense: bool
    ) -> None:
        super().__init__()
        backbone = FrozenBackbone(body, settings, size, dense)
        widths = [min(channels, settings.adapter_width) for channels in backbone.channels]
        self.adapters = nn.ModuleList(map(_adapter, backbone.channels, widths))
        stem = {s: width for s, width in STEM.items() if dense and s < backbone.strides[0]}
        self.stem = nn.ModuleList(map(_halving, [3, *stem.values()], stem.values()))
        self.channels, self.strides = [*stem.values(), *widths], [*stem, *backbone.strides]
        self.backbone = backbone

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = [images]
        for layer in self.stem:
            fine.append(layer(fine[-1]))
        pairs = zip(self.adapters, self.backbone(images), strict=True)
        return [*fine[1:], *(adapter(map_) for adapter, map_ in pairs)]


def _adapter(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, width, 1), nn.GELU(), nn.Conv2d(width, width, 1))


def _halving(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 4, stride=2, padding=1), nn.GELU())

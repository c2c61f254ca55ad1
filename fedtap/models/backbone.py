"""A frozen vision transformer that takes prompts among its tokens and prefixes in its attention."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fedtap.errors import InputError
from fedtap.models.settings import EncoderSettings
from fedtap.models.timm_encoder import create, creating, renormalisation

FAMILIES = ["vision_transformer"]


def is_vit(name: str) -> bool:
    return timm.is_model(name) and timm.models.is_model_in_modules(name, FAMILIES)


class Backbone(nn.Module):
    """All the clients of an actor share one."""

    body: Any
    gain: Tensor
    offset: Tensor

    def __init__(self, settings: EncoderSettings, size: tuple[int, int]) -> None:
        super().__init__()
        with creating(name := settings.encoder):
            self.body = create(settings, num_classes=0, img_size=size)
        blocks = {type(block) for block in self.body.blocks}
        if self.body.cls_token is None or blocks != {timm.models.vision_transformer.Block}:
            raise InputError(
                f"model.encoder={name}: a frozen backbone needs a class token and plain blocks. "
                "Choose one such as vit_base_patch16_224.augreg_in21k."
            )
        patch = self.body.patch_embed.patch_size
        if size[0] % patch[0] or size[1] % patch[1]:
            raise InputError(f"data.size={list(size)}: {name} needs multiples of {patch[0]}")
        self.width, self.depth = self.body.embed_dim, len(self.body.blocks)
        for key, value in renormalisation(self.body).items():
            self.register_buffer(key, value)
        self.requires_grad_(False).to(memory_format=torch.channels_last).eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(
        self,
        images: Tensor,
        prompts: Tensor | None = None,
        prefixes: Mapping[int, Tensor] | None = None,
    ) -> Tensor:
        """The output tokens, B×N×D: the class token, those of the prompts, and then the others.

        `prompts` is B×L×D. `prefixes` has B×2×L×D keys and values, by the number of their block.
        """
        body, prefixes = self.body, prefixes or {}
        x = body._pos_embed(body.patch_embed(images * self.gain + self.offset))
        if prompts is not None:
            x = torch.cat([x[:, :1], prompts, x[:, 1:]], dim=1)
        x = body.norm_pre(x)
        # On a CPU, the fused attention has a slow backward pass in bfloat16.
        is_slow = x.is_cpu and torch.is_autocast_enabled("cpu") and torch.is_grad_enabled()
        with sdpa_kernel(SDPBackend.MATH) if is_slow else nullcontext():
            for number, block in enumerate(body.blocks):
                x = _prefixed(block, x, prefixes[number]) if number in prefixes else block(x)
        return body.norm(x).float()

    def query(self, images: Tensor) -> Tensor:
        """The unprompted class token, B×D."""
        return self(images)[:, 0].clone()


def _prefixed(block: Any, x: Tensor, prefix: Tensor) -> Tensor:
    attention = block.attn

    def heads(tokens: Tensor) -> Tensor:
        return tokens.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)

    q, k, v = map(heads, attention.qkv(block.norm1(x)).chunk(3, dim=-1))
    more_k, more_v = map(heads, prefix.to(v.dtype).unbind(1))
    k, v = torch.cat([more_k, attention.k_norm(k)], dim=2), torch.cat([more_v, v], dim=2)
    attended = F.scaled_dot_product_attention(attention.q_norm(q), k, v).transpose(1, 2).flatten(2)
    x = x + block.ls1(attention.proj(attention.norm(attended)))
    return x + block.ls2(block.mlp(block.norm2(x)))

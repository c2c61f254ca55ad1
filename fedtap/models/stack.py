"""Several LeNet classifiers as one network, whose convolutions have a group for each."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedtap.models.classifier import Classifier
from fedtap.models.encoder import LeNet


def stacked_logits(network: Classifier, weights: Tensor, images: Tensor) -> Tensor:
    """S×D flat weights of such a network, and S×B×3×H×W images → S×B×classes."""
    assert isinstance(network.encoder, LeNet)
    count = len(weights)
    pieces = iter(weights.split([parameter.numel() for parameter in network.parameters()], dim=1))
    x = images[:, :, network.encoder.read].transpose(0, 1).flatten(1, 2)
    x = x.contiguous(memory_format=torch.channels_last)
    for layer in (*network.encoder.layers, network.decoder):
        if isinstance(layer, nn.Conv2d):  # in the flat weights, a kernel's channels come last
            kernels = next(pieces).reshape(-1, *layer.kernel_size, layer.in_channels)
            x = F.conv2d(x, kernels.permute(0, 3, 1, 2), next(pieces).flatten(), groups=count)
        elif isinstance(layer, nn.Flatten):
            x = x.reshape(len(x), count, -1).transpose(0, 1)
        elif isinstance(layer, nn.Linear):
            matrices = next(pieces).unflatten(1, layer.weight.shape)
            x = torch.baddbmm(next(pieces)[:, None], x, matrices.mT)
        else:
            x = layer(x)
    return x

"""Sparse and quantised tensors in messages."""

import torch
from torch import Tensor


def is_plain(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.dtype == torch.float32


def is_packed(tensor: Tensor) -> bool:
    """Sparse or quantised, and so not fit for a checkpoint."""
    return tensor.layout != torch.strided or tensor.is_quantized


def expanded(tensor: Tensor) -> Tensor:
    """As dense float32. A plain tensor is not copied."""
    return tensor.dequantize() if tensor.is_quantized else tensor.to_dense().float()


def nbytes(tensor: Tensor) -> int:
    """What it takes to send: the values, with their indices or their scales and zero points."""
    if tensor.layout == torch.sparse_coo:
        tensor = tensor.coalesce()
        return tensor.indices().nbytes + tensor.values().nbytes
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return tensor.crow_indices().nbytes + tensor.col_indices().nbytes + tensor.values().nbytes
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return tensor.ccol_indices().nbytes + tensor.row_indices().nbytes + tensor.values().nbytes
    if tensor.is_quantized:
        is_whole = tensor.qscheme() == torch.per_tensor_affine
        scales = 1 if is_whole else len(tensor.q_per_channel_scales())
        return tensor.int_repr().nbytes + 8 * scales
    return tensor.nbytes

"""Checks the tensors of an operation, and gives Gloo contiguous memory for them."""

from collections.abc import Sequence

import torch
from torch import Tensor


def require(condition: bool, cause: str) -> None:
    """Raises what PyTorch's own backends raise for a bad argument."""
    if not condition:
        raise RuntimeError(f"metaroce: {cause}")


def check(tensors: Sequence[Tensor], layout: torch.layout = torch.strided) -> None:
    """They must be on the CPU, and of one dtype."""
    require(len(tensors) > 0, "the list of tensors is empty")
    dtype = tensors[0].dtype
    for tensor in tensors:
        if not tensor.is_cpu:
            raise RuntimeError(
                f"metaroce: takes only CPU tensors, and one is on {tensor.device}; "
                "move it with .cpu(), or use a group of another backend for it"
            )
        if tensor.layout != layout:
            raise RuntimeError(f"metaroce: this operation does not take {tensor.layout} tensors")
        if tensor.is_quantized:
            raise RuntimeError("metaroce: does not take quantized tensors")
        if tensor.dtype != dtype:
            raise RuntimeError(f"metaroce: the tensors mix {dtype} and {tensor.dtype}")


def check_elements(tensors: Sequence[Tensor], count: int) -> None:
    for tensor in tensors:
        if tensor.numel() != count:
            raise RuntimeError(
                f"metaroce: a tensor has {tensor.numel()} elements where {count} are needed"
            )


def check_length(values: Sequence[object], length: int, what: str) -> None:
    if len(values) != length:
        raise RuntimeError(f"metaroce: expected {length} {what}, and got {len(values)}")


def is_plain(tensor: Tensor) -> bool:
    """Whether its memory holds just its values, in order. A wrapper subclass has no memory."""
    return bool(
        tensor.is_contiguous() and tensor.data_ptr() and not (tensor.is_conj() or tensor.is_neg())
    )


def empty(like: Tensor, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=like.dtype, device="cpu")


def copy(target: Tensor, source: Tensor) -> None:
    """Writes as Gloo does, unseen by autograd, whatever the modes of the thread."""
    with torch.inference_mode(target.is_inference()), torch.no_grad():
        target.data.copy_(source.reshape(target.shape))


def divide(tensor: Tensor, divisor: int) -> None:
    with torch.inference_mode(tensor.is_inference()):
        tensor.data.div_(divisor)


def readable(tensor: Tensor) -> Tensor:
    """Returns the tensor if Gloo can use its memory, or else a copy."""
    return tensor if is_plain(tensor) else flatten([tensor])


def writable(tensor: Tensor) -> Tensor:
    """As readable(), for an output whose values do not matter."""
    return tensor if is_plain(tensor) else empty(tensor, tensor.numel())


def write_back(tensor: Tensor, memory: Tensor) -> None:
    """Takes what readable() or writable() returned."""
    if memory is not tensor:
        copy(tensor, memory)


def _parts(flat: Tensor, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    return list(flat.split([tensor.numel() for tensor in tensors]))


def flatten(tensors: Sequence[Tensor]) -> Tensor:
    """Always copies."""
    flat = empty(tensors[0], sum(tensor.numel() for tensor in tensors))
    flatten_into(flat, tensors)
    return flat


def flatten_into(flat: Tensor, tensors: Sequence[Tensor]) -> None:
    for part, tensor in zip(_parts(flat, tensors), tensors):
        copy(part.view(tensor.shape), tensor)


def unflatten(tensors: Sequence[Tensor], flat: Tensor) -> None:
    for tensor, part in zip(tensors, _parts(flat, tensors)):
        copy(tensor, part)

"""PyTorch's collectives in terms of Gloo's, on arguments that have been checked.

Reductions are grouped as the backend "gloo" groups them, since that decides the order of the
additions, and so the last bits of the result.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._native import Call, find_reduction
from ._tensors import (
    copy,
    divide,
    empty,
    flatten,
    flatten_into,
    is_plain,
    readable,
    require,
    unflatten,
    writable,
    write_back,
)

_COMPONENTS = {
    torch.complex32: torch.float16,
    torch.complex64: torch.float32,
    torch.complex128: torch.float64,
}


class Reduction:
    """A ReduceOp for one dtype."""

    def __init__(self, op: Any, dtype: torch.dtype) -> None:
        self.name: str = "SUM" if op is None else getattr(op, "op", op).name
        self._averages = self.name == "AVG" and (dtype.is_floating_point or dtype.is_complex)
        native = "SUM" if self._averages else self.name
        self.handle = find_reduction(
            _COMPONENTS.get(dtype, dtype) if native == "SUM" else dtype, native
        )
        if not self.handle:
            raise RuntimeError(f"metaroce: cannot use ReduceOp.{self.name} with {dtype}")

    def finish(self, result: Tensor, terms: int) -> None:
        if self._averages:
            divide(result, terms)


def all_reduce(call: Call, tensors: Sequence[Tensor], reduction: Reduction) -> None:
    memories = [readable(tensor) for tensor in tensors]
    call.allreduce(memories, reduction.handle)
    for tensor, memory in zip(tensors, memories):
        reduction.finish(memory, call.context.size * len(tensors))
        write_back(tensor, memory)


def all_reduce_coalesced(call: Call, tensors: Sequence[Tensor], reduction: Reduction) -> None:
    flat = flatten(tensors)
    all_reduce(call, [flat], reduction)
    unflatten(tensors, flat)


def all_reduce_sparse(call: Call, tensors: Sequence[Tensor]) -> None:
    """Each rank gathers the entries of all, and adds them in the order of the ranks."""
    with torch.inference_mode(tensors[0].is_inference()), torch.no_grad():
        own = sum(tensors[1:], tensors[0]).coalesce()
        form = [own.sparse_dim(), *own.shape]
        # A tuple of integers has the same hash in every process.
        header = torch.tensor([own._nnz(), hash(tuple(form))], device="cpu")
        headers = [
            each.tolist() for each in _gather_shapes(call, header, [[2]] * call.context.size)
        ]
        require(
            all(other == header[1] for _, other in headers),
            "the ranks' sparse tensors differ in shape",
        )
        dense_shape = own.shape[own.sparse_dim() :]
        indices = _gather_shapes(call, own.indices(), [[own.sparse_dim(), n] for n, _ in headers])
        values = _gather_shapes(call, own.values(), [[n, *dense_shape] for n, _ in headers])
        terms = [
            torch.sparse_coo_tensor(*entries, own.shape, device="cpu")
            for entries in zip(indices, values)
        ]
        total = sum(terms[1:], terms[0]).coalesce()
        for tensor in tensors:
            tensor.copy_(total)


def _gather_shapes(call: Call, tensor: Tensor, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    counts = [math.prod(shape) for shape in shapes]
    flat = empty(tensor, sum(counts))
    _all_gather_flat(call, flat, [tensor], counts)
    return [part.view(shape) for part, shape in zip(flat.split(counts), shapes)]


def reduce(call: Call, tensor: Tensor, reduction: Reduction, root: int) -> None:
    memory = readable(tensor)
    call.reduce(memory, reduction.handle, root)
    if call.context.rank == root:
        reduction.finish(memory, call.context.size)
        write_back(tensor, memory)


def reduce_scatter(
    call: Call, output: Tensor, tensors: Sequence[Tensor], reduction: Reduction
) -> None:
    # The output may be one of the inputs, so it is written last.
    for rank, tensor in enumerate(tensors):
        flat = flatten([tensor])
        call.allreduce([flat], reduction.handle)
        if rank == call.context.rank:
            own = flat
    reduction.finish(own, call.context.size)
    copy(output, own)


def reduce_scatter_single(
    call: Call, outputs: Sequence[Tensor], tensors: Sequence[Tensor], reductions: list[Reduction]
) -> None:
    for output, tensor, reduction in zip(outputs, tensors, reductions):
        flat = flatten([tensor])
        call.allreduce([flat], reduction.handle)
        own = flat.narrow(0, call.context.rank * output.numel(), output.numel())
        reduction.finish(own, call.context.size)
        copy(output, own)


def broadcast(call: Call, tensors: Sequence[Tensor], root: int, index: int) -> None:
    sends = call.context.rank == root
    memory = (readable if sends else writable)(tensors[index])
    call.broadcast(memory, root)
    for i, tensor in enumerate(tensors):
        if not (sends and i == index):
            write_back(tensor, memory)


def _all_gather_flat(
    call: Call, memory: Tensor, tensors: Sequence[Tensor], counts: Sequence[int]
) -> None:
    rank = call.context.rank
    own = memory.data.view(-1).narrow(0, sum(counts[:rank]), counts[rank])
    # FSDP's input is already in its place.
    if not (len(tensors) == 1 and is_plain(tensors[0]) and tensors[0].data_ptr() == own.data_ptr()):
        flatten_into(own, tensors)
    call.allgather(memory, counts)


def all_gather(call: Call, output_lists: Sequence[list[Tensor]], tensors: Sequence[Tensor]) -> None:
    """Each list gets all the tensors of rank 0, then those of rank 1, and so on."""
    sizes = [output.numel() for output in output_lists[0]]
    counts = [sum(sizes[i : i + len(tensors)]) for i in range(0, len(sizes), len(tensors))]
    flat = empty(tensors[0], sum(counts))
    _all_gather_flat(call, flat, tensors, counts)
    for outputs in output_lists:
        unflatten(outputs, flat)


def all_gather_single(call: Call, outputs: Sequence[Tensor], tensors: Sequence[Tensor]) -> None:
    for output, tensor in zip(outputs, tensors):
        memory = writable(output)
        _all_gather_flat(call, memory, [tensor], [tensor.numel()] * call.context.size)
        write_back(output, memory)


def gather(call: Call, outputs: Sequence[Tensor], tensor: Tensor, root: int) -> None:
    """The root's outputs are one tensor for each rank, or one for all. Other ranks have none."""
    total = sum(output.numel() for output in outputs)
    memory = writable(outputs[0]) if len(outputs) == 1 else empty(tensor, total)
    call.gather(memory, readable(tensor), root)
    if len(outputs) == 1:
        write_back(outputs[0], memory)
    elif outputs:
        unflatten(outputs, memory)


def scatter(call: Call, output: Tensor, tensors: Sequence[Tensor], root: int) -> None:
    memory = writable(output)
    call.scatter(memory, [readable(tensor) for tensor in tensors], root)
    write_back(output, memory)


def all_to_all_single(
    call: Call, output: Tensor, output_counts: Sequence[int], tensor: Tensor, counts: Sequence[int]
) -> None:
    memory = writable(output)
    call.alltoall(memory, output_counts, readable(tensor), counts)
    write_back(output, memory)


def all_to_all(call: Call, outputs: Sequence[Tensor], tensors: Sequence[Tensor]) -> None:
    output_counts = [output.numel() for output in outputs]
    flat = empty(outputs[0], sum(output_counts))
    call.alltoall(flat, output_counts, flatten(tensors), [tensor.numel() for tensor in tensors])
    unflatten(outputs, flat)

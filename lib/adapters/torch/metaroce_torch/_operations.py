"""The methods that PyTorch calls on a backend. Each checks its arguments, and starts the work.

Most take lists of tensors and an options object, as torch.distributed passes them, or else a tensor
and the root or the ReduceOp, as a program may pass them to a group.
"""

import math
from collections.abc import Sequence
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import _collectives as collectives
from ._collectives import Reduction
from ._member import Member
from ._monitored_barrier import monitored_barrier
from ._tensors import check, check_elements, check_length, require
from ._work import Work

NAME = "metaroce"


def _listed(tensors: Any) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _only(tensors: Any) -> Tensor:
    tensors = _listed(tensors)
    check_length(tensors, 1, "tensor")
    return tensors[0]


def _nested(lists: Any) -> list[list[Tensor]]:
    if lists and isinstance(lists[0], Tensor):
        return [list(lists)]
    return [list(tensors) for tensors in lists]


def _only_list(lists: Any) -> list[Tensor]:
    """An empty list counts as a list of no tensors."""
    lists = _nested(lists) or [[]]
    check_length(lists, 1, "list of tensors")
    return list(lists[0])


def _options(opts: Any, op: Any = None, root: int = 0, timeout: timedelta | None = None) -> Any:
    if hasattr(opts, "timeout"):
        return opts
    if isinstance(opts, int):
        root = opts
    elif opts is not None:
        op = opts
    return SimpleNamespace(reduceOp=op, rootRank=root, rootTensor=0, timeout=timeout)


def _split_counts(tensor: Tensor, rows: Sequence[int] | None, ranks: int) -> list[int]:
    """Returns the elements for each rank, from its rows. Without those the split is even."""
    require(tensor.dim() > 0, "cannot split a tensor of no dimensions")
    total = tensor.shape[0]
    if not rows:
        require(total % ranks == 0, f"{total} rows do not divide equally among {ranks} ranks")
        rows = [total // ranks] * ranks
    check_length(rows, ranks, "split sizes")
    require(min(rows) >= 0 and sum(rows) == total, f"cannot split {total} rows into {list(rows)}")
    return [count * math.prod(tensor.shape[1:]) for count in rows]


class Operations:
    _member: Member

    def getBackendName(self) -> str:
        return NAME

    def allreduce(self, tensors: Any, opts: Any = None, **named: Any) -> Work:
        tensors, opts = _listed(tensors), _options(opts, **named)
        sparse = bool(tensors) and tensors[0].is_sparse
        check(tensors, torch.sparse_coo if sparse else torch.strided)
        check_elements(tensors, tensors[0].numel())
        reduction = Reduction(opts.reduceOp, tensors[0].dtype)
        if sparse:
            require(reduction.name == "SUM", "sparse tensors take only ReduceOp.SUM")
            return self._member.start(opts, tensors, collectives.all_reduce_sparse, tensors)
        return self._member.start(opts, tensors, collectives.all_reduce, tensors, reduction)

    def allreduce_coalesced(self, tensors: Any, opts: Any = None) -> Work:
        tensors, opts = _listed(tensors), _options(opts)
        check(tensors)
        reduction = Reduction(opts.reduceOp, tensors[0].dtype)
        run = collectives.all_reduce_coalesced
        return self._member.start(opts, tensors, run, tensors, reduction)

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None, **named: Any) -> Work:
        tensor, opts = _only(tensors), _options(opts, op, **named)
        check([tensor])
        self._member.check_rank(opts.rootRank, "root")
        reduction = Reduction(opts.reduceOp, tensor.dtype)
        run = collectives.reduce
        return self._member.start(opts, [tensor], run, tensor, reduction, opts.rootRank)

    def reduce_scatter(self, outputs: Any, inputs: Any, opts: Any = None, **named: Any) -> Work:
        output, tensors, opts = _only(outputs), _only_list(inputs), _options(opts, **named)
        check([output, *tensors])
        check_length(tensors, self._member.size, "inputs")
        check_elements([output], tensors[self._member.rank].numel())
        reduction = Reduction(opts.reduceOp, output.dtype)
        run = collectives.reduce_scatter
        return self._member.start(opts, [output], run, output, tensors, reduction)

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        outputs, inputs, opts = list(outputs), list(inputs), _options(opts)
        self._check_wholes(inputs, outputs)
        reductions = [Reduction(opts.reduceOp, output.dtype) for output in outputs]
        run = collectives.reduce_scatter_single
        return self._member.start(opts, outputs, run, outputs, inputs, reductions)

    def broadcast(self, tensors: Any, opts: Any = None, **named: Any) -> Work:
        tensors, opts = _listed(tensors), _options(opts, **named)
        check(tensors)
        check_elements(tensors, tensors[0].numel())
        root, index = opts.rootRank, opts.rootTensor
        self._member.check_rank(root, "root")
        require(0 <= index < len(tensors), f"there is no tensor {index} to broadcast")
        return self._member.start(opts, tensors, collectives.broadcast, tensors, root, index)

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None, **named: Any) -> Work:
        lists, tensors = _nested(outputs), _listed(inputs)
        check_length(lists, len(tensors), "lists of outputs")
        return self._all_gather(lists, tensors, _options(opts, **named))

    def allgather_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        lists, tensors = _nested(outputs), _listed(inputs)
        check_length(lists, self._member.size, "lists of outputs")
        for each in lists:
            check_length(each, len(tensors), "outputs for each rank")
        return self._all_gather([[output for each in lists for output in each]], tensors, opts)

    def _all_gather(self, lists: list[list[Tensor]], tensors: list[Tensor], opts: Any) -> Work:
        results = [output for outputs in lists for output in outputs]
        check(tensors + results)
        for outputs in lists:
            check_length(outputs, self._member.size * len(tensors), "outputs")
            for output, first in zip(outputs, lists[0]):
                check_elements([output], first.numel())
        for output, tensor in zip(lists[0][self._member.rank * len(tensors) :], tensors):
            check_elements([output], tensor.numel())
        return self._member.start(opts, results, collectives.all_gather, lists, tensors)

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        outputs, inputs = list(outputs), list(inputs)
        self._check_wholes(outputs, inputs)
        return self._member.start(opts, outputs, collectives.all_gather_single, outputs, inputs)

    def _check_wholes(self, wholes: list[Tensor], parts: list[Tensor]) -> None:
        check_length(wholes, len(parts), "tensors")
        for whole, part in zip(wholes, parts):
            check([whole, part])
            check_elements([whole], part.numel() * self._member.size)

    def gather(self, outputs: Any, inputs: Any, opts: Any = None, **named: Any) -> Work:
        outputs, tensor, opts = _only_list(outputs), _only(inputs), _options(opts, **named)
        self._check_roots_list(outputs, tensor, opts.rootRank)
        return self._member.start(opts, outputs, collectives.gather, outputs, tensor, opts.rootRank)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        opts = _options(opts)
        check([input])
        self._member.check_rank(opts.rootRank, "root")
        outputs = [output] if self._member.rank == opts.rootRank else []
        if outputs:
            self._check_wholes(outputs, [input])
        return self._member.start(opts, outputs, collectives.gather, outputs, input, opts.rootRank)

    def scatter(self, outputs: Any, inputs: Any, opts: Any = None, **named: Any) -> Work:
        output, tensors, opts = _only(outputs), _only_list(inputs), _options(opts, **named)
        self._check_roots_list(tensors, output, opts.rootRank)
        run = collectives.scatter
        return self._member.start(opts, [output], run, output, tensors, opts.rootRank)

    def _check_roots_list(self, tensors: list[Tensor], own: Tensor, root: int) -> None:
        check([own, *tensors])
        self._member.check_rank(root, "root")
        length = self._member.size if self._member.rank == root else 0
        check_length(tensors, length, "tensors in this rank's list")
        check_elements(tensors, own.numel())

    def alltoall(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        outputs, inputs = list(outputs), list(inputs)
        check(outputs + inputs)
        check_length(outputs, self._member.size, "outputs")
        check_length(inputs, self._member.size, "inputs")
        check_elements([outputs[self._member.rank]], inputs[self._member.rank].numel())
        return self._member.start(opts, outputs, collectives.all_to_all, outputs, inputs)

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_split_sizes: Sequence[int] | None,
        input_split_sizes: Sequence[int] | None,
        opts: Any = None,
        **named: Any,
    ) -> Work:
        check([output, input])
        rank, ranks = self._member.rank, self._member.size
        taken = _split_counts(output, output_split_sizes, ranks)
        given = _split_counts(input, input_split_sizes, ranks)
        require(
            taken[rank] == given[rank],
            f"this rank gives itself {given[rank]} elements, and takes {taken[rank]}",
        )
        run = collectives.all_to_all_single
        return self._member.start(
            _options(opts, **named), [output], run, output, taken, input, given
        )

    def barrier(self, opts: Any = None, **named: Any) -> Work:
        if isinstance(opts, timedelta):
            return self.barrier(timeout=opts)
        return self._member.barrier(_options(opts, **named))

    def monitored_barrier(self, timeout: Any = None, wait_all_ranks: bool = False) -> None:
        # C++ passes its options in place of the timeout.
        opts = timeout if hasattr(timeout, "timeout") else _options(None, timeout=timeout)
        monitored_barrier(self._member, self._member.timeout_of(opts), wait_all_ranks)

    def send(self, tensors: Any, dstRank: int, tag: int) -> Work:
        return self._member.send(_only(tensors), dstRank, tag)

    def recv(self, tensors: Any, srcRank: int, tag: int) -> Work:
        return self._member.receive(_only(tensors), srcRank, tag)

    def recv_anysource(self, tensors: Any, tag: int) -> Work:
        return self._member.receive(_only(tensors), None, tag)

    def set_timeout(self, timeout: timedelta) -> None:
        self._member.timeout = timeout

    def shutdown(self) -> None:
        self._member.close()

    def _get_sequence_number_for_group(self) -> int:
        return self._member.latest_tag

    # The same operations, as other releases of PyTorch or its C++ code name them.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    allreduce_sparse = allreduce
    alltoall_base = all_to_all_single
    gather_into_tensor = gather_single
    recvAnysource = recv_anysource
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

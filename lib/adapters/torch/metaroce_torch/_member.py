"""This process's part in one group: its connections, and the order of its operations."""

import functools
import itertools
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from torch import Tensor

from ._native import Call, Context, Transfer
from ._tensors import check, readable, require
from ._work import TransferWork, Work
from ._workers import Workers


class Member:
    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self.rank = rank
        self.size = size
        self.timeout = timeout
        self.latest_tag = 0
        self._context: Context | None = Context(store, rank, size, timeout)
        self._tags = itertools.count(1)
        self._unfinished: set[Work] = set()
        self._workers = Workers()
        weakref.finalize(self, self._workers.stop).atexit = False

    @property
    def context(self) -> Context:
        if self._context is None:
            raise RuntimeError("metaroce: this group has been destroyed")
        return self._context

    def close(self) -> None:
        self._workers.join()
        self._context = None

    def check_rank(self, rank: int, what: str) -> None:
        if not 0 <= rank < self.size:
            raise RuntimeError(f"metaroce: the {what} is rank {rank}, in a group of {self.size}")

    def timeout_of(self, options: Any) -> timedelta:
        timeout: timedelta | None = getattr(options, "timeout", None)
        # PyTorch's options hold -1 ms unless the program has set one.
        return self.timeout if timeout is None or timeout.days < 0 else timeout

    def start(
        self, options: Any, results: list[Tensor], collective: Callable[..., None], *arguments: Any
    ) -> Work:
        """Has `collective` called with a Call and the arguments. `options` may have a timeout."""
        context = self.context
        tag = self.latest_tag = next(self._tags)
        call = Call(context, tag, self.timeout_of(options))
        work = Work(functools.partial(collective, call, *arguments), results, self._unfinished)
        self._workers.submit(work)
        return work

    def barrier(self, options: Any) -> Work:
        """It also waits for the collectives that were started before it."""
        earlier = list(self._unfinished)

        def collective(call: Call) -> None:
            for work in earlier:
                work.wait()
            call.barrier()

        return self.start(options, [], collective)

    def send(self, tensor: Tensor, peer: int, tag: int) -> Work:
        self._check_transfer(tensor, peer, tag)
        transfer = Transfer(self.context, True, readable(tensor), peer, tag)
        return TransferWork(transfer, tensor, tensor, self.timeout)

    def receive(self, tensor: Tensor, peer: int | None, tag: int) -> Work:
        self._check_transfer(tensor, peer, tag)
        # A shorter send leaves the rest of the tensor as it was.
        memory = readable(tensor)
        source = Transfer.ANY_RANK if peer is None else peer
        transfer = Transfer(self.context, False, memory, source, tag)
        return TransferWork(transfer, tensor, memory, self.timeout)

    def _check_transfer(self, tensor: Tensor, peer: int | None, tag: int) -> None:
        check([tensor])
        require(0 <= tag < 1 << 31, f"a tag must be from 0 to 2**31 - 1, and is {tag}")
        if peer is not None:
            self.check_rank(peer, "peer")
            require(peer != self.rank, "a rank cannot send to itself, or receive from itself")

"""An operation in progress, as PyTorch's Python and C++ code wait for it."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch._C import _distributed_c10d as c10d

from ._native import Transfer
from ._tensors import require, write_back

_NO_TIMEOUT = timedelta(0)
_RELEASE = tuple(int(number) for number in torch.__version__.split(".")[:2])


class Work(c10d.Work):  # type: ignore[misc]
    """Runs its action once, on the first thread that calls run() or waits without a timeout."""

    def __init__(
        self, action: Callable[[], object], results: list[Tensor], unfinished: set["Work"] | None
    ) -> None:
        """It is in `unfinished`, if there is one, until it has run."""
        super().__init__()
        self._unfinished = unfinished
        # Appending to a list and popping from it are atomic, so these two need no lock.
        self._unstarted = [action]
        self._triggers: list[Any] = []
        self._results = results
        self._error: BaseException | None = None
        # As with "gloo", other threads see the end only after the future's callbacks have run.
        self._has_result = False
        self._finished = False
        self._runner: int | None = None
        self._until_finished = threading.Lock()
        self._until_finished.acquire()
        if unfinished is not None:
            unfinished.add(self)
        if _held_for_cpp:
            _release_unused()

    def run(self) -> None:
        try:
            action = self._unstarted.pop()
        except IndexError:
            return
        self._runner = threading.get_ident()
        try:
            action()
        except BaseException as error:
            self._error = error
            if not isinstance(error, Exception):
                raise
        finally:
            self._has_result = True
            try:
                self._complete_futures()
            finally:
                self._finished = True
                self._until_finished.release()
                if self._unfinished is not None:
                    self._unfinished.discard(self)

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        if not timeout:
            self.run()
        return self._await(timeout)

    def _await(self, timeout: timedelta) -> bool:
        if not self._has_ended():
            seconds = min(max(timeout.total_seconds(), 0), threading.TIMEOUT_MAX) if timeout else -1
            if not self._until_finished.acquire(timeout=seconds):
                raise RuntimeError(f"metaroce: the operation timed out after {seconds:g} s")
            self._until_finished.release()
        if self._error is not None:
            raise self._error
        return True

    def _has_ended(self) -> bool:
        return self._finished or (self._has_result and self._runner == threading.get_ident())

    def is_completed(self) -> bool:
        if not self._has_ended():
            # A caller that polls would otherwise keep the GIL from the threads that do the work.
            time.sleep(0)
        return self._has_ended()

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> BaseException | None:
        return self._error

    def result(self) -> list[Tensor]:
        require(self._has_result, "the operation has not finished; call wait() before result()")
        if self._error is not None:
            raise self._error
        return self._results

    def get_future(self) -> Any:
        # C++ would take what set_exception() stores for a value. It does see a callback's error.
        trigger = torch.futures.Future()
        future = trigger.then(lambda _: self.result())
        self._triggers.append(trigger)
        if self._has_result:
            self._complete_futures()
        return future

    def _complete_futures(self) -> None:
        while self._triggers:
            with contextlib.suppress(IndexError):
                self._triggers.pop().set_result(None)

    if _RELEASE < (2, 8):

        def __del__(self) -> None:
            if _is_used_by_cpp(self):
                _held_for_cpp.add(self)


# In these releases C++ code, such as DDP's, holds only the C++ half of a Work. Once the Python half
# is gone, its wait() never returns. It may wait late and more than once, so only the count of its
# references tells when the Python half can go.
_held_for_cpp: set[Work] = set()


def _is_used_by_cpp(work: Work) -> bool:
    # A pybind11 object points to its C++ half just after the Python header. That half starts with
    # its virtual table and the count, which includes the reference of the Python half.
    half = ctypes.c_size_t.from_address(id(work) + object.__basicsize__).value
    return ctypes.c_uint32.from_address(half + ctypes.sizeof(ctypes.c_void_p)).value > 1


def _release_unused() -> None:
    _held_for_cpp.difference_update([w for w in tuple(_held_for_cpp) if not _is_used_by_cpp(w)])


class _Ending:
    """Waits for a transfer. It is apart from the Work, so that dropping that frees it at once."""

    def __init__(self, transfer: Transfer, tensor: Tensor, memory: Tensor, timeout: timedelta):
        self._transfer = [transfer]
        self._tensor = tensor
        self._memory = memory
        self.timeout = timeout
        self.peer: int | None = None

    def __call__(self) -> None:
        self.peer = self._transfer.pop().wait(self.timeout)
        write_back(self._tensor, self._memory)


class TransferWork(Work):
    """A send or receive. Gloo reveals its end only to a wait, so a thread waits if none does.

    If `memory` is not `tensor`, it is copied there in the end.
    """

    def __init__(self, transfer: Transfer, tensor: Tensor, memory: Tensor, timeout: timedelta):
        self._ending = _Ending(transfer, tensor, memory, timeout)
        self._watched = False
        super().__init__(self._ending, [tensor], None)

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        if timeout:
            self._ending.timeout = timeout
        self.run()
        return self._await(timeout)

    def is_completed(self) -> bool:
        self._watch()
        return super().is_completed()

    def get_future(self) -> Any:
        self._watch()
        return super().get_future()

    def _source_rank(self) -> int | None:
        require(self._ending.peer is not None, "the source is known only after wait()")
        return self._ending.peer

    source_rank = _source_rank

    def _watch(self) -> None:
        if self._unstarted and not self._watched:
            self._watched = True
            threading.Thread(target=self.run, name="metaroce-transfer", daemon=True).start()

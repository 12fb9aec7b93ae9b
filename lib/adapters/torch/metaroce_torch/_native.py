"""The functions of module.cc, on contiguous CPU tensors. ctypes releases the GIL around each."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import os
import threading
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

_MODULE = Path(__file__).with_name("libmetaroce_torch.so")
if not _MODULE.exists():
    raise ImportError(
        "metaroce_torch was built without Gloo. Install Gloo with its headers (on Debian and "
        "Ubuntu: apt install libgloo-dev), then build or install metaroce again."
    )

# A process has one libstdc++, the first that is loaded, and PyTorch may need a newer one.
importlib.import_module("torch")
try:
    _library = ctypes.CDLL(str(_MODULE))
except OSError as error:
    raise ImportError(
        f"cannot load {_MODULE}: {error}. Install what is missing, or build metaroce here."
    ) from error

_Report = ctypes.CFUNCTYPE(None, c_char_p, c_uint64)
_SetKey = ctypes.CFUNCTYPE(c_bool, c_char_p, c_void_p, c_size_t)
_GetKey = ctypes.CFUNCTYPE(c_bool, c_char_p, POINTER(c_char_p), POINTER(c_size_t))
_NO_LIMIT = timedelta(days=36500)


def _raise_cause(cause: Any, *_: Any) -> Any:
    if cause is not None:
        raise RuntimeError(cause.decode(errors="replace"))


def _declare(name: str, *arguments: Any, returns: Any = c_char_p) -> Any:
    function = _library[f"metaroce_torch_{name}"]
    function.argtypes = arguments
    function.restype = returns
    if returns is c_char_p:
        function.errcheck = _raise_cause
    return function


_CALL = (c_void_p, ctypes.c_uint32, c_int64)
_open = _declare("open", c_void_p)
_counters = _declare("counters", c_void_p, _Report)
_connect = _declare("connect", c_void_p, c_int, c_int, c_int64, _SetKey, _GetKey, c_void_p)
_disconnect = _declare("disconnect", c_void_p, returns=None)
_reduction = _declare("reduction", c_char_p, c_char_p, returns=c_void_p)
_allreduce = _declare("allreduce", *_CALL, c_void_p, c_size_t, c_size_t, c_void_p)
_reduce = _declare("reduce", *_CALL, c_void_p, c_size_t, c_void_p, c_int)
_broadcast = _declare("broadcast", *_CALL, c_void_p, c_size_t, c_int)
_allgather = _declare("allgather", *_CALL, c_void_p, c_void_p)
_gather = _declare("gather", *_CALL, c_void_p, c_void_p, c_size_t, c_int)
_scatter = _declare("scatter", *_CALL, c_void_p, c_void_p, c_size_t, c_int)
_alltoall = _declare("alltoall", *_CALL, c_void_p, c_void_p, c_void_p, c_void_p)
_barrier = _declare("barrier", *_CALL)
_post = _declare("post", c_void_p, c_bool, c_void_p, c_size_t, c_int, c_uint64, c_void_p)
_wait = _declare("wait", c_void_p, c_bool, c_int64, c_void_p)
_forget = _declare("forget", c_void_p, returns=None)


class _Device:
    """What all groups share. It is opened by the first, and works only in that process."""

    def __init__(self) -> None:
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self.handle = c_void_p()
        self._lock = threading.Lock()

    def open(self) -> c_void_p:
        with self._lock:
            if not self.handle:
                _open(byref(self.handle))
        return self.handle


_device = _Device()


def counters() -> dict[str, int]:
    """Returns the device's counters, over all "metaroce" groups that this process has had."""
    values: dict[str, int] = {}

    def report(name: bytes, value: int) -> None:
        values[name.decode()] = value

    _counters(_device.handle, _Report(report))
    return values


@functools.cache
def find_reduction(dtype: Any, operation: str) -> int:
    """Returns 0 if the dtype has no such operation."""
    return _reduction(str(dtype).removeprefix("torch.").encode(), operation.encode()) or 0


def _milliseconds(timeout: timedelta) -> int:
    """A timeout of zero means none."""
    return max(1, int(min(timeout or _NO_LIMIT, _NO_LIMIT).total_seconds() * 1000))


def _size(tensor: Tensor) -> int:
    return int(tensor.numel() * tensor.element_size())


def _sizes(tensor: Tensor, counts: Sequence[int]) -> Any:
    element = tensor.element_size()
    return (c_int64 * len(counts))(*[count * element for count in counts])


def _pointers(tensors: Sequence[Tensor]) -> Any:
    return (c_void_p * len(tensors))(*[tensor.data_ptr() for tensor in tensors])


def _free_with(owner: object, free: Any, *arguments: Any) -> None:
    # At exit the device takes leave of its peers by itself, and until then may still be used.
    weakref.finalize(owner, free, *arguments).atexit = False


class _Rendezvous:
    """PyTorch's store, as Gloo calls it. An exception cannot pass through C, so it is kept."""

    def __init__(self, store: Any, timeout: timedelta) -> None:
        self._store = store
        self._timeout = timeout
        self._value = b""
        self.own_keys: list[str] = []
        self.error: BaseException | None = None

    def set(self, key: bytes, value: int, size: int) -> bool:
        try:
            self._store.set(key.decode(), ctypes.string_at(value, size))
        except BaseException as error:  # noqa: BLE001
            self.error = error
            return False
        self.own_keys.append(key.decode())
        return True

    def get(self, key: bytes, value: Any, size: Any) -> bool:
        try:
            self._store.wait([key.decode()], self._timeout)
            self._value = self._store.get(key.decode())
        except BaseException as error:  # noqa: BLE001
            self.error = error
            return False
        value[0], size[0] = self._value, len(self._value)
        return True


class Context:
    """The connections among the ranks of one group. They close with the last reference."""

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        self.rank = rank
        self.size = size
        self.handle = c_void_p()
        keys = _Rendezvous(store, timeout)
        callbacks = _SetKey(keys.set), _GetKey(keys.get)
        device = _device.open()
        try:
            _connect(device, rank, size, _milliseconds(timeout), *callbacks, byref(self.handle))
        except RuntimeError as error:
            if keys.error is None:
                raise
            if not isinstance(keys.error, Exception):
                raise keys.error from None
            raise RuntimeError(f"metaroce: {error}: {keys.error}") from keys.error
        _free_with(self, _disconnect, self.handle)

        # After destroy_process_group() the names of groups repeat, on what may be the same store.
        Call(self, 0, timeout).barrier()
        with contextlib.suppress(RuntimeError):  # Not every store can delete.
            for key in keys.own_keys:
                store.delete_key(key)
        Call(self, 0, timeout).barrier()


class Call:
    """One operation of a group, whose steps have its tag and its timeout. Counts are elements."""

    def __init__(self, context: Context, tag: int, timeout: timedelta) -> None:
        self.context = context
        self._call = (context.handle, tag, _milliseconds(timeout))

    def allreduce(self, tensors: Sequence[Tensor], reduction: int) -> None:
        _allreduce(*self._call, _pointers(tensors), len(tensors), _size(tensors[0]), reduction)

    def reduce(self, tensor: Tensor, reduction: int, root: int) -> None:
        _reduce(*self._call, tensor.data_ptr(), _size(tensor), reduction, root)

    def broadcast(self, tensor: Tensor, root: int) -> None:
        _broadcast(*self._call, tensor.data_ptr(), _size(tensor), root)

    def allgather(self, tensor: Tensor, counts: Sequence[int]) -> None:
        _allgather(*self._call, tensor.data_ptr(), _sizes(tensor, counts))

    def gather(self, output: Tensor, tensor: Tensor, root: int) -> None:
        _gather(*self._call, output.data_ptr(), tensor.data_ptr(), _size(tensor), root)

    def scatter(self, output: Tensor, tensors: Sequence[Tensor], root: int) -> None:
        _scatter(*self._call, output.data_ptr(), _pointers(tensors), _size(output), root)

    def alltoall(
        self, output: Tensor, output_counts: Sequence[int], tensor: Tensor, counts: Sequence[int]
    ) -> None:
        into = output.data_ptr(), _sizes(output, output_counts)
        _alltoall(*self._call, *into, tensor.data_ptr(), _sizes(tensor, counts))

    def barrier(self) -> None:
        _barrier(*self._call)


class Transfer:
    """A send or a receive, which starts at once. Dropping it withdraws it."""

    ANY_RANK = -1

    def __init__(self, context: Context, sends: bool, tensor: Tensor, peer: int, slot: int) -> None:
        self._sends = sends
        self._handle = c_void_p()
        memory = tensor.data_ptr(), _size(tensor)
        _post(context.handle, sends, *memory, peer, slot, byref(self._handle))
        # The finalizer holds the tensor, whose memory is in use until it has run.
        _free_with(self, lambda handle, _: _forget(handle), self._handle, tensor)

    def wait(self, timeout: timedelta) -> int:
        """Returns the peer. Call it only once."""
        peer = c_int()
        _wait(self._handle, self._sends, _milliseconds(timeout), byref(peer))
        return peer.value

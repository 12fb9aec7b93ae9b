"""Turns what programs pass into what _native takes. It imports neither NumPy nor PyTorch."""

import math
import numbers
import os
import struct
import sys
from collections.abc import Iterable
from datetime import timedelta
from itertools import starmap
from typing import Any

from . import _tensors

Bytes = bytes | bytearray | memoryview
Timeout = float | timedelta | None
Setting = str | bytes | bool | int | float | timedelta | Iterable[str] | os.PathLike[str] | None
# An integer array or tensor of shape (N, 3) is one too.
Blocks = Iterable[Iterable[int]]

_BLOCK = struct.Struct("3Q")


def _is(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_buffer(value: Any) -> object:
    """Returns an object with the buffer protocol that shares the value's memory."""
    if _is(value, "torch", "Tensor"):
        return _tensors.lend(value)
    if _is(value, "numpy", "ndarray") and value.dtype.hasobject:
        raise TypeError(f"an array of dtype {value.dtype} holds pointers, which cannot be moved")
    if hasattr(value, "__cuda_array_interface__"):
        raise ValueError("the array is on a GPU, and only CPU memory can be moved")
    return value


def to_blocks(blocks: Any) -> bytes | None:
    if blocks is None:
        return None
    if _is(blocks, "torch", "Tensor"):
        blocks = blocks.detach().cpu().numpy()
    of_integers = _is(blocks, "numpy", "ndarray") and blocks.dtype.kind in "iu"
    if of_integers and blocks.shape[1:] == (3,) and (blocks >= 0).all():
        return bytes(blocks.astype("=u8").tobytes())
    rows = blocks.tolist() if hasattr(blocks, "tolist") else list(blocks)
    try:
        return b"".join(starmap(_BLOCK.pack, rows))
    except (struct.error, TypeError):
        index = next(index for index, row in enumerate(rows) if not _is_block(row))
        raise ValueError(
            f"block {index} is {rows[index]!r}; each is three integers, none negative: "
            "(local offset, remote offset, size), in bytes"
        ) from None


def _is_block(row: Any) -> bool:
    try:
        return bool(_BLOCK.pack(*row))
    except (struct.error, TypeError):
        return False


def to_name(name: object) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a buffer's name is a str, not {type(name).__name__}")
    return name.encode(errors="surrogateescape")


def to_bytes(value: Any, what: str) -> bytes:
    try:
        return bytes(memoryview(value))
    except TypeError:
        raise TypeError(f"{what} is bytes, not {type(value).__name__}") from None


def to_seconds(timeout: object) -> float | None:
    if timeout is None:
        return None
    if isinstance(timeout, timedelta):
        return timeout.total_seconds()
    if isinstance(timeout, numbers.Real) and not math.isnan(timeout):
        return float(timeout)
    raise TypeError(f"a timeout is a number of seconds, a timedelta or None, not {timeout!r}")


def to_setting(value: Setting) -> str:
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    if isinstance(value, bytes):
        return os.fsdecode(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(str, value))
    return str(value)

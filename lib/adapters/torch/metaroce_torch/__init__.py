"""Importing this adds the backend "metaroce" to torch.distributed: Gloo, over MetaRoCE.

The device takes its settings from the METAROCE_* variables.
"""

import ctypes
import functools
import inspect
import os
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch.distributed as dist

__all__ = ["counters"]

# No real interface has a space in its name.
_INTERFACE = "metaroce device"
_Report = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_uint64)
_native = ctypes.CDLL(str(Path(__file__).with_name("libmetaroce_torch.so")))


def counters() -> dict[str, int]:
    """Returns the device's counters, over all "metaroce" groups that this process has had."""
    values: dict[str, int] = {}

    def report(name: bytes, value: int) -> None:
        values[name.decode()] = value

    _native.metaroce_torch_counters(_Report(report))
    return values


# All groups share it.
@functools.cache
def _device() -> Any:
    if "GLOO_DEVICE_TRANSPORT" in os.environ:
        raise RuntimeError('unset GLOO_DEVICE_TRANSPORT, which overrides the backend "metaroce"')
    return dist.ProcessGroupGloo.create_device(interface=_INTERFACE)


def _create_group(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    options = dist.ProcessGroupGloo._Options()
    options._devices = [_device()]
    options._timeout = timeout
    return dist.ProcessGroupGloo(store, rank, size, options)


def _register() -> None:
    _native.metaroce_torch_register(_INTERFACE.encode())
    # A device works only in the process that opened it.
    os.register_at_fork(after_in_child=_device.cache_clear)
    register = dist.Backend.register_backend
    # Releases that ask this would otherwise send us GPU tensors too.
    cpu_only = {"devices": ["cpu"]} if "devices" in inspect.signature(register).parameters else {}
    register("metaroce", _create_group, **cpu_only)


_register()

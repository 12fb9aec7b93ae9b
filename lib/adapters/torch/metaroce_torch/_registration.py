"""Fits the operations into torch.distributed, whose releases differ in what Python may provide."""

import functools
import inspect
from datetime import timedelta
from types import WrapperDescriptorType
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d
from torch.distributed import distributed_c10d

from ._member import Member
from ._operations import NAME, Operations

# Since PyTorch 2 a group holds a Backend for each type of device. Only recent releases give that
# class a constructor, and so let Python derive from it.
_BackendBase: Any = getattr(c10d, "Backend", object)
_HAS_PYTHON_BACKENDS = not isinstance(_BackendBase.__init__, WrapperDescriptorType)


class _Backend(Operations, _BackendBase):  # type: ignore[misc]
    # Unless these and `options` are defined here, reading one recurses in PyTorch without end.
    supports_coalescing = supports_reconfigure = supports_shrinking = False
    supports_splitting = supports_time_estimate = supports_window = False

    def __init__(self, member: Member) -> None:
        _BackendBase.__init__(self, member.rank, member.size)
        self._member = member

    @property
    def options(self) -> Any:
        return _BackendBase.Options(NAME, self._member.timeout)


class ProcessGroupMetaroce(Operations, dist.ProcessGroup):  # type: ignore[misc]
    """Python calls it directly, and so gets a Work with all its methods, not C++'s wrapper."""

    def __init__(self, member: Member, store: Any) -> None:
        dist.ProcessGroup.__init__(self, member.rank, member.size)
        self._member = member
        self._store = store
        self._name = ""
        self._description = ""
        if hasattr(self, "_register_backend"):
            # For PyTorch's code that goes past the group, or asks which devices it takes.
            self._backend = _Backend(member) if _HAS_PYTHON_BACKENDS else None
            kind = dist.ProcessGroup.BackendType.CUSTOM
            self._register_backend(torch.device("cpu"), kind, self._backend)
            if self._backend is not None:
                self._set_default_backend(kind)

    def get_group_store(self) -> Any:
        return self._store

    # PyTorch would keep these in a Backend. DeviceMesh finds its groups by name.
    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


def _create(options: Any, _: Any) -> Any:
    member = Member(options.store, options.group_rank, options.group_size, options.timeout)
    # With "cpu:metaroce,cuda:nccl" PyTorch's own group has to stay, for the other backend.
    outer = getattr(options, "process_group", None)
    if _HAS_PYTHON_BACKENDS and outer is not None and outer.name() != "custom":
        return _Backend(member)
    return ProcessGroupMetaroce(member, options.store)


def _allow_monitored_barrier() -> None:
    """Older releases refuse every backend that is not named "gloo"."""
    original = dist.monitored_barrier
    if "GLOO" not in inspect.unwrap(original).__code__.co_names:
        return

    @functools.wraps(original)
    def monitored_barrier(
        group: Any = None, timeout: Any = None, wait_all_ranks: bool = False
    ) -> Any:
        ours = dist.group.WORLD if group is None else group
        if not isinstance(ours, ProcessGroupMetaroce):
            return original(group, timeout, wait_all_ranks)
        if isinstance(timeout, float):
            timeout = timedelta(seconds=timeout)
        return ours.monitored_barrier(timeout, wait_all_ranks)

    dist.monitored_barrier = distributed_c10d.monitored_barrier = monitored_barrier


def register() -> None:
    add = dist.Backend.register_backend
    # Releases that ask this would otherwise send us GPU tensors too.
    cpu_only = {"devices": ["cpu"]} if "devices" in inspect.signature(add).parameters else {}
    add(NAME, _create, extended_api=True, **cpu_only)
    _allow_monitored_barrier()

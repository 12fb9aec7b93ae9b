"""Lends the memory of PyTorch's tensors, and keeps PyTorch from moving it meanwhile.

Holding a tensor does not hold its memory: resizing or sharing its storage frees that. PyTorch
refuses the first for good once NumPy has had a view. It has no such guard for the second, which a
multiprocessing queue does unasked, so we add one.
"""

import functools
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

# For each storage that is lent, by the address of its C++ object, an array of all its bytes.
_lent: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
# A child's copies are in nobody's use.
os.register_at_fork(after_in_child=_lent.clear)


def _guarded(share: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(share)
    def guarded(storage: Any, *arguments: Any, **named: Any) -> Any:
        if storage._cdata in _lent and not storage.is_shared():
            raise RuntimeError(
                "sharing this tensor would move memory that metaroce has exposed or is using; call "
                "share_memory_() before giving it to metaroce, or share a clone()"
            )
        return share(storage, *arguments, **named)

    return guarded


@functools.cache
def _guard_sharing(storage_type: type) -> None:
    for name in "_share_fd_cpu_", "_share_filename_cpu_":
        setattr(storage_type, name, _guarded(getattr(storage_type, name)))


def _why_unusable(tensor: Any, torch: Any) -> str | None:
    if tensor.device.type != "cpu":
        return f"on {tensor.device}, and only CPU memory can be moved, not a GPU's; use .cpu()"
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        return "sparse, quantized or nested; pass the tensors that it holds"
    if not tensor.is_contiguous():
        return "not contiguous; .contiguous() makes a copy that is"
    if tensor.is_conj() or tensor.is_neg():
        return "a conjugate or negative view; .clone() makes a plain copy"
    if hasattr(tensor, "to_local"):
        return "distributed; .full_tensor() gathers it, and .to_local() gives this rank's part"
    return None


def lend(tensor: Any) -> object:
    """Returns the tensor's bytes as a NumPy array."""
    torch = sys.modules["torch"]
    if why := _why_unusable(tensor, torch):
        raise ValueError(f"the tensor is {why}")
    if tensor.numel() == 0:
        return bytearray()
    is_torch_2 = hasattr(tensor, "untyped_storage")
    storage = tensor.untyped_storage() if is_torch_2 else tensor.storage().untyped()
    start = tensor.storage_offset() * tensor.element_size()
    end = start + tensor.numel() * tensor.element_size()
    if storage.data_ptr() == 0 or storage.nbytes() < end:
        raise ValueError("the tensor has no memory, or that has been freed")

    _guard_sharing(torch.UntypedStorage)
    whole = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
    return _lent.setdefault(storage._cdata, whole)[start:end]

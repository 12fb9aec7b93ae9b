"""What the scenarios share."""

import contextlib
import os
import re
import sys
import time
import traceback
from datetime import timedelta

import torch
import torch.distributed as dist

RANKS = 4
TIMEOUT = timedelta(seconds=120)
RELEASE = tuple(int(number) for number in torch.__version__.split(".")[:2])


def fork(body, *arguments):
    """Returns the id of a child that runs `body`. Forking saves importing PyTorch for each rank."""
    sys.stdout.flush()
    child = os.fork()
    if child != 0:
        return child
    try:
        body(*arguments)
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def join(backend, path, rank, ranks=RANKS):
    store = dist.FileStore(str(path), -1)
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks, timeout=TIMEOUT)


def data(rank, *shape, dtype=torch.float32):
    """Values that differ between ranks, and that any rank can compute."""
    generator = torch.Generator().manual_seed(rank)
    if dtype.is_complex:
        return torch.randn(shape, generator=generator, dtype=dtype)
    if dtype.is_floating_point:
        return torch.randn(shape, generator=generator, dtype=torch.float64).to(dtype)
    if dtype == torch.bool:
        return torch.randint(2, shape, generator=generator).to(dtype)
    return torch.randint(-(1 << 40), 1 << 40, shape, generator=generator).to(dtype)


def whole(rank, *shape):
    """As data(), with sums that are exact in any order."""
    return (data(rank, *shape) * 100).round()


def same(actual, expected, what=""):
    torch.testing.assert_close(
        actual, expected, rtol=0, atol=0, equal_nan=True, msg=lambda text: f"{what}: {text}"
    )


@contextlib.contextmanager
def raises(pattern):
    try:
        yield
    except RuntimeError as error:
        assert re.search(pattern, str(error)), f"expected {pattern!r}, and got: {error}"
    else:
        raise AssertionError(f"nothing was raised, where {pattern!r} was expected")


def poll(work):
    while not work.is_completed():
        time.sleep(0.001)

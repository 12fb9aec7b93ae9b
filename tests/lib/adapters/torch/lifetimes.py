"""Forks, and the ends of works and groups."""

import gc
import os
import threading
import time
import weakref

import metaroce_torch
import torch
import torch.distributed as dist
from ranks import RANKS, RELEASE, TIMEOUT, fork, join, raises, same


def count_ranks(group=None):
    count = torch.ones(1)
    dist.all_reduce(count, group=group)
    return count.item()


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT.total_seconds()
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def check_work_that_nobody_waits_for_frees_its_tensor(*_):
    values = torch.ones(8)
    dist.all_reduce(values, async_op=True)
    reference = weakref.ref(values)
    del values
    eventually(lambda: reference() is None)


def check_a_wait_ends_after_the_callbacks_of_its_future(rank, tcp):
    values, entered = torch.ones(8), threading.Event()

    def average(future):
        entered.set()
        work.wait()
        time.sleep(0.05)
        future.value()[0].div_(RANKS)

    # Rank 0 adds its callback before the others let the collective end.
    if rank != 0:
        dist.barrier(tcp)
    work = dist.all_reduce(values, async_op=True)
    work.get_future().then(average)
    if rank == 0:
        dist.barrier(tcp)
    assert entered.wait(TIMEOUT.total_seconds())
    work.wait()
    same(values, torch.ones(8))


def check_a_destroyed_group_ends_its_threads(_, tcp):
    before = threading.active_count()
    group = dist.new_group(timeout=TIMEOUT)
    assert threading.active_count() > before
    values = torch.ones(100_000)
    work = dist.all_reduce(values, group=group, async_op=True)
    dist.destroy_process_group(group)
    del group
    gc.collect()
    eventually(lambda: threading.active_count() == before)
    assert work.is_completed()
    same(values, torch.full_like(values, RANKS))


def in_child(rank, directory):
    with raises("fork"):
        count_ranks()
    assert metaroce_torch.counters()["bytes_received"] == 0
    dist.destroy_process_group()
    join("metaroce", directory / "children", rank)
    assert count_ranks() == RANKS
    dist.destroy_process_group()


def end(rank, directory):
    # The child could not destroy a TCP group, whose threads it lacks.
    groups = list(dist.distributed_c10d._pg_map)
    assert os.waitpid(fork(in_child, rank, directory), 0)[1] == 0
    assert count_ranks() == RANKS
    del groups

    # The same names come again on the same store, which PyTorch 1 itself cannot take.
    for attempt in range(3):
        dist.destroy_process_group()
        assert metaroce_torch.counters()["bytes_received"] > 0
        join("metaroce", directory / f"again{attempt if RELEASE < (2, 0) else 0}", rank)
        assert count_ranks() == RANKS

    if hasattr(dist.distributed_c10d._DistributedBackendOptions, "process_group"):
        dist.destroy_process_group()
        join("cpu:metaroce,cuda:gloo", directory / "mixed", rank)
        assert dist.group.WORLD._get_backend(torch.device("cuda")).name() == "gloo"
        assert dist.group.WORLD._get_backend(torch.device("cpu")).name() == "metaroce"
        assert dist.group.WORLD._get_backend(torch.device("cpu")).options._timeout == TIMEOUT
        assert count_ranks() == RANKS
        dist.monitored_barrier()
    dist.destroy_process_group()

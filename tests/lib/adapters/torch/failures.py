"""Bad arguments, missing ranks and dead ones give exceptions that name the cause."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import RANKS, TIMEOUT, raises, same
from torch.distributed import ReduceOp
from torch.nn.parallel import DistributedDataParallel

SHORT = timedelta(milliseconds=200)


def check_bad_arguments_leave_the_group_working(rank, _):
    values = torch.ones(8)
    with raises("only CPU tensors.*meta"):
        dist.all_reduce(torch.ones(8, device="meta"))
    with raises("BAND with torch.float32"):
        dist.all_reduce(values, ReduceOp.BAND)
    with raises("AVG with torch.int64"):
        dist.all_reduce(values.long(), ReduceOp.AVG)
    with raises("sparse tensors take only"):
        dist.all_reduce(values.to_sparse(), ReduceOp.MAX)
    with raises("does not take torch.sparse_coo"):
        dist.broadcast(values.to_sparse(), 0)
    with raises("root is rank 4, in a group of 4"):
        dist.group.WORLD.broadcast(values, RANKS)
    with raises("expected 4 outputs, and got 1"):
        dist.all_gather([values], values)
    with raises("8 elements where 32"):
        dist.all_gather_into_tensor(values, values)
    with raises("mix torch.float64 and torch.float32"):
        dist.reduce_scatter_tensor(torch.ones(2), values.double())
    with raises(r"cannot split 8 rows into \[2, 2, 2, 3\]"):
        dist.all_to_all_single(values, values, [2, 2, 2, 3], [2, 2, 2, 2])
    with raises("a tag must be"):
        dist.isend(values, rank ^ 1, tag=-1)
    with raises("itself"):
        dist.irecv(values, rank)
    dist.all_reduce(values)
    same(values, torch.full((8,), 4.0))


def check_a_wait_may_time_out_and_be_repeated(rank, tcp):
    values = torch.ones(8)
    if rank == 0:
        work = dist.all_reduce(values, async_op=True)
        with raises("timed out"):
            work.wait(SHORT)
    dist.barrier(tcp)
    if rank != 0:
        work = dist.all_reduce(values, async_op=True)
    work.wait(TIMEOUT)
    same(values, torch.full((8,), 4.0))


def check_a_collective_and_a_receive_time_out(rank, tcp):
    groups = [dist.new_group(timeout=TIMEOUT) for _ in range(2)]
    dist.barrier(tcp)
    if rank == 0:
        options = dist.AllreduceOptions()
        options.timeout = SHORT
        work = groups[0].allreduce([torch.ones(8)], options)
        with raises("Timed out waiting 200ms"):
            work.get_future().wait()
        with raises("Timed out waiting 200ms"):
            work.wait()
        with raises("Timed out waiting 200ms"):
            dist.irecv(torch.ones(8), 1, groups[1]).wait(SHORT)


def check_a_monitored_barrier_names_who_is_missing(rank, tcp):
    for wait_all_ranks, absent, named in ((False, [1, 3], "Rank 1"), (True, [1, 2, 3], "1, 2, 3")):
        group = dist.new_group(timeout=TIMEOUT)
        dist.barrier(tcp)
        if rank not in absent:
            with raises(f"{named} failed to pass" if rank == 0 else "successfully reached"):
                dist.monitored_barrier(group, SHORT, wait_all_ranks)


def end(rank, _):
    """A rank dies in the middle of a step. The timeout's message would not match."""
    group = dist.new_group(timeout=TIMEOUT)
    survivors = dist.new_group([0, 1, 2], timeout=TIMEOUT)
    model = DistributedDataParallel(torch.nn.Linear(4, 4))
    loss = model(torch.ones(1, 4)).sum()
    dist.barrier(group)
    if rank == 3:
        os._exit(0)
    with raises("(?s)^(?!.*Timed out).*rank 3"):
        loss.backward()
    with raises("Rank 3 failed to pass" if rank == 0 else "successfully reached"):
        dist.monitored_barrier(group)
    dist.barrier(survivors)

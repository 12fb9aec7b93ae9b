"""Reductions give the bits that TCP gives, and the other collectives move the right values."""

import metaroce_torch
import torch
import torch.distributed as dist
from ranks import RANKS, RELEASE, TIMEOUT, data, poll, same, whole
from torch.distributed import ReduceOp

ALL = range(RANKS)
ARITHMETIC = [ReduceOp.SUM, ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.MAX]
BITWISE = [ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR]


def strided(tensor):
    """The same values, with gaps between them."""
    return torch.stack([tensor, tensor], -1)[..., 0]


def total(*shape):
    return sum(whole(rank, *shape) for rank in ALL)


def check_reductions_equal_those_over_tcp(rank, tcp):
    floats = [torch.float32, torch.float64, torch.float16] + [torch.bfloat16] * (RELEASE >= (2, 6))
    integers = [torch.int8, torch.uint8, torch.int32, torch.int64]
    cases = [(dtype, op, 1001) for dtype in floats + integers for op in ARITHMETIC]
    cases += [(dtype, op, 1001) for dtype in integers for op in BITWISE]
    cases += [(torch.complex64, ReduceOp.SUM, 1001)]
    cases += [(torch.float32, ReduceOp.SUM, count) for count in (1, 3, 2_500_001)]
    for dtype, op, count in cases:
        ours, theirs = data(rank, count, dtype=dtype), data(rank, count, dtype=dtype)
        dist.all_reduce(ours, op)
        dist.all_reduce(theirs, op, tcp)
        same(ours, theirs, f"all_reduce of {count} {dtype} with {op}")

    ours, theirs = data(rank, 100_001), data(rank, 100_001)
    dist.reduce(ours, 2)
    dist.reduce(theirs, 2, group=tcp)
    if rank == 2:
        same(ours, theirs)

    ours, theirs = ([data(rank, 5, 7), data(rank, 999)] for _ in range(2))
    dist.all_reduce_coalesced(ours)
    dist.all_reduce_coalesced(theirs, group=tcp)
    same(ours, theirs)


def check_every_16_bit_float_rounds_as_in_pytorch(rank, _):
    pair = dist.new_group([1, 3], timeout=TIMEOUT)
    if rank not in (1, 3):
        return
    for dtype in (torch.float16, torch.bfloat16):
        every = torch.arange(-(1 << 15), 1 << 15).to(torch.int16).view(dtype)
        shuffled = every[torch.randperm(1 << 16, generator=torch.Generator().manual_seed(0))]
        a, b = every.repeat(3), torch.cat([shuffled, every.roll(1), -every.roll(1500)])
        for op, combine in ((ReduceOp.SUM, torch.add), (ReduceOp.PRODUCT, torch.mul)):
            values = (a if rank == 1 else b).clone()
            dist.all_reduce(values, op, pair)
            same(values, combine(a.float(), b.float()).to(dtype), f"{dtype} with {op}")


def check_bools_and_averages(rank, _):
    flags = torch.stack([data(each, 200, dtype=torch.bool) for each in ALL])
    for op, expected in ((ReduceOp.SUM, flags.any(0)), (ReduceOp.PRODUCT, flags.all(0))):
        values = flags[rank].clone()
        dist.all_reduce(values, op)
        same(values.view(torch.uint8), expected.to(torch.uint8))
    values = whole(rank, 50)
    dist.all_reduce(values, ReduceOp.AVG)
    same(values, total(50) / RANKS)


def check_sparse_all_reduce(rank, tcp):
    # Rank 0 has no entries.
    ours, theirs = ((data(rank, 9, 3) * (data(rank, 9, 1) > 0) * rank).to_sparse(1) for _ in "ab")
    dist.all_reduce(ours)
    dist.all_reduce(theirs, group=tcp)
    assert ours._nnz() > 0
    same(ours, theirs)


def check_each_collective_in_each_layout(rank, _):
    for count in (0, 6, 30_000):
        for arrange in (torch.clone, strided):
            broadcast_and_reduce(rank, count, arrange)
            gather_and_scatter(rank, count, arrange)
            exchange(rank, count, arrange)


def broadcast_and_reduce(rank, count, arrange):
    values = arrange(whole(rank, count))
    dist.broadcast(values, 1)
    same(values, whole(1, count))
    values = arrange(whole(rank, count))
    dist.all_reduce(values)
    same(values, total(count))
    values = arrange(whole(rank, count))
    dist.reduce(values, 3)
    if rank == 3:
        same(values, total(count))

    values = arrange(whole(rank, RANKS, count))
    output = arrange(torch.zeros(count))
    dist.reduce_scatter(output, list(values))
    same(output, total(RANKS, count)[rank])
    output = arrange(torch.zeros(1, count))
    dist.reduce_scatter_tensor(output, values, ReduceOp.AVG)
    same(output[0], total(RANKS, count)[rank] / RANKS)
    same(values, whole(rank, RANKS, count))


def gather_and_scatter(rank, count, arrange):
    everyone = [data(each, count) for each in ALL]
    own = arrange(everyone[rank])
    outputs = [arrange(torch.zeros(count)) for _ in ALL]
    dist.all_gather(outputs, own)
    same(outputs, everyone)
    output = arrange(torch.zeros(RANKS * count))
    dist.all_gather_into_tensor(output, own)
    same(output, torch.cat(everyone))
    outputs = [arrange(torch.zeros(count)) for _ in ALL]
    dist.gather(own, outputs if rank == 2 else None, 2)
    if rank == 2:
        same(outputs, everyone)
    output = arrange(torch.zeros(count))
    dist.scatter(output, [arrange(each) for each in everyone] if rank == 1 else None, 1)
    same(output, everyone[rank])


def exchange(rank, count, arrange):
    expected = [data(each, RANKS, count)[rank] for each in ALL]
    values = arrange(data(rank, RANKS, count))
    output = arrange(torch.zeros(RANKS, count))
    dist.all_to_all_single(output, values)
    same(list(output), expected)
    outputs = [arrange(torch.zeros(count)) for _ in ALL]
    dist.all_to_all(outputs, list(values))
    same(outputs, expected)

    # Each rank gives rank r that many rows.
    output = arrange(torch.zeros(RANKS * rank, count))
    dist.all_to_all_single(output, arrange(data(rank, 6, count)), [rank] * RANKS, list(ALL))
    same(output, torch.cat([data(each, 6, count).split(list(ALL))[rank] for each in ALL]))


def check_coalesced_and_uneven_gathers(rank, _):
    outputs = [[torch.zeros(2, 3), torch.zeros(40)] for _ in ALL]
    dist.all_gather_coalesced(outputs, [data(rank, 2, 3), data(rank, 40)])
    same(outputs, [[data(each, 2, 3), data(each, 40)] for each in ALL])
    outputs = [torch.zeros(each) for each in ALL]
    dist.all_gather(outputs, data(rank, rank))
    same(outputs, [data(each, each) for each in ALL])


def check_objects(rank, _):
    objects = [{"rank": each, "text": "x" * each} for each in ALL]
    outputs = [None] * RANKS
    dist.all_gather_object(outputs, objects[rank])
    assert outputs == objects
    outputs = [None] * RANKS
    dist.gather_object(objects[rank], outputs if rank == 0 else None)
    assert rank != 0 or outputs == objects
    outputs = [objects[rank]]
    dist.broadcast_object_list(outputs, 3)
    assert outputs == [objects[3]]
    dist.scatter_object_list(outputs, objects if rank == 0 else [None] * RANKS)
    assert outputs == [objects[rank]]


def check_work_goes_on_without_a_wait(rank, _):
    tensors = [whole(rank, 1 + 9_000 * i) for i in range(8)]
    works = [dist.all_reduce(tensor, async_op=True) for tensor in tensors]
    poll(works[5])
    same(works[5].result(), [total(45_001)])
    same(works[7].get_future().wait(), [total(63_001)])
    dist.barrier()
    assert all(work.is_completed() for work in works)
    same(tensors, [total(len(tensor)) for tensor in tensors])


def check_a_callback_may_wait_for_another_collective(rank, _):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    first = dist.all_reduce(whole(rank, 10), async_op=True)
    same(first.get_future().then(again).wait(), [total(10) * RANKS])


def check_parameters_and_inference_tensors(rank, _):
    parameter = strided(whole(rank, 5)).requires_grad_()
    poll(dist.all_reduce(parameter, async_op=True))
    same(parameter.detach(), total(5))
    with torch.inference_mode():
        outputs = [torch.zeros(5) for _ in ALL]
        poll(dist.all_gather(outputs, data(rank, 5), async_op=True))
    same(outputs, [data(each, 5) for each in ALL])


def check_a_groups_own_methods(rank, _):
    values = whole(rank, 5)
    dist.group.WORLD.broadcast(values, 2).wait()
    dist.group.WORLD.allreduce(values).wait()
    dist.group.WORLD.allreduce(values, op=ReduceOp.MAX).wait()
    same(values, whole(2, 5) * RANKS)


def check_a_group_of_one(rank, _):
    alone = [dist.new_group([each], timeout=TIMEOUT) for each in ALL][rank]
    values, outputs = data(rank, 5), torch.zeros(3, 5)
    dist.all_reduce(values, group=alone)
    dist.reduce(values, rank, group=alone)
    dist.broadcast(values, rank, alone)
    dist.all_gather_into_tensor(outputs[0], values, alone)
    dist.gather(values, [outputs[1]], rank, alone)
    dist.all_to_all_single(outputs[2], values, group=alone)
    dist.monitored_barrier(alone)
    same(list(outputs), [data(rank, 5)] * 3)


def check_only_our_groups_use_the_device(rank, tcp):
    group = dist.new_group(timeout=TIMEOUT)
    values = torch.ones(1_000_000)
    start = metaroce_torch.counters()["bytes_received"]
    dist.all_reduce(values, group=tcp)
    assert metaroce_torch.counters()["bytes_received"] - start < len(values)
    dist.barrier(tcp)
    dist.all_reduce(values, group=group)
    assert metaroce_torch.counters()["bytes_received"] - start >= 4 * len(values)
    assert metaroce_torch.counters()["data_packets_sent"] > 0

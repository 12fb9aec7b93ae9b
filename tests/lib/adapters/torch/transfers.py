"""Sends and receives between two ranks, and the barrier that is made of them."""

import torch
import torch.distributed as dist
from ranks import RANKS, TIMEOUT, data, poll, same


def check_tags_match_in_any_order(rank, _):
    after, before = (rank + 1) % RANKS, (rank - 1) % RANKS
    counts = [0, 3, 200_000]
    sends = [dist.isend(data(rank, count), after, tag=tag) for tag, count in enumerate(counts)]
    for tag, count in reversed(list(enumerate(counts))):
        values = torch.zeros(count)
        assert dist.recv(values, before, tag=tag) == before
        same(values, data(before, count))
    for send in sends:
        send.wait()


def check_a_receive_from_any_rank_names_it(rank, _):
    if rank != 0:
        dist.send(data(rank, 10), 0)
        return
    sources = set()
    for _ in range(1, RANKS):
        values = torch.zeros(10)
        source = dist.recv(values)
        same(values, data(source, 10))
        sources.add(source)
    assert sources == set(range(1, RANKS))


def check_a_batch_of_transposed_tensors(rank, _):
    values = torch.zeros(7, 5).t()
    batch = [
        dist.P2POp(dist.irecv, values, rank ^ 1),
        dist.P2POp(dist.isend, data(rank, 7, 5).t(), rank ^ 1),
    ]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    same(values, data(rank ^ 1, 7, 5).t())


def check_transfers_end_without_a_wait(rank, tcp):
    values = torch.zeros(100_000)
    receive = dist.irecv(values, rank ^ 1)
    assert not receive.is_completed()
    dist.barrier(tcp)
    dist.isend(data(rank, 100_000), rank ^ 1).get_future().wait()
    poll(receive)
    same(values, data(rank ^ 1, 100_000))


def check_a_monitored_barrier_lets_all_pass(_, tcp):
    dist.monitored_barrier()
    dist.monitored_barrier(timeout=TIMEOUT, wait_all_ranks=True)
    dist.monitored_barrier(tcp)

"""One of three ranks that train a model over MetaRoCE and over TCP, and compare."""

import os
import sys
from datetime import timedelta

import metaroce_torch
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

STEPS = 5
TIMEOUT = timedelta(seconds=120)


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().clone()


def train(group):
    """Returns the weights before and after. Each rank has its own data and its own start."""
    torch.manual_seed(dist.get_rank())
    layers = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.Tanh(), torch.nn.Linear(512, 4))
    model = DistributedDataParallel(layers, process_group=group)
    before = weights(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(torch.randn(16, 64)), torch.randn(16, 4)).backward()
        optimizer.step()
    return before, weights(model)


def received():
    return metaroce_torch.counters()["bytes_received"]


def check_training(tcp):
    start = received()
    _, over_tcp = train(tcp)
    # A barrier of the default group may still have been ending.
    assert received() - start < over_tcp.numel(), 'a "gloo" group went through MetaRoCE'
    dist.barrier(tcp)

    before, ours = train(None)
    assert not torch.equal(before, ours), "nothing was learned"
    assert torch.equal(ours, over_tcp), "the weights differ from those over TCP"
    assert received() - start >= STEPS * ours.numel() * ours.element_size()
    assert metaroce_torch.counters()["data_packets_sent"] > 0


def check_subgroup():
    start = received()
    group = dist.new_group([0, 2], timeout=TIMEOUT)
    if dist.get_rank() != 1:
        values = torch.full((100_000,), dist.get_rank() + 1.0)
        dist.all_reduce(values, group=group)
        assert torch.all(values == 4)
        assert received() - start >= values.numel() * values.element_size()


def main():
    assert received() == 0
    # The launcher gives the host's name, which need not resolve, and a port that it does not hold.
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=sys.argv[1])
    dist.init_process_group("metaroce", timeout=TIMEOUT)
    tcp = dist.new_group(backend="gloo", timeout=TIMEOUT)
    check_training(tcp)
    dist.barrier(tcp)
    check_subgroup()
    dist.barrier()
    dist.destroy_process_group()
    assert received() > 0, "the counters ended with the groups"


if __name__ == "__main__":
    main()

"""Training gives the same weights as over TCP. Each rank has its own data."""

import metaroce_torch
import torch
import torch.distributed as dist
from ranks import RANKS, RELEASE, data, same, whole
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

# Earlier releases have no DeviceMesh, and their FSDP needs a GPU.
HAS_MESH = RELEASE >= (2, 6)
if HAS_MESH:
    import torch._dynamo  # DDP imports it, which takes seconds on each rank.
    from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

STEPS = 3


class Model(nn.Module):
    def __init__(self, unused=False, sparse=False):
        super().__init__()
        self.embedding = nn.Embedding(100, 32, sparse=sparse)
        self.hidden = nn.Linear(32, 301)
        self.norm = nn.BatchNorm1d(301)
        self.output = nn.Linear(301, 4)
        self.unused = nn.Linear(3, 3) if unused else None

    def forward(self, words):
        return self.output(torch.tanh(self.norm(self.hidden(self.embedding(words)))))


def weights(model):
    if HAS_MESH and isinstance(model, FullyShardedDataParallel):
        with FullyShardedDataParallel.summon_full_params(model):
            return [each.detach().clone() for each in model.parameters()]
    return [
        (each.full_tensor() if hasattr(each, "full_tensor") else each).detach().clone()
        for each in model.parameters()
    ]


def train(model, rank):
    before = weights(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    torch.manual_seed(rank)
    for _ in range(STEPS):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(torch.randint(100, (16,))), torch.randn(16, 4)).backward()
        optimizer.step()
    after = weights(model)
    assert not torch.equal(before[1], after[1]), "nothing was learned"
    return after


def compare(wrap, ours, tcp, rank, seed=0, **model):
    """`wrap` takes a model, and either `ours` or `tcp`."""
    torch.manual_seed(seed)
    expected = train(wrap(Model(**model), tcp), rank)
    start = metaroce_torch.counters()["bytes_received"]
    torch.manual_seed(seed)
    same(train(wrap(Model(**model), ours), rank), expected, wrap.__name__)
    assert metaroce_torch.counters()["bytes_received"] - start > STEPS * 32 * 301


def check_ddp(rank, tcp):
    def plain(model, group):
        return DistributedDataParallel(model, process_group=group, bucket_cap_mb=0.01)

    def finding_unused(model, group):
        return DistributedDataParallel(model, process_group=group, find_unused_parameters=True)

    # It waits for one collective in two steps.
    def static(model, group):
        return DistributedDataParallel(model, process_group=group, static_graph=True)

    def compressed(model, group):
        model = plain(model, group)
        model.register_comm_hook(group, fp16_compress_hook)
        return model

    # The ranks start with different weights, which DDP replaces with those of rank 0.
    compare(plain, None, tcp, rank, seed=rank)
    compare(plain, None, tcp, rank, seed=rank, sparse=True)
    compare(finding_unused, None, tcp, rank, seed=rank, unused=True)
    compare(static, None, tcp, rank, seed=rank, unused=True)
    compare(compressed, None, tcp, rank, seed=rank)


def grid_over_tcp(rank):
    """The mesh that init_device_mesh() makes for (2, 2)."""
    columns = [dist.new_group(members, backend="gloo") for members in ([0, 2], [1, 3])]
    rows = [dist.new_group(members, backend="gloo") for members in ([0, 1], [2, 3])]
    groups = [columns[rank % 2], rows[rank // 2]]
    return DeviceMesh.from_group(groups, "cpu", [[0, 1], [2, 3]], mesh_dim_names=("copy", "shard"))


def fsdp(rank, tcp):
    def flat(model, group):
        return FullyShardedDataParallel(model, group, device_id=torch.device("cpu"))

    def by_parameter(model, mesh):
        fully_shard(model.hidden, mesh=mesh)
        fully_shard(model, mesh=mesh)
        return model

    compare(flat, None, tcp, rank)
    if RELEASE < (2, 7):
        return  # Its fully_shard() needs a GPU, with any backend.
    compare(
        by_parameter, init_device_mesh("cpu", (RANKS,)), DeviceMesh.from_group(tcp, "cpu"), rank
    )
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("copy", "shard"))
    assert dist.get_backend(grid.get_group("shard")) == "metaroce"
    compare(by_parameter, grid, grid_over_tcp(rank), rank)


def dtensor(rank, _):
    grid = init_device_mesh("cpu", (2, 2))
    # Rank 0's values are scattered along one dimension, and broadcast along the other.
    tensor = distribute_tensor(data(rank, 7, 6), grid, [Shard(0), Replicate()])
    same(tensor.full_tensor(), data(0, 7, 6))
    same(tensor.redistribute(grid, [Shard(1), Shard(0)]).full_tensor(), data(0, 7, 6))
    partial = DTensor.from_local(whole(rank, 8, 6), grid, [Partial(), Partial()])
    total = sum(whole(each, 8, 6) for each in range(RANKS))
    same(partial.full_tensor(), total)
    same(partial.redistribute(grid, [Shard(0), Shard(1)]).full_tensor(), total)

    # What a functional collective returns has no memory of its own.
    pending = dist._functional_collectives.all_reduce(whole(rank, 8, 6), "sum", dist.group.WORLD)
    dist.all_reduce(pending)
    same(pending + 0, total * RANKS)


if HAS_MESH:
    check_fsdp, check_dtensor = fsdp, dtensor

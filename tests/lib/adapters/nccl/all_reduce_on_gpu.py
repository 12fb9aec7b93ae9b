#!/usr/bin/env python3
"""Runs NCCL's all-reduce between two ranks through the plugin, and checks every element.

It needs one GPU and a PyTorch with NCCL. Each rank claims to be a host of its own, so NCCL lets
them share the GPU and joins them by the network, which is four loopback planes.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNTS = [1, 1000, 65_537, 1 << 20, 16 << 20]  # Of int32.
ROUNDS = 4
ABIS = [8, 10, 11, 12]
PLANES = 4
DEFAULT_PLUGIN = Path(__file__).resolve().parent / "../../../../build/lib/libnccl-net-metaroce.so"


def run_rank(rank, store):
    import torch
    import torch.distributed as dist

    print(f"GPU: {torch.cuda.get_device_name()}", flush=True)
    dist.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=2)
    for count in COUNTS:
        for seed in range(ROUNDS):
            random = torch.Generator().manual_seed(seed)
            inputs = torch.randint(
                -(1 << 29), 1 << 29, (2, count), dtype=torch.int32, generator=random
            )
            tensor = inputs[rank].cuda()
            dist.all_reduce(tensor)
            if not torch.equal(tensor.cpu(), inputs[0] + inputs[1]):
                print(f"wrong sums among {count} elements", flush=True)
                os._exit(1)
    # Point-to-point calls are the ones that share connections and use tags.
    ours = torch.arange(2 << 20, dtype=torch.int32, device="cuda")
    theirs = torch.empty_like(ours)
    dist.all_to_all_single(theirs, ours + rank)
    half = ours.chunk(2)[rank]
    exact = torch.equal(theirs, torch.cat([half, half + 1]))
    dist.destroy_process_group()
    sys.exit(0 if exact else "wrong all-to-all")


def capped(plugin, abi, directory):
    """Copies the plugin, renaming its tables after `abi`, as NCCL takes the newest it finds."""
    image = plugin.read_bytes()
    for newer in ABIS[ABIS.index(abi) + 1 :]:
        image = image.replace(b"ncclNetPlugin_v%d\0" % newer, b"hidden_Plugin_v%d\0" % newer)
    copy = directory / plugin.name
    copy.write_bytes(image)
    return copy


def start_rank(rank, plugin, protocol, faults, store, log):
    variables = dict(
        os.environ,
        NCCL_NET_PLUGIN=str(plugin),
        NCCL_NET="MetaRoCE",
        NCCL_HOSTID=f"host{rank}",
        NCCL_SOCKET_IFNAME="lo",
        NCCL_DEBUG="INFO",
        NCCL_DEBUG_SUBSYS="INIT,ENV,NET,TUNING",
        NCCL_PROTO=protocol,
        METAROCE_PLANES=str(PLANES),
        METAROCE_FAULTS=f"{faults},seed={rank + 1}",
    )
    if protocol == "default":
        del variables["NCCL_PROTO"]
    command = [sys.executable, __file__, "--rank", str(rank), "--store", store]
    with open(log, "w") as output:
        return subprocess.Popen(command, env=variables, stdout=output, stderr=output)


def await_ranks(ranks, timeout):
    """Returns their exit statuses. One that fails ends the other."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        statuses = [process.poll() for process in ranks]
        if any(statuses) or None not in statuses:
            break
        time.sleep(0.1)
    for process in ranks:
        process.kill()
    return [process.wait() for process in ranks]


def judge(status, log, abi, lossy):
    """Returns whether a rank passed, and what its log shows."""
    closings = re.findall(r"bytes_sent=([\d,]+) bytes_received=(\d+) retransmissions=(\d+)", log)
    sent = sum(int(plane) for planes, _, _ in closings for plane in planes.split(","))
    received = sum(int(count) for _, count, _ in closings)
    resent = sum(int(count) for _, _, count in closings)
    # Between two ranks, an all-reduce moves the whole buffer each way.
    carried = min(sent, received) >= 4 * sum(COUNTS) * ROUNDS
    loaded = f"MetaRoCE (v{abi})" in log or abi is None
    seen = re.findall(r"NCCL version \S+|MetaRoCE \(v\d+\)|(?<= proto )[A-Z]\w+", log)
    return (
        status == 0 and carried and loaded and (resent > 0 or not lossy),
        f"status {status}, {sent} bytes sent, {received} received, {resent} packets resent; "
        + ", ".join(dict.fromkeys(seen)),
    )


def check(flags, abi, protocol, loss):
    name = f"{f'v{abi}' if abi else 'newest'}-{protocol}-loss{loss:g}"
    faults = f"loss={loss},reorder={flags.reorder if loss else 0}"
    passed = True
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        plugin = capped(flags.plugin, abi, directory) if abi else flags.plugin.resolve()
        logs = [(flags.logs or directory) / f"{name}-rank{rank}.log" for rank in range(2)]
        ranks = [
            start_rank(rank, plugin, protocol, faults, directory / "store", logs[rank])
            for rank in range(2)
        ]
        for rank, status in enumerate(await_ranks(ranks, flags.timeout)):
            log = logs[rank].read_text(errors="replace")
            good, evidence = judge(status, log, abi, loss > 0)
            print(f"{name} rank {rank}: {'exact' if good else 'FAILED'}, {evidence}", flush=True)
            if not good:
                print("\n".join(log.splitlines()[-30:]), flush=True)
            passed = passed and good
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugin", type=Path, default=DEFAULT_PLUGIN)
    parser.add_argument(
        "--abis", nargs="+", type=int, choices=ABIS, default=[None], help="default: NCCL's choice"
    )
    parser.add_argument("--protocols", nargs="+", default=["default", "Simple", "LL", "LL128"])
    parser.add_argument("--losses", nargs="+", type=float, default=[0, 0.01])
    parser.add_argument("--reorder", type=float, default=0.1, help="in the cases with loss")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each case")
    parser.add_argument("--logs", type=Path, help="a directory to keep NCCL's logs in")
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--store", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.rank is not None:
        run_rank(flags.rank, flags.store)
    if not flags.plugin.exists():
        sys.exit(f"there is no {flags.plugin}; do ./run build, or give --plugin")
    if flags.logs:
        flags.logs.mkdir(parents=True, exist_ok=True)
    cases = itertools.product(flags.abis, flags.protocols, flags.losses)
    sys.exit(0 if all(check(flags, *case) for case in cases) else 1)


if __name__ == "__main__":
    main()

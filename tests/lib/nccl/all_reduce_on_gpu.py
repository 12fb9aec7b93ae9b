#!/usr/bin/env python3
"""Runs NCCL's all-reduce between two ranks through the plugin, and checks every element.

It needs one GPU and a PyTorch with NCCL. Each rank claims to be a host of its own, so NCCL lets
them share the GPU and joins them by the network, which is four loopback planes.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNTS = [1, 1000, 65_537, 1 << 20, 16 << 20]  # Of int32.
ROUNDS = 4
DEFAULT_PLUGIN = (
    Path(__file__).resolve().parent / "../../../build/lib/metaroce/libnccl-net-metaroce.so"
)


def run_rank(rank, store):
    import torch
    import torch.distributed as dist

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


def run_pair(plugin, protocol, loss, directory):
    """Returns each rank's exit status and output."""
    ranks = []
    for rank in range(2):
        variables = dict(
            os.environ,
            NCCL_NET_PLUGIN=str(plugin),
            NCCL_NET="MetaRoCE",
            NCCL_HOSTID=f"host{rank}",
            NCCL_SOCKET_IFNAME="lo",
            NCCL_DEBUG="INFO",
            METAROCE_PLANES="4",
            METAROCE_FAULTS=f"loss={loss},seed={rank + 1}",
        )
        if protocol != "default":
            variables["NCCL_PROTO"] = protocol
        with open(directory / f"{rank}.log", "w") as log:
            command = [
                sys.executable,
                __file__,
                "--rank",
                str(rank),
                "--store",
                directory / "store",
            ]
            ranks.append(subprocess.Popen(command, env=variables, stdout=log, stderr=log))
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        statuses = [process.poll() for process in ranks]
        if any(statuses) or None not in statuses:
            break
        time.sleep(0.1)
    for process in ranks:
        process.kill()
    return [
        (process.wait(), (directory / f"{rank}.log").read_text())
        for rank, process in enumerate(ranks)
    ]


def check(plugin, protocol, loss):
    with tempfile.TemporaryDirectory() as directory:
        results = run_pair(plugin, protocol, loss, Path(directory))
    passed = True
    for rank, (status, log) in enumerate(results):
        closings = re.findall(r"bytes_sent=([\d,]+) .* retransmissions=(\d+)", log)
        sent = sum(int(plane) for planes, _ in closings for plane in planes.split(","))
        resent = sum(int(count) for _, count in closings)
        good = status == 0 and sent >= 4 * sum(COUNTS) * ROUNDS and (loss == 0 or resent > 0)
        versions = " ".join(re.findall(r"NCCL version \S+|MetaRoCE \(v\d+\)", log)[:2])
        print(
            f"{protocol:8} loss {loss:<5} rank {rank}: {'exact' if good else 'FAILED'}, "
            f"{sent} bytes sent, {resent} packets resent; {versions}",
            flush=True,
        )
        if not good:
            print("\n".join(log.splitlines()[-30:]))
        passed = passed and good
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugin", type=Path, default=DEFAULT_PLUGIN)
    parser.add_argument("--protocols", nargs="+", default=["default", "Simple", "LL", "LL128"])
    parser.add_argument("--losses", nargs="+", type=float, default=[0, 0.01])
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--store", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.rank is not None:
        run_rank(flags.rank, flags.store)
    if not flags.plugin.exists():
        sys.exit(f"there is no {flags.plugin}; do ./run build, or give --plugin")
    cases = [(protocol, loss) for protocol in flags.protocols for loss in flags.losses]
    sys.exit(0 if all(check(flags.plugin.resolve(), *case) for case in cases) else 1)


if __name__ == "__main__":
    main()

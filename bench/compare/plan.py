"""What is measured, and what is compared with what."""

from collections.abc import Callable
from dataclasses import dataclass

import gloo
import tensors
from contenders import UCX_FOR_BULK, UCX_FOR_RATE, Contenders, Figures

MIB = 1 << 20
RXD = "udp;ofi_rxd"
TCP = "tcp;ofi_rxm"
WRITES = "perf write_bw --local -s"
SENDS = "perf send_lat --local -s"
DPDK = "--provider dpdk"
ALL_REDUCE_SIZES = {
    "8 B": 8,
    "1 KiB": 1 << 10,
    "16 KiB": 16 << 10,
    "256 KiB": 256 << 10,
    "4 MiB": 4 * MIB,
    "64 MiB": 64 * MIB,
}

Job = Callable[[Contenders], Figures]
SizedJob = Callable[[Contenders, int], Figures]


def all_reduce(transport: str, size: int) -> Job:
    return lambda c: gloo.all_reduce(c.build, c.cpus, c.seconds, transport, size)


def unpinned_all_reduce(transport: str) -> Job:
    """On one core, a rank on TCP waits out a time slice of its own event thread."""

    def job(c: Contenders) -> Figures:
        both = f"{c.cpus[0]},{c.cpus[1]}"
        return gloo.all_reduce(c.build, (both, both), c.seconds, transport, 8)

    return job


# In the order of a round, which keeps those that are compared close in time. Here and in SWEEPS, a
# job whose name starts with "UCX" runs on each release, and stands for the faster.
JOBS: dict[str, Job] = {
    "rxd": lambda c: c.libfabric(RXD, MIB),
    "libfabric tcp": lambda c: c.libfabric(TCP, MIB),
    "UCX put": lambda c: c.ucx("ucp_put_bw", MIB, UCX_FOR_BULK),
    "udp, 8 planes": lambda c: c.ours(f"{WRITES} 1M --planes 8"),
    "udp, 1% loss": lambda c: c.ours(f"{WRITES} 1M --faults loss=0.01"),
    "ib_write_bw": lambda c: c.perftest("ib_write_bw", MIB),
    "udp, 4,000 QPs": lambda c: c.ours(f"{WRITES} 1M -q 4000 --working-set 1M"),
    "UDP limit": lambda c: c.ours("limit bw"),
    "udp": lambda c: c.ours(f"{WRITES} 1M"),
    "UCX tagged": lambda c: c.ucx("tag_bw", MIB, UCX_FOR_BULK),
    "dpdk": lambda c: c.ours(f"{WRITES} 1M {DPDK}"),
    "UCX on the drop-in": lambda c: c.ucx_on_drop_in("tag_bw", MIB),
    "DPDK limit": lambda c: c.ours(f"limit bw {DPDK}"),
    "TLS on TCP": lambda c: c.tls(),
    "udp, PSP": lambda c: c.keyed(f"{WRITES} 1M"),
    "udp, beside PSP": lambda c: c.ours(f"{WRITES} 1M"),
    "dpdk, PSP": lambda c: c.keyed(f"{WRITES} 1M {DPDK}"),
    "dpdk, beside PSP": lambda c: c.ours(f"{WRITES} 1M {DPDK}"),
    "UDP limit, 8 B": lambda c: c.ours("limit lat"),
    "udp send, 8 B": lambda c: c.ours(f"{SENDS} 8"),
    "udp send, 8 B, PSP": lambda c: c.keyed(f"{SENDS} 8"),
    "UCX tagged, 8 B": lambda c: c.ucx("tag_lat", 8, {}) | c.ucx("tag_lat", 8, {}, 99),
    "dpdk send, 8 B": lambda c: c.ours(f"{SENDS} 8 {DPDK}"),
    "UCX on the drop-in, 8 B": lambda c: c.ucx_on_drop_in("tag_lat", 8),
    "ib_write_lat, 8 B": lambda c: c.perftest("ib_write_lat", 8),
    "UCX put, 8 B": lambda c: c.ucx("ucp_put_lat", 8, {}),
    "rxd, 8 B": lambda c: c.libfabric(RXD, 8),
    "libfabric tcp, 8 B": lambda c: c.libfabric(TCP, 8),
    "udp rate": lambda c: c.ours(f"{WRITES} 8 -t 1024"),
    "udp rate, PSP": lambda c: c.keyed(f"{WRITES} 8 -t 1024"),
    "UCX tagged rate": lambda c: c.ucx("tag_bw", 8, UCX_FOR_RATE),
    "UCX on the drop-in, rate": lambda c: c.ucx_on_drop_in("tag_bw", 8),
    **{
        f"{name}, {words}": all_reduce(transport, size)
        for words, size in ALL_REDUCE_SIZES.items()
        for name, transport in (("Gloo", "metaroce"), ("Gloo on TCP", "tcp"))
    },
    "Gloo, 8 B, unpinned": unpinned_all_reduce("metaroce"),
    "Gloo on TCP, 8 B, unpinned": unpinned_all_reduce("tcp"),
    "PyTorch on TCP, pages, packed": lambda c: tensors.transfer(c, "torch-packed", "pages"),
    "PyTorch on TCP, pages": lambda c: tensors.transfer(c, "torch", "pages"),
    "Python, pages": lambda c: tensors.transfer(c, "metaroce", "pages"),
    "udp, beside Python": lambda c: c.ours(f"{WRITES} 1M"),
    "udp, 256 MiB, beside Python": lambda c: c.ours(f"{WRITES} 256M"),
    "Python, tensor": lambda c: tensors.transfer(c, "metaroce", "tensor"),
    "PyTorch on TCP, tensor": lambda c: tensors.transfer(c, "torch", "tensor"),
}

# With --against, these also run on the other build, as "NAME, before".
AGAINST = ["udp", "udp send, 8 B", "udp rate", "ib_write_bw", "ib_write_lat, 8 B"]


def for_size(size: int, if_small: dict[str, str]) -> dict[str, str]:
    return if_small if size <= 4096 else UCX_FOR_BULK


SWEEPS: dict[str, dict[str, SizedJob]] = {
    "gbps": {
        "metaroce dpdk": lambda c, size: c.ours(f"{WRITES} {size} -t 1024 {DPDK}"),
        "metaroce udp": lambda c, size: c.ours(f"{WRITES} {size} -t 1024"),
        "UCX tagged": lambda c, size: c.ucx("tag_bw", size, for_size(size, UCX_FOR_RATE)),
        "UCX put": lambda c, size: c.ucx("ucp_put_bw", size, for_size(size, UCX_FOR_RATE)),
    },
    "p50_us": {
        "metaroce dpdk": lambda c, size: c.ours(f"{SENDS} {size} {DPDK}"),
        "metaroce udp": lambda c, size: c.ours(f"{SENDS} {size}"),
        "UCX tagged": lambda c, size: c.ucx("tag_lat", size, for_size(size, {})),
    },
}


@dataclass(frozen=True)
class Target:
    """A bound on a figure, or on its ratio to another job's in the same round.

    Without a bound, the ratio is only shown.
    """

    figure: str
    job: str
    other: str | None
    at_least: float | None = None
    at_most: float | None = None


TARGETS = [
    Target("gbps", "udp", "UCX tagged", at_least=1),
    Target("gbps", "udp", "UDP limit", at_least=0.85),
    Target("gbps", "udp", "UCX put"),
    Target("gbps", "udp", "rxd", at_least=8),
    Target("gbps", "udp, 8 planes", "udp", at_least=0.9),
    Target("gbps", "udp, 1% loss", "udp", at_least=0.9),
    Target("gbps", "udp, 4,000 QPs", "udp", at_least=0.9),
    Target("gbps", "ib_write_bw", "udp", at_least=0.9),
    Target("gbps", "dpdk", "UCX tagged", at_least=1.25),
    Target("gbps", "dpdk", "DPDK limit", at_least=0.85),
    Target("p50_us", "udp send, 8 B", "UDP limit, 8 B", at_most=1.4),
    Target("p50_us", "udp send, 8 B", "UCX tagged, 8 B", at_most=0.85),
    Target("p99_us", "udp send, 8 B", "UCX tagged, 8 B", at_most=0.85),
    Target("p50_us", "ib_write_lat, 8 B", "UCX put, 8 B", at_most=1),
    Target("p50_us", "dpdk send, 8 B", "UCX tagged, 8 B", at_most=0.25),
    Target("p99_us", "takeover", None, at_most=1000),
    Target("per_s", "udp rate", "UCX tagged rate", at_least=8),
    Target("gbps", "udp, PSP", "udp, beside PSP", at_least=0.7),
    Target("gbps", "udp, PSP", "TLS on TCP", at_least=1),
    Target("gbps", "dpdk, PSP", "dpdk, beside PSP", at_least=0.7),
    Target("p50_us", "udp send, 8 B, PSP", "udp send, 8 B"),
    Target("per_s", "udp rate, PSP", "udp rate"),
    Target("gbps", "UCX on the drop-in", "UCX tagged"),
    Target("p50_us", "UCX on the drop-in, 8 B", "UCX tagged, 8 B"),
    Target("per_s", "UCX on the drop-in, rate", "UCX tagged rate"),
    *(
        Target("gbps", f"Gloo, {words}", f"Gloo on TCP, {words}", 1.3 if size == 64 * MIB else 1)
        for words, size in ALL_REDUCE_SIZES.items()
    ),
    Target("gbps", "Gloo, 8 B, unpinned", "Gloo on TCP, 8 B, unpinned", at_least=1),
    Target("gbps", "Python, pages", "udp, beside Python", at_least=0.9),
    Target("gbps", "Python, pages", "udp, 256 MiB, beside Python", at_least=0.9),
    Target("gbps", "Python, pages", "PyTorch on TCP, pages", at_least=1),
    Target("gbps", "Python, pages", "PyTorch on TCP, pages, packed", at_least=1),
    Target("gbps", "Python, tensor", "udp, beside Python", at_least=0.9),
    Target("gbps", "Python, tensor", "udp, 256 MiB, beside Python", at_least=0.9),
    Target("gbps", "Python, tensor", "PyTorch on TCP, tensor", at_least=1),
    *(Target("gbps", f"shards, {n}", "shards, 1", at_least=0.85 * n) for n in (2, 4, 8)),
    Target("gbps", "udp", "udp, before", at_least=0.98),
    Target("gbps", "ib_write_bw", "ib_write_bw, before", at_least=0.98),
    Target("per_s", "udp rate", "udp rate, before", at_least=0.98),
    Target("p50_us", "udp send, 8 B", "udp send, 8 B, before", at_most=1.02),
    Target("p50_us", "ib_write_lat, 8 B", "ib_write_lat, 8 B, before", at_most=1.02),
    Target("ns", "qps_400", "qps_40", at_most=1.3),
    Target("ns", "qps_4000", "qps_400", at_most=1.3),
    Target("ns", "tags_250", "tags_25", at_most=1.3),
    Target("ns", "regions_10000", "regions_1000", at_most=1.3),
    Target("allocations", "write_1MiB", None, at_most=0),
    Target("instructions", "write_1MiB, counted", None, at_most=600),
    Target("instructions", "write_8B, counted", None, at_most=1200),
    Target("bytes", "idle", None, at_most=8192),
]

"""Times Gloo's all-reduce between two ranks on loopback, over MetaRoCE or Gloo's own TCP."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from contenders import Failure, Figures, run

MOST_ITERATIONS = 1_000_000  # That `metaroce validate` takes.
Cpus = tuple[int | str, int | str]  # Of each rank, as taskset takes them.
PORTS = itertools.count(28000)
FASTEST_US: dict[tuple[Path, Cpus, str, int], float] = {}


def measure(build: Path, cpus: Cpus, count: int, transport: str, size: int) -> Figures:
    flags = f"--ranks 2 -t all_reduce -b {size} -e {size} -n {count} --timeout 20 --json"
    flags += f" --root 127.0.0.1 --bind 127.0.0.1 -p {next(PORTS)} --planes 127.0.0.1"
    flags += {"metaroce": "", "tcp": " --tcp"}[transport]
    validate = [str(build / "bin" / "metaroce"), "validate", *flags.split()]
    ranks = [["taskset", "-c", str(cpu), *validate, "--rank", str(i)] for i, cpu in enumerate(cpus)]
    # A rank fails if a sum is wrong.
    with ThreadPoolExecutor(len(ranks)) as pool:
        output, _ = pool.map(run, ranks)
    report = json.loads(output)
    if (transport == "metaroce") != (report["bytes_received"] >= size * count):
        raise Failure(f"the counters do not fit the transport {transport}: {report}")
    (result,) = report["collectives"]
    return {"gbps": 8 * result["busbw_gbytes_per_s"], "p50_us": result["time_us"]}


def all_reduce(build: Path, cpus: Cpus, seconds: float, transport: str, size: int) -> Figures:
    """Gives the bus bandwidth, and as "p50_us" the mean time of one all-reduce.

    The command takes a count, so the best time so far says how many fill `seconds`.
    """
    key = (build, cpus, transport, size)
    if key not in FASTEST_US:
        count = max(2, min(50, (64 << 20) // size))
        FASTEST_US[key] = measure(build, cpus, count, transport, size)["p50_us"]
    count = max(3, min(MOST_ITERATIONS, round(1e6 * seconds / FASTEST_US[key])))
    figures = measure(build, cpus, count, transport, size)
    FASTEST_US[key] = min(FASTEST_US[key], figures["p50_us"])
    return figures

"""The figures that come from the microbenchmarks: the engine alone, shards and takeover."""

import json
import re
import tempfile
from pathlib import Path

from contenders import Failure, Figures, run

# Work on the payload, and the benchmark's own loop and provider.
NOT_THE_ENGINE = re.compile(r"libisal|mem(cpy|move)|Crc|Mcrc|Fold|^\S* metaroce::bench::")
COUNTERS = ["allocations", "packets", "bytes", "p50_us", "p99_us", "p999_us"]


def cases(program: Path, pattern: str, seconds: float, under: list[str]) -> dict[str, Figures]:
    flags = [f"--benchmark_filter={pattern}", f"--benchmark_min_time={seconds:f}"]
    report = json.loads(run([*under, str(program), *flags, "--benchmark_format=json"]))
    found = {}
    for case in report["benchmarks"]:
        if case.get("error_occurred"):
            raise Failure(f"{case['name']}: {case['error_message']}")
        figures = {key: case[key] for key in COUNTERS if key in case}
        if "per_packet" in case:
            figures["ns"] = case["per_packet"] * 1e9
        if "bytes_per_second" in case:
            figures["gbps"] = case["bytes_per_second"] * 8e-9
        found[case["name"].split("/")[1]] = figures
    return found


def timed(program: Path, seconds: float) -> dict[str, Figures]:
    return cases(program, "^Engine/(write_|ping|qps|tags|regions)", seconds, [])


def shards(program: Path, seconds: float) -> dict[str, Figures]:
    """For each count of threads that the machine has cores for."""
    found = cases(program, "^Shards/", seconds, [])
    return {f"shards, {name}": figures for name, figures in found.items()}


def takeover(program: Path, seconds: float) -> Figures:
    """The whole time of a write to a target that has just stopped polling."""
    (figures,) = cases(program, "^Takeover", seconds, []).values()
    return figures


def idle_queue_pair(program: Path) -> dict[str, Figures]:
    return cases(program, "^IdleQueuePair", 1, [])


def instructions(program: Path, case: str) -> Figures:
    """For each packet, at both ends together."""
    with tempfile.NamedTemporaryFile("r") as profile:
        callgrind = [
            "valgrind",
            "--tool=callgrind",
            "--toggle-collect=*MeasuredStream*",
            "--compress-strings=no",
            f"--callgrind-out-file={profile.name}",
        ]
        packets = cases(program, f"^Engine/{case}$", 1e-6, callgrind)[case]["packets"]
        total = 0
        library = previous = ""
        counts = False
        for line in profile:
            if line.startswith("ob="):
                library = line[3:].strip()
            elif line.startswith("fn="):
                counts = not NOT_THE_ENGINE.search(f"{Path(library).name} {line[3:]}")
            # The line after a call has the cost of the function called, which is counted there.
            elif counts and line[0] in "0123456789+-*" and not previous.startswith("calls="):
                total += sum(int(cost) for cost in line.split()[1:2])
            previous = line
    return {"instructions": total / packets}

#!/usr/bin/python3
"""Measures metaroce beside UCX, libfabric and the bare limits, on a loopback of its own.

A machine's speed drifts, so each round runs every job, and a ratio is taken within its round.
"""

import argparse
import json
import os
import platform
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import engine
import report
from contenders import Contenders, Failure, Figures, PeerFailure, run
from plan import AGAINST, JOBS, SWEEPS

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ["fi_pingpong", "ib_write_lat", "ip", "taskset", "ucx_perftest", "unshare", "valgrind"]
SKIPPED = 77
TRIES = 4


def positive(text: str) -> float:
    if not 0 < float(text) < 1 << 31:
        raise argparse.ArgumentTypeError(f"{text} is not above 0 and below 2^31")
    return float(text)


def count(text: str) -> int:
    return int(positive(str(int(text))))


def pattern(text: str) -> "re.Pattern[str]":
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text} is no regular expression: {error}") from error


def read_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    add = parser.add_argument
    add("-r", "--rounds", type=count, default=7, help="of the table (7); the plots get a third")
    add("-D", "--seconds", type=positive, default=0.5, help="for each run (0.5); plots get a third")
    sizes = [8, 64, 512, 4096, 32768, 262144, 1048576]
    add("--sizes", type=count, nargs="*", default=sizes, help="in bytes, for the plots; or none")
    add("--only", type=pattern, default="", help="a pattern for jobs, 'engine' and 'shards'")
    add("--against", type=Path, metavar="BUILD", help="another commit's build, to compare with")
    add("--cpus", type=int, nargs=2, help="the client's and the server's (the first two)")
    add("--build", type=Path, default=ROOT / "build", help="where the programs were built")
    add("--out", type=Path, help="the directory for results.json and the plots (BUILD/results)")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def enter_namespace() -> None:
    """The peers listen on every address, so they get a network with none but loopback."""
    unshare = ["unshare", "--net"] + ["--map-root-user"] * (os.geteuid() != 0)
    if missing := [tool for tool in TOOLS if shutil.which(tool) is None]:
        print(f"bench: {', '.join(missing)} missing; ./run bench installs all", file=sys.stderr)
        sys.exit(SKIPPED)
    try:
        run([*unshare, "true"])
    except Failure as error:
        print(f"bench: it takes root, or user namespaces: {error}", file=sys.stderr)
        sys.exit(SKIPPED)
    os.execvp("unshare", [*unshare, sys.executable, "-B", *sys.argv, "--inside"])


def attempt(name: str, job: Callable[[], Figures]) -> Figures:
    for _ in range(TRIES - 1):
        try:
            return job()
        except PeerFailure as error:
            print(f"bench: trying {name} again: {error}", file=sys.stderr)
    return job()


def measure_table(flags: argparse.Namespace, contenders: Contenders) -> report.Runs:
    micro = flags.build / "bin/microbenchmarks"
    runs: report.Runs = {}
    for number in range(1, flags.rounds + 1):
        print(f"bench: round {number} of {flags.rounds}", file=sys.stderr)
        found = {}
        for name in filter(flags.only.search, JOBS):
            builds = {name: contenders}
            if flags.against and name in AGAINST:
                other = replace(contenders, metaroce=flags.against / "bin/metaroce")
                builds[f"{name}, before"] = other
            # Neither build always goes first.
            for label, build in sorted(builds.items(), reverse=number % 2 == 0):
                found[label] = attempt(label, partial(JOBS[name], build))
        if flags.only.search("shards"):
            found |= engine.shards(micro, flags.seconds)
        if flags.only.search("engine"):
            found |= engine.timed(micro, flags.seconds / 5)
        for name, figures in found.items():
            runs.setdefault(name, []).append(figures)
    if flags.only.search("engine"):
        runs |= {name: [each] for name, each in engine.idle_queue_pair(micro).items()}
        for case in ("write_1MiB", "write_8B"):
            runs[f"{case}, counted"] = [engine.instructions(micro, case)]
    return runs


def measure_sweep(flags: argparse.Namespace, contenders: Contenders, figure: str) -> report.Sweep:
    print(f"bench: {figure} over message size", file=sys.stderr)
    values: dict[str, dict[int, list[float]]] = {}
    for size in sorted(set(flags.sizes)) * -(-flags.rounds // 3):
        for name, job in SWEEPS[figure].items():
            if flags.only.search(name):
                found = attempt(name, partial(job, contenders, size))
                values.setdefault(name, {}).setdefault(size, []).append(found[figure])
    return {
        name: {size: report.spread(each) for size, each in points.items()}
        for name, points in values.items()
    }


def main() -> None:
    flags = read_flags()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for program in (flags.build / "bin/metaroce", flags.build / "bin/microbenchmarks"):
        if not program.exists():
            raise Failure(f"there is no {program}; ./run bench builds it")
    if flags.against and not (flags.against / "bin/metaroce").exists():
        raise Failure(f"--against names no build: there is no {flags.against}/bin/metaroce")
    if not any(flags.only.search(name) for name in [*JOBS, "engine", "shards"]):
        raise Failure(f"--only matches none of: engine; shards; {'; '.join(JOBS)}")
    if not flags.inside:
        enter_namespace()
    run(["ip", "link", "set", "lo", "up"])
    for name in [name for name in os.environ if name.startswith(("METAROCE_", "UCX_", "FI_"))]:
        del os.environ[name]
    out = flags.out or flags.build / "results"
    out.mkdir(parents=True, exist_ok=True)
    first, second, *_ = flags.cpus or 2 * sorted(os.sched_getaffinity(0))
    metaroce = flags.build / "bin/metaroce"

    runs = measure_table(flags, Contenders(metaroce, (first, second), flags.seconds))
    figures, ratios = report.summarize(runs), report.compare(runs)
    print(report.table(figures, ratios), flush=True)
    brief = Contenders(metaroce, (first, second), flags.seconds / 3)
    sweeps = {figure: measure_sweep(flags, brief, figure) for figure in SWEEPS}

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    results = {
        "processor": model[1] if model else platform.machine(),
        "kernel": platform.release(),
        "rounds": flags.rounds,
        "seconds": flags.seconds,
        "figures": figures,
        "ratios": ratios,
        "targets": report.judge(runs),
        "sweeps": sweeps,
        "runs": runs,
    }
    (out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    for figure, sweep in sweeps.items():
        if sweep:
            report.plot(figure, sweep, out)
    print(f"bench: the results are in {out}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (Failure, OSError) as failure:
        sys.exit(f"bench: {failure}")

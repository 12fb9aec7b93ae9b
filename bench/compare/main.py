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
import tensors
from contenders import Contenders, Failure, Figures, PeerFailure, run, ucx_release
from plan import AGAINST, JOBS, SWEEPS

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ["fi_pingpong", "ib_write_lat", "ip", "taskset", "ucx_perftest", "unshare", "valgrind"]
CONDA_FORGE_UCX = ROOT / "build-conda/openmpi/bin/ucx_perftest"
MICROBENCHMARKS = ["engine", "shards", "takeover"]
SIZES = [8, 64, 512, 4096, 32768, 262144, 1048576]
SKIPPED = 77
TRIES = 4

Releases = dict[str, Path]  # Each ucx_perftest, by its version.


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
    add("-D", "--seconds", type=positive, default=0.25, help="of a run (0.25); plots get a third")
    add("--sizes", type=count, nargs="*", help="in bytes, for the plots (8 to 1048576); or none")
    add("--only", type=pattern, help="a pattern for jobs, as '^udp$|Gloo'; plots then need --sizes")
    add("--list", action="store_true", help="print the names of the jobs")
    add("--against", type=Path, metavar="BUILD", help="another commit's build, to compare with")
    add("--cpus", type=int, nargs=2, help="the client's and the server's (the first two)")
    add("--build", type=Path, default=ROOT / "build", help="where the programs were built")
    add("--out", type=Path, help="the directory for results.json and the plots (BUILD/results)")
    add("--inside", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.sizes is None:
        flags.sizes = [] if flags.only else SIZES
    flags.only = flags.only or pattern("")
    return flags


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


def find_ucx() -> Releases:
    programs = [Path(shutil.which("ucx_perftest") or "ucx_perftest")]
    if CONDA_FORGE_UCX.exists():
        programs.append(CONDA_FORGE_UCX)
    else:
        why = "./run bench installs it if you have micromamba"
        print(f"bench: going on without conda-forge's UCX; {why}", file=sys.stderr)
    return {ucx_release(program): program for program in programs}


def choose_jobs(flags: argparse.Namespace) -> list[str]:
    names = list(filter(flags.only.search, JOBS))
    optional: dict[str, Callable[[], object]] = {
        "Gloo": (flags.build / "lib/metaroce/libmetaroce-collectives.so").exists,
        "Python": (flags.build / "python/metaroce").exists,
        "PyTorch": tensors.python_with_torch,
    }
    for part, is_there in optional.items():
        others = [name for name in names if not name.startswith(part)]
        if others != names and not is_there():
            print(f"bench: going on without the jobs of {part}, which is missing", file=sys.stderr)
            names = others
    return names


def variants(name: str, contenders: Contenders, ucx: Releases) -> dict[str, Contenders]:
    """What a job runs on, by the name that its figures get."""
    if not name.startswith("UCX"):
        return {name: contenders}
    return {
        f"{name} ({version})": replace(contenders, ucx_perftest=program)
        for version, program in ucx.items()
    }


def measure_table(flags: argparse.Namespace, contenders: Contenders, ucx: Releases) -> report.Runs:
    micro = flags.build / "bin/microbenchmarks"
    names = choose_jobs(flags)
    runs: report.Runs = {}
    for number in range(1, flags.rounds + 1):
        print(f"bench: round {number} of {flags.rounds}", file=sys.stderr)
        found = {}
        for name in names:
            builds = variants(name, contenders, ucx)
            if flags.against and name in AGAINST:
                builds[f"{name}, before"] = replace(contenders, build=flags.against)
            # Neither build always goes first.
            for label, build in sorted(builds.items(), reverse=number % 2 == 0):
                found[label] = attempt(label, partial(JOBS[name], build))
        if flags.only.search("shards"):
            found |= engine.shards(micro, flags.seconds)
        if flags.only.search("engine"):
            found |= engine.timed(micro, flags.seconds / 5)
        for name, figures in found.items():
            runs.setdefault(name, []).append(figures)
    for name in names:
        runs[name] = report.fastest([runs[label] for label in variants(name, contenders, ucx)])
    if flags.only.search("takeover"):
        # In one run, since the 99.9th percentile takes a thousand writes, each after a wait.
        runs["takeover"] = [engine.takeover(micro, min(15 * flags.rounds * flags.seconds, 22))]
    if flags.only.search("engine"):
        runs |= {name: [each] for name, each in engine.idle_queue_pair(micro).items()}
        for case in ("write_1MiB", "write_8B", "write_8B_singly"):
            runs[f"{case}, counted"] = [engine.instructions(micro, case)]
    return runs


def measure_sweep(
    flags: argparse.Namespace, contenders: Contenders, ucx: Releases, figure: str
) -> report.Sweep:
    if not flags.sizes:
        return {}
    print(f"bench: {figure} over message size", file=sys.stderr)
    runs: dict[tuple[str, int], report.Runs] = {}
    for size in sorted(set(flags.sizes)) * -(-flags.rounds // 3):
        for name in filter(flags.only.search, SWEEPS[figure]):
            for label, build in variants(name, contenders, ucx).items():
                found = attempt(label, partial(SWEEPS[figure][name], build, size))
                runs.setdefault((name, size), {}).setdefault(label, []).append(found)
    sweep: report.Sweep = {}
    for (name, size), point in runs.items():
        rounds = report.fastest(list(point.values()))
        sweep.setdefault(name, {})[size] = report.spread([each[figure] for each in rounds])
    return sweep


def main() -> None:
    flags = read_flags()
    if flags.list:
        print(*JOBS, *MICROBENCHMARKS, sep="\n")
        return
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for program in (flags.build / "bin/metaroce", flags.build / "bin/microbenchmarks"):
        if not program.exists():
            raise Failure(f"there is no {program}; ./run bench builds it")
    if flags.against and not (flags.against / "bin/metaroce").exists():
        raise Failure(f"--against names no build: there is no {flags.against}/bin/metaroce")
    if not any(flags.only.search(name) for name in [*JOBS, *MICROBENCHMARKS]):
        raise Failure(f"--only matches none of: {'; '.join([*MICROBENCHMARKS, *JOBS])}")
    if not flags.inside:
        enter_namespace()
    run(["ip", "link", "set", "lo", "up"])
    for name in [name for name in os.environ if name.startswith(("METAROCE_", "UCX_", "FI_"))]:
        del os.environ[name]
    out = flags.out or flags.build / "results"
    out.mkdir(parents=True, exist_ok=True)
    first, second, *_ = flags.cpus or 2 * sorted(os.sched_getaffinity(0))
    ucx = find_ucx()

    runs = measure_table(flags, Contenders(flags.build, (first, second), flags.seconds), ucx)
    figures, ratios = report.summarize(runs), report.compare(runs)
    print(report.table(figures, ratios), flush=True)
    brief = Contenders(flags.build, (first, second), flags.seconds / 3)
    sweeps = {figure: measure_sweep(flags, brief, ucx, figure) for figure in SWEEPS}

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    results = {
        "processor": model[1] if model else platform.machine(),
        "kernel": platform.release(),
        "ucx": list(ucx),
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

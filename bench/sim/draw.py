#!/usr/bin/env python3
"""Compares congestion controllers on scenarios drawn at random.

In each, a few QPs between different hosts share one link on each plane. Rates, round trips,
buffers, marking, random loss, burst sizes and start times are drawn from the seed.
"""

import argparse
import json
import math
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

FRAME_BITS = 8 * (4096 + 52 + 86)
FIGURES = ("window_share_of_ideal", "window_jain_index", "dropped")


def spread(dice: random.Random, low: float, high: float) -> float:
    return math.exp(dice.uniform(math.log(low), math.log(high)))


def draw(seed: int) -> tuple[str, str]:
    """Returns a scenario's description and its text."""
    dice = random.Random(seed)
    qps = dice.choice([1, 2, 2, 3, 4, 6, 8])
    planes = dice.choice([1, 1, 2, 4])
    software = dice.random() < 0.4
    gbps = dice.choice([0.1, 0.5, 2, 10] if software else [10, 25, 100])
    host_gbps = gbps * dice.choice([1, 2, 10 if software else 4])
    packet_us = FRAME_BITS / gbps / 1e3
    path = spread(dice, 10, 600 / planes)
    buffer = spread(dice, 24, 600 / planes)
    ecn = dice.random() < 0.3
    loss = dice.choice([0, 0, 0, 0.001, 0.01])
    farthest = dice.choice([1, 1, 2, 5])
    rtt_us = path * packet_us
    end_us = (300 * (farthest * path + min(buffer, 40 * qps)) + 20000) * packet_us / 2

    def kib(packets: float) -> str:
        return f'"{round(packets * FRAME_BITS / 8192)}KiB"'

    lines = [
        f'version = 1\nlimit = "{10 * end_us + 1e6:.0f}us"\nsample = "{end_us / 200:.0f}us"',
        f"[fabric]\nhosts = {2 * qps}\nhosts_per_leaf = {qps}\nspines = 1\nplanes = {planes}",
        f'link_gbps = {host_gbps}\nspine_gbps = {gbps}\nlink_delay = "{rtt_us * 125:.0f}ns"',
        f"buffer = {kib(buffer)}\necn = {str(ecn).lower()}",
        f"ecn_min = {kib(buffer / 8)}\necn_max = {kib(buffer / 2)}",
    ]
    if software:
        lines.append("burst = 15\nhide_link_rates = true")
    for qp in range(qps):
        start_us = dice.uniform(0, 0.4 * end_us) if qp > 0 else 0
        lines.append(
            f"[[traffic]]\nfrom = {qp}\nto = {qps + qp}\n"
            f'start = "{start_us:.0f}us"\nduration = "{end_us - start_us:.0f}us"'
        )
        if farthest > 1:
            more_us = dice.uniform(0, farthest - 1) * rtt_us / 2
            lines.append(f'[[distance]]\nhosts = {qps + qp}\ndelay = "{more_us * 1e3:.0f}ns"')
    if loss:
        lines.append(f'[[fault]]\nkind = "loss"\nloss = {loss}')
    lines.append(f'[window]\nfrom = "{0.65 * end_us:.0f}us"\nto = "{0.99 * end_us:.0f}us"')
    description = (
        f"{seed:4} {qps} QPs {planes} x {gbps:3} of {host_gbps:4g} Gbit/s,"
        f" path {path:3.0f} x {farthest} buffer {buffer:3.0f}"
        f" {'ecn' if ecn else '   '} {'udp' if software else '   '} loss {loss:<5}"
    )
    return description, "\n".join(lines) + "\n"


def simulate(metaroce: str, text: str, controllers: str) -> dict[str, list[float]]:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        file.write(text)
        file.flush()
        command = [metaroce, "sim", file.name, "--json", "--controller", controllers]
        try:
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        except OSError as error:
            sys.exit(f"cannot run {metaroce}: {error.strerror}")
    if done.returncode != 0:
        sys.exit(f"this scenario failed:\n{text}")
    try:
        return {
            entry["controller"]: [entry["summary"][figure]["median"] for figure in FIGURES]
            for entry in json.loads(done.stdout)["controllers"]
        }
    except (ValueError, KeyError, TypeError):
        sys.exit(f"{metaroce} did not print the JSON of metaroce sim")


def print_row(first: str, cells: Iterable[str]) -> None:
    print(first, *(f"{cell:>21}" for cell in cells), sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[2] / "build/bin/metaroce"
    parser.add_argument("-m", "--metaroce", default=str(built), help="the command to run")
    parser.add_argument("-c", "--controller", default="telemetry,baseline", help="between commas")
    parser.add_argument("-n", "--count", type=int, default=100, help="how many scenarios")
    parser.add_argument("--seed", type=int, default=1, help="that of the first scenario")
    parser.add_argument("--show", action="store_true", help="only print the first scenario")
    flags = parser.parse_args()
    if flags.count < 1:
        parser.error(f"--count takes 1 or more, not {flags.count}")
    if flags.show:
        print(draw(flags.seed)[1], end="")
        return
    if not shutil.which(flags.metaroce):
        parser.error(f"there is no command {flags.metaroce}; do ./run build, or name it with -m")

    results = []
    for seed in range(flags.seed, flags.seed + flags.count):
        description, text = draw(seed)
        results.append(simulate(flags.metaroce, text, flags.controller))
        if seed == flags.seed:
            print_row(" " * len(description), results[0])
            print_row("seed".ljust(len(description)), ["of ideal Jain dropped"] * len(results[0]))
        print_row(description, (f"{a:.1%} {b:5.3f} {c:7.2%}" for a, b, c in results[-1].values()))
    for name in results[0]:
        columns = [sorted(column) for column in zip(*(r[name] for r in results), strict=True)]
        tenth = len(results) // 10
        a, b, c = (statistics.mean(column) for column in columns)
        print(
            f"{name}: mean {a:.1%} {b:.3f} {c:.2%}; worst tenth begins at"
            f" {columns[0][tenth]:.1%} {columns[1][tenth]:.3f} {columns[2][-1 - tenth]:.2%}"
        )


if __name__ == "__main__":
    main()

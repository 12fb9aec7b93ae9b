"""Turns the runs into medians with their spread, a table and plots."""

import statistics
from dataclasses import asdict
from pathlib import Path
from typing import Any

from contenders import Figures
from plan import TARGETS

Runs = dict[str, list[Figures]]  # For each job, one entry a round.
Spread = dict[str, float]
Sweep = dict[str, dict[int, Spread]]  # By contender and message size.

LATENCIES = ["p50_us", "p99_us", "p999_us"]
SHOWN = ["gbps", "per_s", *LATENCIES, "ns", "instructions", "allocations", "bytes"]
RATES = {"gbps", "per_s"}  # Of every other figure, less is better.
PLOTS = {
    "gbps": ("bandwidth.svg", "Goodput, Gbit/s"),
    "p50_us": ("latency.svg", "Half a round trip, µs"),
}


def spread(values: list[float]) -> Spread:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def fastest(releases: list[list[Figures]]) -> list[Figures]:
    """Takes each figure's rounds from the release whose median is best in that figure.

    The best of each round would add the noise to the figure.
    """
    best = {}
    for figure in releases[0][0]:
        series = [[each[figure] for each in rounds] for rounds in releases]
        best[figure] = (max if figure in RATES else min)(series, key=statistics.median)
    return [dict(zip(best, values, strict=True)) for values in zip(*best.values(), strict=True)]


def summarize(runs: Runs) -> dict[str, dict[str, Spread]]:
    return {
        job: {figure: spread([each[figure] for each in rounds]) for figure in rounds[0]}
        for job, rounds in runs.items()
    }


def compare(runs: Runs) -> list[dict[str, Any]]:
    """Each job against its peer, within each round. Above 1, the job is the better."""
    ratios = []
    for target in TARGETS:
        if target.job not in runs or target.other not in runs:
            continue
        ours, theirs = (
            [each[target.figure] for each in runs[job]] for job in (target.job, target.other)
        )
        over, under = (ours, theirs) if target.figure in RATES else (theirs, ours)
        names = {"figure": target.figure, "job": target.job, "other": target.other}
        ratios.append(names | spread([a / b for a, b in zip(over, under, strict=True)]))
    return ratios


def judge(runs: Runs) -> list[dict[str, Any]]:
    """Holds the runs to the plan's bounds. Only results.json has this, for scripts."""
    verdicts = []
    for target in TARGETS:
        if target.job not in runs or (target.other and target.other not in runs):
            continue
        if target.at_least is None and target.at_most is None:
            continue
        values = [each[target.figure] for each in runs[target.job]]
        if target.other:
            others = [each[target.figure] for each in runs[target.other]]
            values = [ours / theirs for ours, theirs in zip(values, others, strict=True)]
        median = statistics.median(values)
        too_low = target.at_least is not None and median < target.at_least
        too_high = target.at_most is not None and median > target.at_most
        verdicts.append(asdict(target) | spread(values) | {"met": not (too_low or too_high)})
    return verdicts


def in_words(numbers: Spread) -> str:
    median, least, most = (
        f"{numbers[key]:,.{0 if numbers['median'] >= 100 else 2}f}"
        for key in ("median", "min", "max")
    )
    return median if least == most else f"{median} ({least} to {most})"


def table(figures: dict[str, dict[str, Spread]], ratios: list[dict[str, Any]]) -> str:
    lines = []
    for job, found in figures.items():
        cells = [f"{name} {in_words(found[name])}" for name in SHOWN if name in found]
        lines.append(f"{job:32} {'; '.join(cells)}")
    if ratios:
        lines += ["", "Ratios within rounds; above 1, the first is faster:"]
    for each in ratios:
        what = f"{each['figure']}: {each['job']} against {each['other']}"
        lines.append(f"{what:64} {in_words(each)}")
    return "\n".join(lines)


def size_in_words(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def plot(figure: str, sweep: Sweep, directory: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    name, label = PLOTS[figure]
    canvas = Figure(figsize=(8, 4), layout="constrained")
    axes = canvas.subplots()
    for contender, points in sweep.items():
        medians, least, most = (
            [p[key] for p in points.values()] for key in ("median", "min", "max")
        )
        ours = contender.startswith("metaroce")
        (line,) = axes.plot(list(points), medians, "o-" if ours else ".--", label=contender)
        axes.fill_between(list(points), least, most, color=line.get_color(), alpha=0.12, lw=0)
    sizes = sorted({size for points in sweep.values() for size in points})
    axes.set(xscale="log", yscale="log", xlabel="Message size", ylabel=label)
    axes.set_xticks(sizes, [size_in_words(size) for size in sizes])
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        canvas.savefig(directory / name, metadata={"Date": None})

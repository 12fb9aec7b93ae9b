"""Draws a run, runs side by side or a sweep, from the data that `metaroce sim --plot` wrote.

Usage: python3 plot.py DATA.json PICTURE.png
"""

import json
import math
import sys
import textwrap
from collections.abc import Callable, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Data = dict[str, Any]

# More than a picture has pixels for would only blur it.
MAX_POINTS = 1000
MAX_LEGEND = 16
# Over fewer, goodput would show little but whether a packet happened to arrive.
BYTES_FOR_GOODPUT = 256 * 1024


class Units(NamedTuple):
    """What the data's milliseconds, Gbit/s and microseconds are multiplied by."""

    time: float
    rate: float
    rtt: float


def load(path: Path) -> Data:
    data: Data = json.loads(path.read_text(encoding="utf-8"))
    return data


def plain(text: str) -> str:
    # Between two dollar signs, matplotlib would look for a formula.
    return text.replace("$", r"\$")


def color(index: int, count: int) -> Any:
    return colormaps["tab10"](index) if count <= 10 else colormaps["tab20"](index % 20)


def scaled(values: list[float], factor: float) -> list[float]:
    return [value * factor for value in values]


def total(planes: list[list[float]]) -> list[float]:
    return [sum(sample) for sample in zip(*planes)]


def samples_for_goodput(gbps: list[float], interval_ms: float) -> int:
    """At most a twentieth of the run, so that changes still show."""
    run_bytes = sum(gbps) * interval_ms * 1e6 / 8
    return max(1, int(len(gbps) * BYTES_FOR_GOODPUT / max(run_bytes, 20 * BYTES_FOR_GOODPUT)))


def moving_mean(values: list[float], span: int) -> list[float]:
    sums = [0, *accumulate(values)]
    starts = (i - span // 2 for i in range(len(values)))
    bounds = ((max(0, start), min(start + span, len(values))) for start in starts)
    return [(sums[end] - sums[start]) / (end - start) for start, end in bounds]


def draw_samples(
    axes: Axes,
    interval: float,
    values: list[float],
    merge: Callable[[Sequence[float]], float],
    **style: Any,
) -> None:
    step = max(1, math.ceil(len(values) / MAX_POINTS))
    starts = range(0, len(values), step)
    times = [min(i + step, len(values)) * interval for i in starts]
    axes.plot(times, [merge(values[i : i + step]) for i in starts], lw=1, **style)


def draw_planes(panels: dict[str, Axes], run: Data, units: Units) -> None:
    interval = run["interval_ms"] * units.time
    goodput = [scaled(plane, units.rate) for plane in run["goodput_gbps"]]
    ideal = scaled(total(run["ideal_gbps"]), units.rate)
    span = samples_for_goodput(total(run["goodput_gbps"]), run["interval_ms"])
    busiest = max(run["goodput_gbps"], key=sum)
    plane_span = samples_for_goodput(busiest, run["interval_ms"])
    mean = moving_mean(total(goodput), span)
    draw_samples(panels["total"], interval, mean, fmean, color="black", label="goodput")
    draw_samples(panels["total"], interval, ideal, fmean, color="gray", ls="--", label="ideal")
    for plane, rates in enumerate(goodput):
        style = {"color": color(plane, len(goodput)), "label": f"plane {plane}"}
        if "planes" in panels:
            draw_samples(panels["planes"], interval, moving_mean(rates, plane_span), fmean, **style)
        kib = scaled(run["queue_bytes"][plane], 1 / 1024)
        draw_samples(panels["queues"], interval, kib, max, **style)


def draw_qps(panels: dict[str, Axes], run: Data, units: Units) -> None:
    for index, qps in enumerate(run["qps"]):
        times = scaled(qps["time_ms"], units.time)
        shade = color(index, len(run["qps"]))
        several = qps["qps"] > 1
        label = f"{qps['name']}: {qps['qps']:,} QPs,\nmedian and range" if several else qps["name"]
        for key, factor in (("goodput_gbps", units.rate), ("qwnd", 1), ("rtt_us", units.rtt)):
            if key not in panels:
                continue
            # An RTT of 0 has not been measured.
            low, median, high = (
                [value * factor if value or key != "rtt_us" else math.nan for value in qps[key][of]]
                for of in ("min", "median", "max")
            )
            panels[key].plot(times, median, color=shade, lw=1, label=label)
            if several:
                panels[key].fill_between(times, low, high, color=shade, alpha=0.2, lw=0)
        if len(run["qps"]) == 1:
            in_flight = qps["in_flight"]["median"]
            panels["qwnd"].plot(times, in_flight, color="orange", lw=1, zorder=1, label="in flight")


def choose_units(runs: list[Data]) -> Units:
    ms = max(len(run["goodput_gbps"][0]) * run["interval_ms"] for run in runs)
    gbps = max(max(total(run["ideal_gbps"]), default=0) for run in runs)
    us = max(max(qps["rtt_us"]["max"], default=0) for run in runs for qps in run["qps"])
    return Units(1e-3 if ms > 2000 else 1, 1e3 if gbps < 1 else 1, 1e-3 if us > 2000 else 1)


def while_sending(run: Data) -> Data:
    """Leaves out, as the figures do, what was still to arrive when the last `duration` ended."""
    end_ms = max((time for qps in run["qps"] for time in qps["time_ms"]), default=0)
    count = round(end_ms / run["interval_ms"]) or None
    keys = ("goodput_gbps", "ideal_gbps", "queue_bytes")
    return run | {key: [plane[:count] for plane in run[key]] for key in keys}


def draw_runs(runs: list[Data]) -> Figure:
    """A column for each run, and a row with one scale for each quantity."""
    runs = [while_sending(run) for run in runs]
    units = choose_units(runs)
    rate = "Gbit/s" if units.rate == 1 else "Mbit/s"
    rows = {
        "total": f"goodput ({rate})",
        "goodput_gbps": f"goodput per QP ({rate})",
        "qwnd": "window (packets)",
        "rtt_us": f"smoothed RTT ({'µs' if units.rtt == 1 else 'ms'})",
        "planes": f"goodput per plane ({rate})",
        "queues": "longest switch queue (KiB)",
    }
    if sum(qps["qps"] for qps in runs[0]["qps"]) == 1:
        del rows["goodput_gbps"]
    if len(runs[0]["goodput_gbps"]) == 1:
        del rows["planes"]

    figure = Figure(figsize=(6 + 4.5 * len(runs), 0.8 + 2.2 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), len(runs), sharex=True, sharey="row", squeeze=False)
    for column, run in zip(grid.T, runs):
        panels = dict(zip(rows, column))
        draw_planes(panels, run, units)
        draw_qps(panels, run, units)
        column[0].set_title(plain(run["controller"]))
        column[-1].set_xlabel("time (ms)" if units.time == 1 else "time (s)")
    for row, label in zip(grid, rows.values()):
        row[0].set_ylabel(label, fontsize="small")
        row[0].set_xlim(left=0)
        row[0].set_ylim(0, row[0].get_ylim()[1] * 1.05)
        lines = row[-1].get_lines()[:MAX_LEGEND]
        row[-1].legend(
            handles=lines,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            fontsize="x-small",
            ncol=1 if len(lines) <= MAX_LEGEND / 2 else 2,
        )
    return figure


def draw_sweep(sweep: Data) -> Figure:
    """A panel for each figure, with the values evenly spaced and the seeds' range as bars."""
    values, figures, lines = sweep["values"], sweep["figures"], sweep["lines"]
    columns = min(3, len(figures))
    rows = math.ceil(len(figures) / columns)
    figure = Figure(figsize=(4.4 * columns, 1 + 2.7 * rows), layout="constrained")
    crowded = sum(len(value) + 2 for value in values) > 45
    for place, about in enumerate(figures):
        axes = figure.add_subplot(rows, columns, place + 1)
        for index, line in enumerate(lines):
            points = [point for point in line["points"] if about["key"] in point]
            x = [values.index(point["value"]) for point in points]
            low, median, high = (
                [point[about["key"]][of] * about["scale"] for point in points]
                for of in ("min", "median", "max")
            )
            shade = color(index, len(lines))
            axes.plot(x, median, color=shade, marker="o", ms=4, label=plain(line["name"]))
            axes.vlines(x, low, high, colors=[shade], lw=1)
            for at, y, point in zip(x, median, points):
                if not point["verified"]:
                    axes.plot(at, y, "x", color="red", ms=10, label="FAILED")
        axes.set_title(about["label"] + (f" ({about['unit']})" if about["unit"] else ""))
        axes.set_xticks(range(len(values)), [plain(value) for value in values])
        axes.tick_params(axis="x", labelrotation=45 if crowded else 0)
        axes.set_xlabel(plain(sweep["key"]))
        if "jain" not in about["key"]:
            axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
    legend = {line.get_label(): line for line in figure.axes[0].get_lines()}
    figure.axes[columns - 1].legend(
        legend.values(), legend.keys(), loc="upper left", bbox_to_anchor=(1, 1), fontsize="small"
    )
    return figure


def draw(source: Path, picture: Path) -> None:
    data = load(source)
    if "lines" in data:
        figure = draw_sweep(data)
    elif "runs" in data:
        figure = draw_runs([load(source.parent / name) for name in data["runs"]])
    else:
        figure = draw_runs([data])
    figure.suptitle(plain(textwrap.fill(data["title"], 100)))
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(Path(sys.argv[1]), Path(sys.argv[2]))

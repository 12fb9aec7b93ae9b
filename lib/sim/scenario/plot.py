"""Draws goodput and queue depth over time, from a series that `metaroce sim --plot` wrote.

Usage: python3 plot.py SERIES.json PICTURE.png
"""

import json
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

from matplotlib import colormaps
from matplotlib.figure import Figure

# More than a picture has pixels for would only blur it.
MAX_POINTS = 2000


def thin(values: list[float], step: int, merge: Callable[[Sequence[float]], float]) -> list[float]:
    return [merge(values[i : i + step]) for i in range(0, len(values), step)]


def total(planes: list[list[float]]) -> list[float]:
    return [sum(sample) for sample in zip(*planes)]


def draw(source: Path, picture: Path) -> None:
    series = json.loads(source.read_text(encoding="utf-8"))
    goodput: list[list[float]] = series["goodput_gbps"]
    samples = len(goodput[0])
    step = max(1, math.ceil(samples / MAX_POINTS))
    times = [min(i + step, samples) * series["interval_ms"] for i in range(0, samples, step)]
    colors = colormaps["tab10" if len(goodput) <= 10 else "tab20"]

    figure = Figure(figsize=(10, 8), layout="constrained")
    # Between two dollar signs, matplotlib would look for a formula.
    figure.suptitle(series["title"].replace("$", r"\$"))
    whole, planes, queues = (figure.add_subplot(3, 1, row) for row in (1, 2, 3))
    whole.plot(times, thin(total(goodput), step, fmean), color="black", lw=1, label="all planes")
    ideal = thin(total(series["ideal_gbps"]), step, fmean)
    whole.plot(times, ideal, color="gray", lw=1, linestyle="--", label="ideal")
    for plane, gbps in enumerate(goodput):
        color = colors(plane)
        planes.plot(times, thin(gbps, step, fmean), color=color, lw=1, label=f"plane {plane}")
        kib = [depth / 1024 for depth in series["queue_bytes"][plane]]
        queues.plot(times, thin(kib, step, max), color=color, lw=1)

    whole.set_ylabel("goodput (Gbit/s)")
    planes.set_ylabel("goodput per plane (Gbit/s)")
    queues.set_ylabel("longest switch queue (KiB)")
    queues.set_xlabel("time (ms)")
    for axes in (whole, planes, queues):
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    for axes in (whole, planes):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    draw(Path(sys.argv[1]), Path(sys.argv[2]))

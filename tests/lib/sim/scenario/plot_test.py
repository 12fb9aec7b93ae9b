"""Checks what plot.py draws. A mock stands in for matplotlib, which takes seconds to load."""

import sys
import unittest
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

for name in ("matplotlib", "matplotlib.axes", "matplotlib.figure"):
    sys.modules[name] = MagicMock()
sys.path.insert(0, str(Path(__file__).resolve().parents[4] / "lib/sim/scenario"))
plot = import_module("plot")


def goodput_line(gbps, end_ms):
    """The times and rates that are drawn for one plane's samples of 20 us."""
    run = {key: [gbps] for key in ("goodput_gbps", "ideal_gbps", "queue_bytes")}
    run |= {"interval_ms": 0.02, "qps": [{"time_ms": [end_ms]}]}
    panels = defaultdict(MagicMock)
    plot.draw_planes(panels, plot.while_sending(run), plot.Units(1, 1, 1))
    return panels["total"].plot.call_args_list[0].args


class Goodput(unittest.TestCase):
    def test_is_steady_on_a_slow_link_and_ends_with_the_qps(self):
        times, rates = goodput_line(([0] * 15 + [3.2]) * 800, end_ms=200)
        self.assertAlmostEqual(times[-1], 200)
        self.assertLess(max(abs(rate - 0.2) for rate in rates), 0.02)

    def test_keeps_a_short_outage_on_a_fast_link(self):
        gbps = [400] * 200 + [0] + [400] * 299
        self.assertEqual(goodput_line(gbps, end_ms=10)[1], gbps)


if __name__ == "__main__":
    unittest.main()

"""Importing this adds the backend "metaroce" to torch.distributed: Gloo, over MetaRoCE.

The device takes its settings from the METAROCE_* variables.
"""

from ._native import counters
from ._registration import register

__all__ = ["counters"]

register()

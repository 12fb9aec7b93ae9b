"""Times transfers of tensors from Python, over the transfer layer or PyTorch on Gloo's TCP."""

import functools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from contenders import Contenders, Figures, run

CONDA_FORGE_PYTHON = Path(__file__).resolve().parents[2] / "build-conda/python/bin/python"


@functools.cache
def python_with_torch() -> str | None:
    """conda-forge's, which is the newer, or else ours."""
    if CONDA_FORGE_PYTHON.exists():
        return str(CONDA_FORGE_PYTHON)
    found = subprocess.run([sys.executable, "-c", "import torch"], capture_output=True, check=False)
    return sys.executable if found.returncode == 0 else None


def transfer(contenders: Contenders, way: str, kind: str) -> Figures:
    """See tensor_rank.py, whose receiver fails if the data is wrong."""
    python = sys.executable if way == "metaroce" else str(python_with_torch())
    program = [python, "-B", str(Path(__file__).with_name("tensor_rank.py")), way, kind]
    rest = [str(next(contenders.ports)), str(contenders.seconds)]
    ends = [
        ["taskset", "-c", str(cpu), *program, role, *rest]
        for cpu, role in zip(contenders.cpus, ("sender", "receiver"))
    ]
    variables = {"PYTHONPATH": str(contenders.build / "python"), "GLOO_SOCKET_IFNAME": "lo"}
    with ThreadPoolExecutor(len(ends)) as pool:
        output, _ = pool.map(functools.partial(run, variables=variables), ends)
    return {"gbps": json.loads(output.splitlines()[-1])["gbps"]}

"""Usage: main.py [SCENARIO...]. Runs each scenario, or all, on four ranks."""

import ctypes
import faulthandler
import importlib
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import ranks
import torch.distributed as dist


def expose_pytorchs_gloo():
    """The loader then prefers its symbols, so ours must not have the same names."""
    files = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    (library,) = [file for file in files if Path(file).name.startswith("libtorch_cpu.so")]
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)


def expect_advice_without_gloo(package):
    with tempfile.TemporaryDirectory() as directory:
        without_module = shutil.ignore_patterns("lib*", "metaroce")
        shutil.copytree(package, Path(directory, package.name), ignore=without_module)
        command = [sys.executable, "-c", "import metaroce_torch"]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert "ImportError" in result.stderr and "libgloo-dev" in result.stderr, result.stderr


def expect_exit_with_a_collective_that_nobody_joins():
    """The group's timeout is a day."""
    source = """if True:
        import datetime, metaroce_torch, os, sys, torch, torch.distributed as dist
        read, write = os.pipe()
        rank = int(os.fork() == 0)
        dist.init_process_group("metaroce", f"file://{sys.argv[1]}", datetime.timedelta(1), 2, rank)
        if rank == 1:
            os.close(write)
            os._exit(len(os.read(read, 1)))
        dist.all_reduce(torch.ones(1), async_op=True)
        sys.exit(3)
    """
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-c", source, f"{directory}/store"]
        assert subprocess.run(command, timeout=200, check=False).returncode == 3


def run_rank(scenario, rank, directory):
    # A rank that hangs shows where, and ends.
    faulthandler.register(signal.SIGALRM, chain=True)
    signal.alarm(300)
    ranks.join("metaroce", directory / "store", rank)
    tcp = dist.new_group(backend="gloo", timeout=ranks.TIMEOUT)
    for name, check in vars(scenario).items():
        if name.startswith("check_"):
            check(rank, tcp)
            dist.barrier(tcp)
    if hasattr(scenario, "end"):
        scenario.end(rank, directory)
    else:
        dist.destroy_process_group()


def run(scenario):
    with tempfile.TemporaryDirectory() as directory:
        children = {
            ranks.fork(run_rank, scenario, rank, Path(directory)) for rank in range(ranks.RANKS)
        }
        while children:
            child, status = os.wait()
            children.remove(child)
            if status != 0:
                for other in children:
                    os.kill(other, signal.SIGKILL)
                sys.exit(f"{scenario.__name__}: a rank gave {os.waitstatus_to_exitcode(status)}")


def main():
    faulthandler.enable()
    # Some of the operations are deprecated, or slow.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    expose_pytorchs_gloo()
    package = importlib.import_module("metaroce_torch")
    assert package.counters()["bytes_received"] == 0
    expect_advice_without_gloo(Path(package.__file__).parent)
    if not sys.argv[1:]:
        expect_exit_with_a_collective_that_nobody_joins()
    for name in sys.argv[1:] or ["collectives", "transfers", "training", "failures", "lifetimes"]:
        start = time.monotonic()
        run(importlib.import_module(name))
        print(f"{name} passed in {time.monotonic() - start:.1f} s")


if __name__ == "__main__":
    main()

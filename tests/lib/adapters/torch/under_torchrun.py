"""One of two ranks that torchrun starts. They exit with their group open and work unfinished."""

import atexit
import os
import sys
import traceback
from datetime import timedelta


def meet():
    try:
        dist.barrier()
    except RuntimeError:
        traceback.print_exc()
        os._exit(1)


# First, so that it runs after the package's own handler.
atexit.register(meet)
# Before PyTorch, which must still get the libstdc++ that it needs.
import metaroce_torch
import torch
import torch.distributed as dist

# The launcher gives the host's name, which need not resolve, and a port that it does not hold.
os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=sys.argv[1])
dist.init_process_group("metaroce", timeout=timedelta(seconds=120))
values = torch.full((1_000_000,), dist.get_rank() + 1.0)
work = dist.all_reduce(values, async_op=True)
if dist.get_rank() == 0:
    work.wait()
    assert torch.all(values == 3)
    assert metaroce_torch.counters()["bytes_received"] >= 4 * values.numel()

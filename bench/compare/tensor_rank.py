"""One end of a transfer of tensors from Python. The sender prints its figure, as JSON.

Usage: tensor_rank.py metaroce|torch|torch-packed pages|tensor sender|receiver PORT SECONDS
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Work:
    """Row `sources[i]` of the sender's array goes to row `targets[i]` of the receiver's."""

    array: Any
    sources: Any
    targets: Any

    @property
    def row_bytes(self) -> int:
        return int(self.array[0].nbytes)

    def check(self) -> None:
        words = self.array.shape[1]
        for source, target in zip(self.sources, self.targets):
            row = self.array[target]
            if row[0] != source * words or row[-1] != (source + 1) * words - 1:
                sys.exit(f"row {target} is wrong")
            if row.sum() != (row[0] + row[-1]) * (words // 2):
                sys.exit(f"row {target} is wrong within")


def make_work(kind: str, sends: bool) -> Work:
    rows, row_bytes, moved = (8192, 64 << 10, 4096) if kind == "pages" else (1, 1 << 30, 1)
    words = rows * row_bytes // 8
    array = np.arange(words, dtype=np.int64) if sends else np.full(words, -1, dtype=np.int64)
    random = np.random.default_rng(1)
    sources, targets = (random.permutation(rows)[:moved] for _ in range(2))
    return Work(array.reshape(rows, -1), sources, targets)


def report(work: Work, seconds: float, move: Callable[[], None]) -> None:
    move()
    count, start = 0, time.perf_counter()
    while count == 0 or time.perf_counter() - start < seconds:
        move()
        count += 1
    rate = count / (time.perf_counter() - start)
    print(json.dumps({"gbps": 8e-9 * len(work.sources) * work.row_bytes * rate}))


def over_metaroce(work: Work, sends: bool, port: int, seconds: float) -> None:
    import metaroce

    with metaroce.Endpoint(None if sends else port, host="127.0.0.1") as endpoint:
        if not sends:
            endpoint.expose("data", work.array, writable=True)
            while endpoint.wait().data:
                pass
            return
        peer = endpoint.connect(f"127.0.0.1:{port}")
        size = work.row_bytes
        blocks = [(int(a) * size, int(b) * size, size) for a, b in zip(work.sources, work.targets)]

        def move() -> None:
            peer.write(work.array, "data", blocks=blocks, notify=b"more").wait()

        report(work, seconds, move)
        peer.notify(b"")


def over_torch(work: Work, sends: bool, port: int, seconds: float, packed: bool) -> None:
    """Each row is a send, or with `packed` all are copied into one tensor and out of it."""
    import torch
    import torch.distributed as dist

    where = f"tcp://127.0.0.1:{port}"
    dist.init_process_group("gloo", init_method=where, rank=int(sends), world_size=2)
    array = torch.from_numpy(work.array)
    index = torch.from_numpy(work.sources if sends else work.targets)
    staging = array[index] if packed else None
    rows = [staging] if packed else [array[row] for row in index.tolist()]
    # A send ends before its data has arrived, so the receiver answers.
    answer, more = torch.zeros(1), torch.ones(1)

    def move() -> None:
        dist.send(more, 0, tag=1)
        if packed:
            torch.index_select(array, 0, index, out=staging)
        for request in [dist.isend(row, 0) for row in rows]:
            request.wait()
        dist.recv(answer, 0, tag=1)

    if sends:
        report(work, seconds, move)
        dist.send(more.zero_(), 0, tag=1)
    while not sends and dist.recv(more, 1, tag=1) is not None and more.item():
        for request in [dist.irecv(row, 1) for row in rows]:
            request.wait()
        if packed:
            array.index_copy_(0, index, staging)
        dist.send(answer, 1, tag=1)
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    way, kind, role, port, seconds = sys.argv[1:]
    sends = role == "sender"
    work = make_work(kind, sends)
    if way == "metaroce":
        over_metaroce(work, sends, int(port), float(seconds))
    else:
        over_torch(work, sends, int(port), float(seconds), packed=way == "torch-packed")
    if not sends:
        work.check()


if __name__ == "__main__":
    main()

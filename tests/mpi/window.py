"""An ordinary mpi4py program, at its default thread level. It puts, gets and adds in a window."""

import random
import sys
from array import array

from mpi4py import MPI

SIZE = 4 << 20


def pattern(owner: int) -> bytes:
    return random.Random(owner).randbytes(SIZE)


def check(exact: bool, what: str) -> None:
    if not exact:
        print(f"{what} is wrong", file=sys.stderr)
        MPI.COMM_WORLD.Abort(1)


world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
following = (rank + 1) % ranks
check(MPI.Query_thread() == MPI.THREAD_MULTIPLE, "the thread level")

memory = bytearray(SIZE + 8)
window = MPI.Win.Create(memory, comm=world)
ours = pattern(rank)
window.Fence()
window.Put(ours, following)
window.Fence()
check(memory[:SIZE] == pattern((rank - 1) % ranks), "put")

fetched = bytearray(SIZE)
window.Get(fetched, following)
window.Fence(MPI.MODE_NOSUCCEED)
check(fetched == ours, "get")

one, before = array("q", [1]), array("q", [0])
for _ in range(10):
    window.Lock(0)
    window.Fetch_and_op(one, before, 0, SIZE)
    window.Unlock(0)
window.Free()
check(rank != 0 or array("q", memory[SIZE:])[0] == 10 * ranks, "the sum")
print(f"rank {rank} of {ranks} is exact")

"""A barrier that names who is missing: each rank reports to rank 0, which answers when all have."""

import time
from datetime import timedelta

import torch

from ._member import Member
from ._native import Transfer

# Above the program's tags, and below the slots of Gloo's collectives.
_SLOT = 1 << 32


def monitored_barrier(member: Member, timeout: timedelta, wait_all_ranks: bool) -> None:
    if member.rank == 0:
        _monitor(member, timeout, wait_all_ranks)
        return
    # Rank 0 must time out first, since only it can tell who is missing.
    patience = timeout + member.timeout if timeout else timeout
    try:
        for transfer in [_post(member, sends, 0) for sends in (True, False)]:
            transfer.wait(patience)
    except RuntimeError as error:
        raise RuntimeError(
            f"Rank {member.rank} successfully reached monitoredBarrier, but rank 0 did not let it "
            f"pass: {error}"
        ) from error


def _post(member: Member, sends: bool, peer: int) -> Transfer:
    byte = torch.zeros(1, dtype=torch.uint8, device="cpu")
    return Transfer(member.context, sends, byte, peer, _SLOT)


def _monitor(member: Member, timeout: timedelta, wait_all_ranks: bool) -> None:
    deadline = time.monotonic() + timeout.total_seconds()
    reports = {rank: _post(member, False, rank) for rank in range(1, member.size)}
    failures: dict[int, RuntimeError] = {}
    for rank, report in reports.items():
        left = timedelta(seconds=max(deadline - time.monotonic(), 0.001))
        try:
            report.wait(left if timeout else timeout)
        except RuntimeError as error:
            failures[rank] = error
            if not wait_all_ranks:
                break
    if failures:
        # Programs search logs for the words that the backend "gloo" uses.
        raise RuntimeError(
            f"[Rank 0]: {'Ranks' if wait_all_ranks else 'Rank'} {', '.join(map(str, failures))} "
            f"failed to pass monitoredBarrier in {timeout // timedelta(milliseconds=1)} ms: "
            f"{next(iter(failures.values()))}"
        )
    for answer in [_post(member, True, rank) for rank in reports]:
        answer.wait(member.timeout)

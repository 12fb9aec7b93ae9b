"""The threads that run a group's collectives while the program goes on."""

import atexit
import os
import queue
import threading
import time
import weakref

from ._work import Work

# As many as the backend "gloo" has. A future's callback runs on one, and may wait for a further
# collective, as PowerSGD's does.
_THREADS = 2
# A rank that has failed must end, though its peers may never join what it has started.
_EXIT_PATIENCE_S = 3


class Workers:
    """Starts work in order, so the oldest that is unfinished is running on every rank."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._stopped = False
        self._threads = [
            threading.Thread(target=self._serve, name="metaroce-torch", daemon=True)
            for _ in range(_THREADS)
        ]
        for thread in self._threads:
            thread.start()
        _all.add(self)

    def submit(self, work: Work) -> None:
        """After stop() the caller runs it, since an exit handler may still use the group."""
        self._queue.put(work)
        if self._stopped:
            work.run()

    def stop(self) -> None:
        """The threads end once they have run what was submitted."""
        self._stopped = True
        for _ in self._threads:
            self._queue.put(None)

    def join(self, deadline: float | None = None) -> None:
        self.stop()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(None if deadline is None else deadline - time.monotonic())

    def forget_threads(self) -> None:
        self._stopped = True
        self._threads = []

    def _serve(self) -> None:
        while (work := self._queue.get()) is not None:
            work.run()
            del work  # Or its tensors would live until the next one comes.


_all: "weakref.WeakSet[Workers]" = weakref.WeakSet()


# Peers may need what is unfinished, and a thread that Python ends inside PyTorch would abort.
@atexit.register
def _join_all() -> None:
    deadline = time.monotonic() + _EXIT_PATIENCE_S
    for workers in list(_all):
        workers.join(deadline)


def _forget_all() -> None:
    for workers in list(_all):
        workers.forget_threads()


os.register_at_fork(after_in_child=_forget_all)

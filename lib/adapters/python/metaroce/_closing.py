"""How endpoints and peers end: in order if the program did, and at once if it failed."""

from __future__ import annotations

import math
import multiprocessing.util
import sys
import threading
import time
import weakref
from typing import TYPE_CHECKING

from . import _native
from ._arguments import Timeout, to_seconds

if TYPE_CHECKING:
    from typing_extensions import Self


_Native = _native.Endpoint | _native.Peer


def _flush(native: _Native, seconds: float | None) -> None:
    peers = native.peers() if isinstance(native, _native.Endpoint) else [native]
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    for batch in [peer.when_flushed() for peer in peers]:
        batch.wait(deadline - time.monotonic())


def _flush_or_abort(native: _Native) -> None:
    try:
        _flush(native, None)
    except BaseException:
        native.abort()
        raise


def _close(native: _Native) -> None:
    _flush_or_abort(native)
    native.close()


_endpoints: weakref.WeakSet[_native.Endpoint] = weakref.WeakSet()


def close_with(owner: object, native: _native.Endpoint) -> None:
    """Ends the endpoint when `owner` is collected, or at exit."""
    _endpoints.add(native)
    weakref.finalize(owner, _close_forgotten, native)
    if multiprocessing.parent_process() is not None:
        # A forked worker skips Python's usual exit. This cannot tell whether it has failed, and so
        # leaves the peers to notice its end.
        multiprocessing.util.Finalize(owner, _flush_or_abort, (native,), exitpriority=0)


def _close_forgotten(native: _native.Endpoint) -> None:
    if not threading.main_thread().is_alive():
        # An exception that was not caught sets last_value. At a prompt, it has ended nothing.
        if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):
            native.abort()
        # Another may have batches pending to this one.
        elif native in _endpoints:
            others = list(_endpoints)
            _endpoints.clear()
            for other in others:
                _flush_or_abort(other)
    _close(native)


def _is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return error is not None and not isinstance(error, GeneratorExit)


class Closing:
    """Leaving `with` closes, and aborts if that is by an exception."""

    _native: _Native

    def flush(self, timeout: Timeout = None) -> None:
        """Waits until all batches so far have ended, well or not, or raises TimeoutError."""
        _flush(self._native, to_seconds(timeout))

    def close(self) -> None:
        """Flushes, and ends its connections. An endpoint also withdraws all buffers."""
        _close(self._native)

    def abort(self) -> None:
        """Closes, but cancels what is pending. A peer takes that as our death."""
        self._native.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if _is_failure(error):
            self.abort()
        else:
            self.close()

"""How endpoints and peers end: in order if the program did, and at once if it failed."""

from __future__ import annotations

import contextlib
import sys
import threading
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from . import _native
from ._errors import Error

if TYPE_CHECKING:
    from typing_extensions import Self


def close(native: _native.Endpoint | _native.Peer) -> None:
    try:
        # This wait, unlike the one in close(), is open to Ctrl-C. It fails only in a forked child.
        with contextlib.suppress(Error):
            native.flush(None)
    except BaseException:
        native.abort()
        raise
    native.close()


def close_forgotten(native: _native.Endpoint) -> None:
    """For an endpoint that is collected, or still open at exit."""
    # An exception that was not caught sets last_value. So do pytest and a prompt, which then go on.
    if not threading.main_thread().is_alive() and hasattr(sys, "last_value"):
        native.abort()
    else:
        close(native)


def _is_failure(error: BaseException | None) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return error is not None and not isinstance(error, GeneratorExit)


class Closing(ABC):
    """Leaving `with` closes, and aborts if that is by an exception."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def abort(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if _is_failure(error):
            self.abort()
        else:
            self.close()

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from . import _native, _waiting
from ._arguments import Timeout, to_seconds
from ._errors import PeerError

if TYPE_CHECKING:
    from ._peer import Peer


class Batch:
    """One write, read or message, which goes on whether or not you keep this handle.

    Leave the local buffer alone until it has ended. `await batch` is `wait()` for asyncio.
    """

    def __init__(self, native: _native.Batch, peer: Peer) -> None:
        self._native = native
        self._peer = peer
        self._token = next(_waiting.tokens)

    @property
    def bytes_moved(self) -> int:
        """How many of its bytes are known to have arrived."""
        return self._native.bytes_moved()

    @property
    def bytes_total(self) -> int:
        """The sum of its blocks' sizes."""
        return self._native.bytes_total()

    def done(self) -> bool:
        """Returns whether it has ended, well or not. `wait()` then says which."""
        return self._native.done()

    def wait(self, timeout: Timeout = None) -> None:
        """Returns once it has succeeded.

        Raises:
            TimeoutError: It is still going on after `timeout` seconds.
            PeerError: The connection has ended.
            Error: This batch alone has failed. Some of its blocks may have been moved.
        """
        try:
            self._native.wait(to_seconds(timeout))
        except PeerError as error:
            error.peer = self._peer
            raise

    def __await__(self) -> Generator[Any, None, None]:
        if not self.done():
            yield from _waiting.called_back(self._token, self._native.on_done).__await__()
        self.wait()

    def __repr__(self) -> str:
        state = "ended" if self.done() else "going on"
        return f"<metaroce.Batch, {state}, at {self.bytes_moved} of {self.bytes_total} bytes>"

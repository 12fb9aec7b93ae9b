from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._peer import Peer


class Error(Exception):
    """A batch or a call has failed. The message names the cause."""


class PeerError(Error, ConnectionError):
    """A connection could not be made, or has ended. `peer` is whose it was, if it had been made."""

    peer: Peer | None = None

    def __reduce__(self) -> tuple[type[PeerError], tuple[object, ...]]:
        # A worker's exception is pickled for its parent, and a peer cannot be.
        return type(self), self.args

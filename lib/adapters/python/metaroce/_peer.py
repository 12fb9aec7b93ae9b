from __future__ import annotations

from typing import NamedTuple

from . import _native, _waiting
from ._arguments import Blocks, Bytes, Timeout, to_blocks, to_buffer, to_bytes, to_name, to_seconds
from ._batch import Batch
from ._closing import Closing
from ._errors import PeerError


class BufferInfo(NamedTuple):
    """An exposed buffer. Its size is in bytes."""

    size: int
    writable: bool


def to_listing(buffers: list[tuple[bytes, int, bool]]) -> dict[str, BufferInfo]:
    return {
        name.decode(errors="surrogateescape"): BufferInfo(size, writable)
        for name, size, writable in buffers
    }


class Peer(Closing):
    """The other end of a connection. Either end can use the other's buffers.

    A local buffer is any object with the buffer protocol, NumPy array or CPU tensor that is
    contiguous. It is not copied, and is kept alive while it is in use. Batches move at the same
    time, but those that touch the same bytes take effect in the order of the calls.
    """

    def __init__(self, native: _native.Peer, endpoint: object) -> None:
        self._native: _native.Peer = native
        # Collecting it would close the connection.
        self._endpoint = endpoint

    @property
    def name(self) -> str:
        """What was given to `connect()`, or else the peer's process and host."""
        return self._native.name()

    @property
    def connected(self) -> bool:
        """False once the connection has ended. It does not come back: connect again."""
        return self._native.connected()

    def write(
        self,
        source: object,
        name: str,
        *,
        blocks: Blocks | None = None,
        notify: Bytes | None = None,
    ) -> Batch:
        """Starts to copy from `source` to the peer's buffer `name`, which must be writable.

        Args:
            blocks: (local offset, remote offset, size) for each, in bytes, as a list or an integer
                array of shape (N, 3). By default, all of `source` goes to the buffer's start.
            notify: A message that the peer's `wait()` gives once the data is there.
        """
        return self._transfer(False, name, source, blocks, notify)

    def read(
        self, name: str, into: object, *, blocks: Blocks | None = None, notify: Bytes | None = None
    ) -> Batch:
        """Starts to copy from the peer's buffer `name` to `into`.

        Args:
            blocks: As for `write()`: the local offset comes first. By default, `into` is filled
                from the buffer's start.
            notify: A message that the peer's `wait()` gives once we have the data.
        """
        return self._transfer(True, name, into, blocks, notify)

    def notify(self, message: Bytes) -> Batch:
        """Sends a message of up to 1 MiB, once all earlier batches to this peer have ended."""
        return Batch(self._native.notify(to_bytes(message, "a message")), self)

    def buffers(self, timeout: Timeout = 30) -> dict[str, BufferInfo]:
        """Asks the peer what it exposes."""
        seconds = to_seconds(timeout)
        try:
            return to_listing(_waiting.in_thread(lambda: self._native.buffers(seconds)))
        except PeerError as error:
            error.peer = self
            raise

    def _transfer(
        self, reads: bool, name: str, buffer: object, blocks: Blocks | None, notify: Bytes | None
    ) -> Batch:
        message = None if notify is None else to_bytes(notify, "a message")
        arguments = to_name(name), to_buffer(buffer), to_blocks(blocks), message
        return Batch(self._native.transfer(reads, *arguments), self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Peer) and self._native.id() == other._native.id()

    def __hash__(self) -> int:
        return self._native.id()

    def __repr__(self) -> str:
        return f"<metaroce.Peer {self.name}>"

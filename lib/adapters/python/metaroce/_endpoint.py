from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import _native, _waiting
from ._arguments import (
    Bytes,
    Setting,
    Timeout,
    to_buffer,
    to_bytes,
    to_name,
    to_seconds,
    to_setting,
)
from ._closing import Closing, close_with
from ._peer import BufferInfo, Peer, to_listing


class Message(NamedTuple):
    """What a peer sent with `notify`. The data that it announces has arrived."""

    peer: Peer
    data: bytes


class Endpoint(Closing):
    """Exposes buffers to peers, and connects to theirs. Any thread may use it.

    Its own threads serve the peers, whatever Python is doing. Leaving `with` closes it, or aborts
    it if that is by an exception. A forked child cannot use it, but may open its own.

    Args:
        port: The TCP port that peers `connect()` to. With 0 it takes a free one, and with None it
            does not listen.
        host: The local address or name to listen on; by default all.
        **settings: Any of metaroce's settings, over those of the METAROCE_* variables, such as
            `planes=["eth0", "eth1"]` or `timeout="20s"`.
    """

    def __init__(self, port: int | None = None, *, host: str = "::", **settings: Setting) -> None:
        if port is not None and not (hasattr(port, "__index__") and 0 <= port <= 65535):
            raise ValueError(f"a port is an integer from 0 to 65535, not {port!r}")
        if not isinstance(host, str):
            raise TypeError(f"a host is a str, not {type(host).__name__}")
        self._native: _native.Endpoint = _native.Endpoint(
            None if port is None else operator.index(port),
            host or "::",
            {name: to_setting(value) for name, value in settings.items() if value is not None},
        )
        self._token = next(_waiting.tokens)
        close_with(self, self._native)

    @property
    def port(self) -> int | None:
        """The TCP port that it listens on, if any."""
        return self._native.port()

    @property
    def address(self) -> bytes:
        """What any number of peers can `join()` by, for as long as this endpoint lasts."""
        return self._native.address()

    def expose(self, name: str, buffer: object, *, writable: bool = False) -> None:
        """Lets all peers read a buffer, and if `writable` write it, in place of any of that name.

        It is any object with the buffer protocol, NumPy array or CPU tensor that is contiguous. It
        is not copied, and is kept alive until it is withdrawn or replaced.
        """
        self._native.expose(to_name(name), to_buffer(buffer), bool(writable))

    def withdraw(self, name: str) -> None:
        """Ends all access to a buffer before it returns. Batches that still need it fail."""
        self._native.withdraw(to_name(name))

    def buffers(self) -> dict[str, BufferInfo]:
        """Returns what this endpoint exposes."""
        return to_listing(self._native.buffers())

    def connect(self, where: str, timeout: Timeout = 30) -> Peer:
        """Connects to "node1:9000" or "[fd00::2]:9000", trying while nothing listens there.

        The connection lasts until either end closes it. Raises PeerError if it cannot be made.
        """
        return Peer(_waiting.in_thread(self._connecting(where, timeout), _native.Peer.close), self)

    def join(self, address: Bytes, timeout: Timeout = 30) -> Peer:
        """Connects, without TCP, to the endpoint whose `address` this is."""
        return Peer(_waiting.in_thread(self._joining(address, timeout), _native.Peer.close), self)

    async def connect_async(self, where: str, timeout: Timeout = 30) -> Peer:
        """Is `connect()` for asyncio."""
        call = self._connecting(where, timeout)
        return Peer(await _waiting.in_thread_async(call, _native.Peer.close), self)

    async def join_async(self, address: Bytes, timeout: Timeout = 30) -> Peer:
        """Is `join()` for asyncio."""
        call = self._joining(address, timeout)
        return Peer(await _waiting.in_thread_async(call, _native.Peer.close), self)

    def _connecting(self, where: object, timeout: Timeout) -> Callable[[], _native.Peer]:
        if not isinstance(where, str):
            raise TypeError(
                f'connect() takes a str such as "node1:9000", not {type(where).__name__}; '
                "join() takes an endpoint's address"
            )
        return partial(self._native.connect, where, to_seconds(timeout))

    def _joining(self, address: Bytes, timeout: Timeout) -> Callable[[], _native.Peer]:
        return partial(self._native.join, to_bytes(address, "an address"), to_seconds(timeout))

    def peers(self) -> list[Peer]:
        """Returns those that are connected now, whichever end began."""
        return [Peer(native, self) for native in self._native.peers()]

    def wait(self, timeout: Timeout = None) -> Message:
        """Returns the next message from any peer.

        Raises:
            TimeoutError: None came within `timeout` seconds.
            PeerError: Once for each peer that has died or aborted. The others are not affected.
            Error: None can come, since the endpoint is closed, or has neither a peer nor a port.
        """
        native, data = self._native.wait(to_seconds(timeout))
        if isinstance(data, bytes):
            return Message(Peer(native, self), data)
        data.peer = Peer(native, self)
        raise data

    async def wait_async(self) -> Message:
        """Is `wait()` for asyncio. Cancelling it loses no message."""
        while True:
            with contextlib.suppress(TimeoutError):
                return self.wait(0)
            await _waiting.called_back(self._token, self._native.on_message)

    def counters(self) -> dict[str, int]:
        """Returns the transport's counters, such as "retransmissions"."""
        return self._native.counters()

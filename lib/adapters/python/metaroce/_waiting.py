"""Waits that _native cannot do alone: in an event loop, and for calls that block throughout."""

import asyncio
import contextlib
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from . import _native

Value = TypeVar("Value")

tokens = itertools.count()


@contextlib.contextmanager
def _running(call: Callable[[], Value], undo: Callable[[Value], None]) -> Iterator[Future[Value]]:
    """An executor's thread would hold up the program's exit."""
    future: Future[Value] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:  # noqa: BLE001 (the caller gets it)
            future.set_exception(error)

    threading.Thread(target=run, name="metaroce-call", daemon=True).start()
    try:
        yield future
    except BaseException:
        future.add_done_callback(lambda done: done.exception() or undo(done.result()))
        raise


def in_thread(call: Callable[[], Value], undo: Callable[[Value], None] = lambda _: None) -> Value:
    """Makes a blocking call open to Ctrl-C. `undo` gets a result that then comes too late."""
    with _running(call, undo) as future:
        return future.result()


async def in_thread_async(call: Callable[[], Value], undo: Callable[[Value], None]) -> Value:
    with _running(call, undo) as future:
        return await asyncio.wrap_future(future)


class _LoopWaker:
    def __init__(self) -> None:
        self.native = _native.Waker()
        # A token is here until its callback has come, so that cancelled waits do not pile them up.
        self.waiting: dict[int, set[asyncio.Future[None]]] = {}

    def wake(self) -> None:
        for token in self.native.take():
            for future in self.waiting.pop(token):
                if not future.done():
                    future.set_result(None)


_wakers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopWaker] = (
    weakref.WeakKeyDictionary()
)


async def called_back(token: int, register: Callable[[_native.Waker, int], None]) -> None:
    """Returns after the callback that `register` asks for, or an earlier one with that token."""
    loop = asyncio.get_running_loop()
    waker = _wakers.get(loop)
    if waker is None:
        waker = _wakers[loop] = _LoopWaker()
        loop.add_reader(waker.native.fileno(), waker.wake)
    if token not in waker.waiting:
        waker.waiting[token] = set()
        register(waker.native, token)
    futures = waker.waiting[token]
    future = loop.create_future()
    futures.add(future)
    try:
        await future
    finally:
        futures.discard(future)

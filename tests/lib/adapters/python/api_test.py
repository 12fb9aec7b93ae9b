import asyncio
import gc
import os
import pickle
import socket
import threading
import unittest
from datetime import timedelta

import metaroce
from support import ENDLESS, FOREVER, MIB, WithPair, eventually, main


class Batches(WithPair):
    def test_scatters_and_announces(self):
        cache, pages = bytearray(b"." * 12), b"aabbcc"
        self.server.expose("kv", cache, writable=True)
        blocks = ((2 * i, there, 2) for i, there in enumerate([8, 0, 4]))
        batch = self.peer.write(pages, "kv", blocks=blocks, notify=b"request 7")
        message = self.server.wait(FOREVER)
        self.assertEqual((message.data, cache), (b"request 7", b"bb..cc..aa.."))
        self.assertEqual(self.server.peers(), [message.peer])
        batch.wait()
        self.assertEqual((batch.done(), batch.bytes_moved, batch.bytes_total), (True, 6, 6))

        copy = bytearray(3)
        self.peer.read("kv", into=copy, blocks=[(0, 8, 1), (1, 0, 2)]).wait()
        self.assertEqual(copy, b"abb")

    def test_an_empty_list_of_blocks_moves_nothing(self):
        cache = bytearray(4)
        self.server.expose("kv", cache, writable=True)
        self.peer.write(b"data", "kv", blocks=[], notify=b"").wait()
        self.assertEqual((self.server.wait(FOREVER).data, cache), (b"", bytes(4)))

    def test_lists_replaces_and_withdraws(self):
        self.server.expose("größe", b"one")
        self.server.expose("größe", bytearray(b"three"), writable=True)
        self.assertEqual(self.peer.buffers(), {"größe": (5, True)})
        self.assertEqual(self.server.buffers(), self.peer.buffers())
        self.server.withdraw("größe")
        with self.assertRaisesRegex(metaroce.Error, "withdrawn"):
            self.peer.read("größe", bytearray(1)).wait()

    def test_a_bad_batch_fails_alone_and_is_no_fault_of_the_peer(self):
        self.server.expose("w", b"weights")
        copy = bytearray(7)
        bad = self.peer.read("w", bytearray(7), blocks=[(0, 0, 1), (1, 6, 2)])
        good = self.peer.read("w", copy)
        with self.assertRaisesRegex(metaroce.Error, "block 1 .* has 7 bytes") as raised:
            bad.wait()
        self.assertNotIsInstance(raised.exception, metaroce.PeerError)
        with self.assertRaisesRegex(metaroce.Error, "read-only"):
            self.peer.write(b"x", "w").wait()
        good.wait()
        self.assertEqual(copy, b"weights")

    def test_a_timeout_leaves_it_going_and_it_shows_progress(self):
        self.server.expose("w", bytes(MIB))
        batch = self.peer.read("w", bytearray(MIB), blocks=ENDLESS)
        for timeout in 0, -1, 0.06, timedelta(milliseconds=1):
            self.assertRaises(TimeoutError, batch.wait, timeout)
        self.assertRaises(TimeoutError, self.peer.flush, 0)
        eventually(lambda: batch.bytes_moved > 0)
        self.assertFalse(batch.done())
        self.peer.abort()
        self.assertRaisesRegex(metaroce.Error, "closed", batch.wait)

    def test_arguments_of_the_wrong_kind_are_named(self):
        for error, words, call in [
            (ValueError, r"block 1 is \(1, 2\)", lambda: self.write(blocks=[(0, 0, 1), (1, 2)])),
            (ValueError, "block 0 .* negative", lambda: self.write(blocks=[(0, -1, 1)])),
            (ValueError, "block 0 is 0", lambda: self.write(blocks=(0, 0, 1))),
            (ValueError, "block 0 .* integers", lambda: self.write(blocks=[(0, 0, 1.0)])),
            (TypeError, "bytes, not str", lambda: self.write(notify="done")),
            (TypeError, "bytes, not int", lambda: self.peer.notify(7)),
            (TypeError, "name is a str", lambda: self.peer.write("kv", b"data")),
            (TypeError, "bytes-like", lambda: self.server.expose("kv", [1, 2])),
            (TypeError, "timeout", lambda: self.server.wait("5s")),
            (TypeError, "join", lambda: self.client.connect(self.server.address)),
            (ValueError, "read-only", lambda: self.server.expose("kv", b"x", writable=True)),
            (ValueError, "read-only", lambda: self.peer.read("kv", b"x")),
            (ValueError, "a host and a port", lambda: self.client.connect("127.0.0.1")),
            (ValueError, "cut short", lambda: self.client.join(self.server.address[:-1])),
            (ValueError, "port", lambda: metaroce.Endpoint("9000")),
            (ValueError, "did you mean planes", lambda: metaroce.Endpoint(plane=2)),
            (metaroce.Error, "in use", lambda: metaroce.Endpoint(self.server.port)),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                call()

    def write(self, **options):
        return self.peer.write(b"data", "kv", **options)


class Connections(WithPair):
    def test_joins_by_an_address_that_was_pickled(self):
        with metaroce.Endpoint() as one, metaroce.Endpoint() as other:
            self.assertIsNone(one.port)
            with other.join(pickle.loads(pickle.dumps(one.address))) as peer:
                peer.notify(b"joined")
            self.assertFalse(peer.connected)
            self.assertEqual(one.wait(FOREVER).data, b"joined")

    def test_settings_are_keywords(self):
        settings = {"planes": ["127.0.0.1", "127.0.0.2"], "faults": b"loss=0.2", "stat": False}
        settings["psp_key_file"] = None
        with metaroce.Endpoint(**settings, timeout=timedelta(minutes=3)) as lossy:
            self.server.expose("kv", bytearray(MIB), writable=True)
            lossy.connect(self.where).write(os.urandom(MIB), "kv").wait()
            self.assertGreater(lossy.counters()["retransmissions"], 0)

    def test_leaving_by_an_exception_is_reported_and_leaving_in_order_is_not(self):
        with self.assertRaises(SystemExit), metaroce.Endpoint() as endpoint:
            endpoint.connect(self.where).notify(b"in order")
            raise SystemExit(0)
        with self.assertRaises(KeyError), metaroce.Endpoint() as endpoint:
            endpoint.connect(self.where).notify(b"failing").wait()
            raise KeyError
        self.assertEqual(self.server.wait(FOREVER).data, b"in order")
        failing = self.server.wait(FOREVER).peer
        with self.assertRaisesRegex(ConnectionError, "aborted") as raised:
            self.server.wait(FOREVER)
        self.assertEqual({raised.exception.peer}, {failing})
        self.assertEqual(str(pickle.loads(pickle.dumps(raised.exception))), str(raised.exception))

    def test_a_batch_keeps_its_endpoint_and_collecting_that_loses_nothing(self):
        cache, data = bytearray(8 * MIB), os.urandom(8 * MIB)
        self.server.expose("kv", cache, writable=True)
        metaroce.Endpoint().connect(self.where).write(data, "kv", notify=b"done")
        gc.collect()
        self.assertEqual(self.server.wait(FOREVER).data, b"done")
        self.assertTrue(cache == data)
        eventually(lambda: len(self.server.peers()) == 1)

    def test_a_flush_does_not_wait_for_later_batches(self):
        self.server.expose("w", bytes(MIB))
        flushed = threading.Event()

        def start():
            return self.peer.read("w", bytearray(MIB), blocks=ENDLESS[:500])

        def keep_two_pending(batch):
            while not flushed.is_set():
                earlier, batch = batch, start()
                earlier.wait()

        first = start()
        producer = threading.Thread(target=keep_two_pending, args=[first])
        producer.start()
        self.addCleanup(producer.join)
        self.addCleanup(flushed.set)
        self.client.flush(FOREVER)
        self.assertTrue(first.done())

    def test_a_wait_lets_other_threads_run_and_ends_when_one_closes(self):
        threading.Timer(0.1, self.peer.notify, [b"from a thread"]).start()
        self.assertEqual(self.server.wait().data, b"from a thread")
        threading.Timer(0.1, self.server.close).start()
        self.assertRaisesRegex(metaroce.Error, "closed", self.server.wait)


class Asyncio(WithPair):
    def test_many_batches_are_awaited_at_once(self):
        data = os.urandom(2000)
        self.server.expose("w", data)
        copies = [bytearray(1) for _ in data]

        async def read_all():
            batches = [self.peer.read("w", c, blocks=[(0, i, 1)]) for i, c in enumerate(copies)]
            await asyncio.gather(*batches, batches[-1])
            with self.assertRaisesRegex(metaroce.Error, "no buffer"):
                await self.peer.read("other", bytearray(1))

        asyncio.run(read_all())
        self.assertEqual(b"".join(copies), data)

    def test_connecting_can_be_awaited_and_cancelled(self):
        async def connect(silent):
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(self.client.connect_async(silent, None), 0.01)
            await (await self.client.connect_async(self.where)).notify(b"connected")
            await (await self.client.join_async(self.server.address)).notify(b"joined")

        with socket.create_server(("127.0.0.1", 0)) as silent:
            asyncio.run(connect(f"127.0.0.1:{silent.getsockname()[1]}"))
        self.assertEqual({self.server.wait().data for _ in range(2)}, {b"connected", b"joined"})

    def test_the_loop_runs_meanwhile_and_cancelling_loses_no_message(self):
        self.server.expose("w", bytes(MIB))

        async def serve():
            for _ in range(3):
                with self.assertRaises(asyncio.TimeoutError):
                    await asyncio.wait_for(self.server.wait_async(), 0.01)
            waits = asyncio.gather(self.server.wait_async(), self.server.wait_async())
            await asyncio.sleep(0)
            await self.peer.notify(b"one")
            await self.peer.notify(b"two")
            self.assertEqual({message.data for message in await waits}, {b"one", b"two"})

        async def give_up():
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(self.peer.read("w", bytearray(MIB), blocks=ENDLESS), 0.01)

        for each in serve, serve, give_up:
            asyncio.run(each())


class Package(unittest.TestCase):
    def test_all_that_is_public_has_a_docstring(self):
        for name in metaroce.__all__:
            kind = getattr(metaroce, name)
            members = [getattr(kind, key) for key in dir(kind) if not key.startswith("_")]
            for each in [kind, *filter(callable, members)]:
                self.assertTrue(each.__doc__, each)


if __name__ == "__main__":
    main()

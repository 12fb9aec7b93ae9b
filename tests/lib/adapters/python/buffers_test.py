import array
import gc
import mmap
import unittest
import weakref

from support import ENDLESS, FOREVER, MIB, WithPair, eventually, main

try:
    import numpy as np
except ImportError:
    np = None


@unittest.skipUnless(np, "it takes NumPy")
class Buffers(WithPair):
    def test_every_kind_is_used_in_place(self):
        data = bytes(range(48))
        for buffer in [
            bytearray(48),
            memoryview(bytearray(64))[8:56],
            array.array("d", [0] * 6),
            mmap.mmap(-1, 48),
            np.zeros((2, 3, 4), np.float16),
            np.zeros(6, "datetime64[s]"),
            np.zeros(4, [("a", "i4"), ("b", "f8")]),
            np.zeros((5, 12), np.uint8)[1:],
        ]:
            with self.subTest(buffer):
                self.server.expose("kv", buffer, writable=True)
                self.peer.write(data, "kv").wait()
                held = buffer.tobytes() if hasattr(buffer, "tobytes") else bytes(buffer)
                self.assertEqual(held, data)

    def test_what_is_not_plain_contiguous_memory_is_refused(self):
        matrix = np.zeros((4, 4))
        on_gpu = type("Array", (), {"__cuda_array_interface__": {}})()
        for error, words, buffer in [
            (ValueError, "not contiguous", matrix.T),
            (ValueError, "not contiguous", matrix[:, 1]),
            (ValueError, "not contiguous", matrix[::-1]),
            (ValueError, "not contiguous", memoryview(bytes(8))[::2]),
            (TypeError, "pointers", np.array(["a", None])),
            (ValueError, "GPU", on_gpu),
        ]:
            with self.subTest(words):
                self.assertRaisesRegex(error, words, self.server.expose, "kv", buffer)
                self.assertRaisesRegex(error, words, self.peer.write, buffer, "kv")

    def test_blocks_are_an_array_of_any_integers_and_layout(self):
        self.server.expose("w", b"abcdef")
        columns = np.array([[0, 2], [4, 0], [2, 1]])
        for blocks in columns.T, columns.T.astype(">u2"), columns.T.astype("i1"), list(columns.T):
            copy = bytearray(3)
            self.peer.read("w", copy, blocks=blocks).wait()
            self.assertEqual(copy, b"efa")
        self.peer.read("w", copy, blocks=np.array([])).wait()
        for blocks in columns, -columns.T, columns.T / 1, columns.ravel():
            with self.assertRaisesRegex(ValueError, "block 0 is"):
                self.peer.read("w", copy, blocks=blocks)

    def test_a_buffer_lives_just_as_long_as_it_is_exposed(self):
        for end in self.server.withdraw, lambda name: self.server.expose(name, b""), None:
            weights = np.arange(MIB)
            alive = weakref.ref(weights)
            self.server.expose("w", weights)
            del weights
            gc.collect()
            copy = np.zeros(MIB, int)
            self.peer.read("w", copy).wait()
            self.assertTrue((copy == np.arange(MIB)).all())
            end("w") if end else self.server.close()
            self.assertIsNone(alive())

    def test_a_buffer_lives_just_as_long_as_it_is_in_use(self):
        self.server.expose("kv", bytearray(MIB), writable=True)
        data = bytearray(MIB)
        self.peer.write(data, "kv").wait()
        data.clear()

        forgotten = np.zeros(MIB, np.uint8)
        alive = weakref.ref(forgotten)
        self.peer.write(forgotten, "kv", blocks=[(0, 0, MIB)] * 64)
        del forgotten
        eventually(lambda: alive() is None)

        data = bytearray(MIB)
        self.peer.write(data, "kv", blocks=ENDLESS)
        self.assertRaises(BufferError, data.clear)
        self.peer.abort()
        data.clear()
        self.assertRaises(ConnectionError, self.server.wait, FOREVER)


if __name__ == "__main__":
    main()

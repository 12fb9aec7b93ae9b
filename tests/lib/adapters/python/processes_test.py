import os
import signal
import socket
import subprocess
import sys
import time
import warnings
from pathlib import Path

import metaroce
from support import ENDLESS, FOREVER, MIB, WithPair, WithServer, eventually, main, program

SERVE = """
    with metaroce.Endpoint(int(sys.argv[1]), host="127.0.0.1") as server:
        server.expose("w", sys.argv[2].encode() * (1 << 20))
        print(server.port)
        server.wait()
"""


class Processes(WithServer):
    def test_the_example_runs(self):
        example = Path(__file__).resolve().parents[4] / "examples/transfer.py"
        output = subprocess.check_output([sys.executable, example], timeout=FOREVER, text=True)
        self.assertIn("request 7 has arrived", output)

    def test_a_killed_server_fails_what_is_pending_and_its_successor_serves(self):
        client, copy = self.server, bytearray(MIB)
        with program(SERVE, 0, "a") as server:
            port = int(server.stdout.readline())
            peer = client.connect(f"127.0.0.1:{port}", FOREVER)
            batch = peer.read("w", copy, blocks=ENDLESS)
            eventually(lambda: batch.bytes_moved > 0)
        for wait in batch.wait, client.wait, peer.buffers:
            with self.assertRaisesRegex(metaroce.PeerError, f"127.0.0.1:{port}") as raised:
                wait(FOREVER)
            self.assertEqual(raised.exception.peer, peer)
        with program(SERVE, port, "b") as server:
            server.stdout.readline()
            client.connect(peer.name, FOREVER).read("w", copy).wait()
        self.assertEqual(set(copy), set(b"b"))

    def test_ctrl_c_ends_each_wait(self):
        source = """
            import signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            endpoint = metaroce.Endpoint()
            peer = endpoint.connect(sys.argv[1])
            batch = peer.read("w", bytearray(1 << 20), blocks=[(0, 0, 1 << 20)] * 1_000_000)
            silent = lambda: endpoint.connect(sys.argv[2], None)
            for wait in endpoint.wait, batch.wait, peer.flush, silent, endpoint.close:
                try:
                    print("waiting")
                    wait()
                except KeyboardInterrupt:
                    print("interrupted")
        """
        self.server.expose("w", bytes(MIB))
        with (
            socket.create_server(("127.0.0.1", 0)) as silent,
            program(source, self.where, f"127.0.0.1:{silent.getsockname()[1]}") as client,
        ):
            for _ in range(5):
                self.assertEqual(client.stdout.readline(), "waiting\n")
                time.sleep(0.1)
                client.send_signal(signal.SIGINT)
                self.assertEqual(client.stdout.readline(), "interrupted\n")
            self.assertEqual(client.wait(FOREVER), 0)

    def test_an_exit_finishes_what_is_pending_whatever_other_threads_do(self):
        source = """
            import threading
            endpoint, idle = metaroce.Endpoint(), metaroce.Endpoint(0, host="127.0.0.1")
            peer = endpoint.connect(sys.argv[1])

            def spin():
                while True:
                    idle.peers()

            threading.Thread(target=spin, daemon=True).start()
            peer.write(b"x" * (16 << 20), "kv", notify=b"last")
        """
        cache = bytearray(16 * MIB)
        self.server.expose("kv", cache, writable=True)
        with program(source, self.where) as client:
            self.assertEqual((client.stderr.read(), client.wait(FOREVER)), ("", 0))
        self.assertEqual((self.server.wait(FOREVER).data, set(cache)), (b"last", set(b"x")))
        eventually(lambda: not self.server.peers())
        self.assertRaises(TimeoutError, self.server.wait, 0)

    def test_an_exit_finishes_what_is_pending_between_its_own_endpoints(self):
        source = """
            import atexit
            cache = bytearray(64 << 20)
            atexit.register(lambda: print(cache.count(b"x")))
            client, server = metaroce.Endpoint(), metaroce.Endpoint()
            server.expose("kv", cache, writable=True)
            client.join(server.address).write(b"x" * len(cache), "kv")
        """
        with program(source) as both:
            self.assertEqual(both.communicate(timeout=FOREVER), (f"{64 * MIB}\n", ""))

    def test_a_forked_workers_end_finishes_what_is_pending(self):
        source = """
            import multiprocessing

            def work():
                global peer
                peer = metaroce.Endpoint().connect(sys.argv[1])
                peer.write(b"x" * (64 << 20), "kv", notify=b"last")

            metaroce.Endpoint().close()
            multiprocessing.get_context("fork").Process(target=work).start()
        """
        cache = bytearray(64 * MIB)
        self.server.expose("kv", cache, writable=True)
        with program(source, self.where) as parent:
            self.assertEqual(self.server.wait(FOREVER).data, b"last")
            self.assertEqual(parent.wait(FOREVER), 0)
        self.assertEqual(cache.count(b"x"), len(cache))

    def test_a_typo_at_the_prompt_does_not_make_the_exit_a_failure(self):
        lines = f"import metaroce\ntypo\npeer = metaroce.Endpoint().connect({self.where!r})\n"
        command = [sys.executable, "-i"]
        done = subprocess.run(command, input=lines.encode(), capture_output=True, check=True)
        self.assertEqual(done.stderr.count(b"Traceback"), 1)
        eventually(lambda: not self.server.peers())
        self.assertRaises(TimeoutError, self.server.wait, 0)

    def test_an_exception_that_ends_the_program_is_reported_at_its_peer(self):
        with program("peer = metaroce.Endpoint().connect(sys.argv[1]); 1 / 0", self.where):
            self.assertRaisesRegex(metaroce.PeerError, "aborted", self.server.wait, FOREVER)


class Forks(WithPair):
    def test_a_forked_worker_harms_nothing_and_may_open_its_own(self):
        self.server.expose("w", b"weights")
        copy = bytearray(7)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if child == 0:
            status = 1
            try:
                with self.server, self.client, self.peer:
                    self.assertRaisesRegex(metaroce.Error, "fork", self.peer.read("w", copy).wait)
                with metaroce.Endpoint() as own:
                    own.connect(self.where).read("w", copy).wait()
                status = int(copy != b"weights")
            finally:
                os._exit(status)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.peer.read("w", copy).wait()
        self.assertEqual(copy, b"weights")
        self.assertRaises(TimeoutError, self.server.wait, 0)


if __name__ == "__main__":
    main()

"""Between two hosts. Run it as: tools/fabric/fabric.sh start python3 hosts_test.py"""

import subprocess
import unittest
from pathlib import Path

from support import FOREVER, main, program

FABRIC = str(Path(__file__).resolve().parents[4] / "tools/fabric/fabric.sh")
PLANES = {"planes": "e0,e1,e2,e3"}

SERVER = """
    import ast, hashlib
    cache = bytearray(8 << 20)
    with metaroce.Endpoint(**ast.literal_eval(sys.argv[1])) as server:
        server.expose("kv", cache, writable=True)
        print(server.address.hex())
        print(server.wait().data == hashlib.sha256(cache).digest())
"""
# It goes on writing from its first line of output until its first of input.
CLIENT = """
    import ast, hashlib, os, select
    with metaroce.Endpoint(**ast.literal_eval(sys.argv[1])) as client:
        where = sys.argv[2]
        peer = client.connect(where) if ":" in where else client.join(bytes.fromhex(where))
        print("connected")
        while not select.select([sys.stdin], [], [], 0)[0]:
            peer.write(bytes(8 << 20), "kv").wait()
        data = os.urandom(8 << 20)
        peer.write(data, "kv", notify=hashlib.sha256(data).digest()).wait()
"""


def fabric(*arguments):
    subprocess.run([FABRIC, *arguments], check=True)


def on(host, source, *arguments):
    return program(source, *arguments, under=[FABRIC, "on", host])


class Hosts(unittest.TestCase):
    def setUp(self):
        fabric("reset")

    def transfer(self, server_settings, client_settings, where=None, meanwhile=lambda: None):
        with on("h2", SERVER, server_settings) as server:
            address = server.stdout.readline().strip()
            with on("h1", CLIENT, client_settings, where or address) as client:
                if client.stdout.readline():
                    meanwhile()
                _, errors = client.communicate("\n", FOREVER)
            if client.returncode != 0:
                return errors
            return server.stdout.readline().strip()

    def test_defaults_take_the_address_of_the_connection(self):
        for where in "10.2.2.2:9000", "[fd00:1:2::2]:9000":
            self.assertEqual(self.transfer({"port": 9000}, {}, where), "True")

    def test_a_client_without_planes_takes_those_of_the_server(self):
        fabric("cut", "p0")
        self.assertEqual(self.transfer({"port": 9000} | PLANES, {}, "10.2.2.2:9000"), "True")

    def test_an_address_needs_a_host_or_planes(self):
        self.assertEqual(self.transfer({"host": "10.1.2.2"}, {}), "True")
        self.assertRegex(self.transfer({}, {}), "PeerError: .* loopback of another host.*planes")

    def test_a_plane_may_be_dead_from_the_start_or_die_later(self):
        fabric("cut", "p0")
        self.assertEqual(self.transfer(PLANES, PLANES), "True")
        fabric("reset")
        server = {"port": 9000} | PLANES
        result = self.transfer(server, PLANES, "10.200.0.2:9000", lambda: fabric("cut", "p0"))
        self.assertEqual(result, "True")


if __name__ == "__main__":
    main()

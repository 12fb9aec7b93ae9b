"""What the tests of the Python package share."""

import contextlib
import os
import subprocess
import sys
import textwrap
import time
import unittest

import metaroce

# So long that only a hang uses it up.
FOREVER = 120
MIB = 1 << 20
# The first MiB, a hundred thousand times over.
ENDLESS = [(0, 0, MIB)] * 100_000


def eventually(holds):
    deadline = time.monotonic() + FOREVER
    while not holds():
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.002)


@contextlib.contextmanager
def program(source, *arguments, under=()):
    """Runs Python, with metaroce and sys imported, and kills it afterwards."""
    source = "import metaroce, sys\n" + textwrap.dedent(source)
    command = [*under, sys.executable, "-u", "-c", source, *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


class WithServer(unittest.TestCase):
    def setUp(self):
        self.server = metaroce.Endpoint(0, host="127.0.0.1", planes=2)
        self.addCleanup(self.server.abort)
        self.where = f"127.0.0.1:{self.server.port}"


class WithPair(WithServer):
    def setUp(self):
        super().setUp()
        self.client = metaroce.Endpoint(planes=2)
        self.addCleanup(self.client.abort)
        self.peer = self.client.connect(self.where, FOREVER)


def main():
    """A skip is the whole file's, so that ctest sees it."""
    for name in [name for name in os.environ if name.startswith("METAROCE_")]:
        del os.environ[name]
    result = unittest.main(exit=False).result
    sys.exit(1 if not result.wasSuccessful() else 77 if result.skipped else 0)

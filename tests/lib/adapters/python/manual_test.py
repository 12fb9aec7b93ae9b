"""Runs the Python of the README and of docs/transfers.md, each page as one program."""

import re
import socket
import unittest
from pathlib import Path

from support import FOREVER, main, program

try:
    import numpy as np
except ImportError:
    np = None

ROOT = Path(__file__).resolve().parents[4]


@unittest.skipUnless(np, "it takes NumPy")
class Manual(unittest.TestCase):
    def test_each_page_runs(self):
        for page in "README.md", "docs/transfers.md":
            text = (ROOT / page).read_text(encoding="utf-8")
            blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
            self.assertTrue(blocks, page)
            # A port that is bound but does not listen stays ours, yet the program can listen there.
            with self.subTest(page), socket.socket() as held:
                held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                held.bind(("127.0.0.1", 0))
                with program("".join(blocks).replace("9000", str(held.getsockname()[1]))) as run:
                    self.assertEqual((run.communicate(timeout=FOREVER)[1], run.returncode), ("", 0))


if __name__ == "__main__":
    main()

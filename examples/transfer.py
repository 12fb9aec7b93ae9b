#!/usr/bin/env python3
"""A decoder takes the pages of a KV cache from a prefill worker, which reads its weights first.

It runs both on loopback, and exits with 0 if the data is right.
"""

import multiprocessing
import random
import sys

import metaroce

PAGE = 64 << 10
PAGES = 256
# Where each page of the request belongs in the decoder's cache.
SLOTS = random.Random(1).sample(range(4 * PAGES), PAGES)


def sample(size: int, seed: int) -> bytes:
    return random.Random(seed).randbytes(size)


def prefill(where: str) -> None:
    with metaroce.Endpoint() as endpoint:
        decoder = endpoint.connect(where)

        weights = bytearray(decoder.buffers()["weights"].size)
        decoder.read("weights", into=weights).wait()
        if weights != sample(len(weights), seed=2):
            sys.exit("the weights are wrong")

        # A NumPy array or a CPU tensor would do as well.
        pages = sample(PAGES * PAGE, seed=3)
        blocks = [(page * PAGE, slot * PAGE, PAGE) for page, slot in enumerate(SLOTS)]
        batch = decoder.write(pages, "kv", blocks=blocks, notify=b"request 7")
        batch.wait()
        print(f"prefill: wrote {batch.bytes_moved} bytes in {len(blocks)} blocks")


def decode(endpoint: metaroce.Endpoint, cache: bytearray) -> None:
    message = endpoint.wait(timeout=120)
    pages = b"".join(cache[slot * PAGE : (slot + 1) * PAGE] for slot in SLOTS)
    if pages != sample(PAGES * PAGE, seed=3):
        sys.exit("the pages are wrong")
    print(f"decode: {message.data.decode()} has arrived from {message.peer.name}")


def main() -> None:
    cache = bytearray(4 * PAGES * PAGE)
    with metaroce.Endpoint(port=0, host="127.0.0.1") as endpoint:
        endpoint.expose("weights", sample(8 << 20, seed=2))
        endpoint.expose("kv", cache, writable=True)

        spawn = multiprocessing.get_context("spawn")
        worker = spawn.Process(target=prefill, args=(f"127.0.0.1:{endpoint.port}",))
        worker.start()
        decode(endpoint, cache)
        worker.join()
    sys.exit(worker.exitcode)


if __name__ == "__main__":
    main()

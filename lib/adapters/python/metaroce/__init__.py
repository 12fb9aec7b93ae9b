"""Moves tensors between processes over MetaRoCE, on any Ethernet and over several planes.

One process exposes buffers by name, and its peers write and read blocks of them:

    with metaroce.Endpoint(port=9000) as server:
        server.expose("kv", cache, writable=True)
        message = server.wait()

    with metaroce.Endpoint() as client:
        peer = client.connect("node1:9000")
        peer.write(pages, "kv", blocks=[(here, there, size)], notify=b"request 7").wait()

docs/transfers.md is the guide.
"""

from . import _native
from ._batch import Batch
from ._endpoint import Endpoint, Message
from ._errors import Error, PeerError
from ._peer import BufferInfo, Peer

__all__ = ["Batch", "BufferInfo", "Endpoint", "Error", "Message", "Peer", "PeerError"]
__version__: str = _native.version

# So that tracebacks and help() show the names that programs use.
for _name in __all__:
    globals()[_name].__module__ = __name__

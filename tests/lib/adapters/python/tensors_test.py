import gc
import unittest
from multiprocessing.reduction import ForkingPickler

from support import WithPair, main

try:
    import torch
except ImportError:
    torch = None


@unittest.skipUnless(torch, "it takes PyTorch")
class Tensors(WithPair):
    def test_every_dtype_and_shape_is_used_in_place(self):
        for dtype in torch.bfloat16, torch.float32, torch.bool, torch.complex64, torch.int64:
            for shape in (), (0,), (7,), (3, 1, 5):
                with self.subTest(dtype=dtype, shape=shape):
                    data = (torch.rand(shape) * 9 + 1).to(dtype)
                    cache = torch.zeros((3, *shape), dtype=dtype)
                    self.server.expose("kv", cache[1], writable=True)
                    self.peer.write(data, "kv").wait()
                    self.assertTrue(torch.equal(cache[1], data))
                    self.assertFalse(cache[0].any() or cache[2].any())

    def test_parameters_are_read_into_place(self):
        trained, fresh = torch.nn.Linear(64, 8), torch.nn.Linear(64, 8)
        expected = trained.weight.detach().clone()
        self.server.expose("weight", trained.weight)
        del trained
        gc.collect()
        self.peer.read("weight", fresh.weight, blocks=torch.tensor([[0, 0, 2048]])).wait()
        self.assertTrue(torch.equal(fresh.weight, expected))

    def test_an_exposed_tensor_cannot_give_up_its_memory(self):
        cache = torch.zeros(8)
        self.server.expose("kv", cache, writable=True)
        self.assertRaises(RuntimeError, cache.resize_, 1 << 20)

    def test_sharing_cannot_move_an_exposed_tensor(self):
        model, shared, copy = (
            torch.nn.Linear(8, 8),
            torch.ones(8).share_memory_(),
            torch.zeros(8, 8),
        )
        self.server.expose("weight", model.state_dict()["weight"])
        self.server.expose("row", model.weight[1])
        self.server.expose("shared", shared)
        self.server.withdraw("row")
        for share in model.share_memory, lambda: ForkingPickler.dumps(model.weight.detach()):
            self.assertRaisesRegex(RuntimeError, "share_memory_.. before", share)
        self.peer.read("weight", copy).wait()
        self.assertTrue(torch.equal(copy, model.weight))

        self.server.withdraw("weight")
        for tensor in model.weight, shared, copy:
            self.assertTrue(tensor.share_memory_().is_shared())

    def test_what_is_not_plain_contiguous_cpu_memory_is_refused(self):
        matrix, freed = torch.ones(4, 4), torch.ones(4)
        getattr(freed, "untyped_storage", freed.storage)().resize_(0)
        for words, tensor in [
            ("not contiguous", matrix.t()),
            ("not contiguous", matrix[0, 0].expand(4)),
            ("on meta, and only CPU", matrix.to("meta")),
            ("freed", freed),
            ("sparse", matrix.to_sparse()),
            ("conjugate", matrix.to(torch.complex64).conj()),
        ]:
            with self.subTest(words):
                self.assertRaisesRegex(ValueError, words, self.server.expose, "kv", tensor)
                self.assertRaisesRegex(ValueError, words, self.peer.read, "kv", tensor)


if __name__ == "__main__":
    main()

"""PyTorch's tensors through a kvstore, on the device named on the command line, on every node."""

import sys

import torch
from torch.testing import assert_close as close

from groupcomm.ml import SGD, KVStore, Rows, Update

device = torch.device(sys.argv[1])
ON_GPU = device.type == "cuda"


def late(value: float, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """On a GPU, it has its value only after the call that is given it has begun."""
    tensor = torch.zeros(shape, dtype=dtype, device=device)
    if ON_GPU:
        torch.cuda._sleep(20_000_000)
    return tensor.fill_(value)


def dense(store: KVStore) -> None:
    for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.int64):
        key, weights = str(dtype), late(store.rank + 1, 3, 5, dtype=dtype)
        store.broadcast(key, weights)
        store.wait()
        close(weights, torch.ones_like(weights))
        store.push_pull(key, late(2, 3, 5, dtype=dtype), weights)
        store.wait()
        close(weights, torch.full_like(weights, 2 * SIZE))
        close(torch.from_dlpack(store.pull(key)), weights)


def embedding(store: KVStore) -> None:
    store.barrier()
    store.set_optimiser(SGD(1, lazy=True))
    store.barrier()
    table = torch.nn.Embedding(9, 4, sparse=True, device=device)
    store.init("table", late(1, 9, 4), row_sparse=True)
    ids = torch.tensor([7, 2, 7], device=device)
    table(ids).sum().backward()
    store.push("table", table.weight.grad)
    store.push("table", Rows(ids[1:2], late(4, 1, 4)))
    pulled = store.pull_rows("table", ids)
    close(torch.from_dlpack(pulled.ids), ids[1:])
    expected = 1 - SIZE * torch.tensor([[5.0], [2.0]], device=device)
    close(torch.from_dlpack(pulled.values), expected.expand(2, 4))


def halve(update: Update) -> None:
    torch.from_dlpack(update.stored).add_(torch.from_dlpack(update.sum), alpha=0.5)
    if ON_GPU and update.stored.__dlpack_device__()[0] != 1:
        torch.cuda.synchronize()


def updater(store: KVStore) -> None:
    store.set_updater(halve)
    store.init("w", late(1, 6))
    store.push("w", late(4, 6))
    close(torch.from_dlpack(store.pull("w")), late(1 + 2 * SIZE, 6))


with KVStore(sys.argv[2], device=0 if ON_GPU else None) as store:
    SIZE = store.size  # It falls as workers finish.
    if store.role == "server":
        store.serve()
    else:
        dense(store)
        if len(sys.argv) > 3:
            updater(store)
        embedding(store)
        print("passed", flush=True)

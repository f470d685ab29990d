"""What each rank of test_torch.py does. Given a URL first, it spawns two ranks itself."""

import copy
import os
import signal
import sys
import time
import unittest
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import ReduceOp
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.parallel import DistributedDataParallel

import groupcomm
from groupcomm.ddp import QuantisedState, quantised_hook

groupcomm.register_torch_backend()  # The package is not installed, so has no entry point.
raises = unittest.TestCase().assertRaisesRegex
if not hasattr(dist, "all_gather_single"):  # Before PyTorch 2.13.
    dist.all_gather_single = dist.all_gather_into_tensor
    dist.reduce_scatter_single = dist.reduce_scatter_tensor


def same(found: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def transposed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.t().contiguous().t()


def gapped(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.repeat_interleave(2, dim=1)[:, ::2]


def each_collective(rank: int, size: int, dtype: torch.dtype, lay, asynchronous: bool) -> None:
    inputs = [(torch.arange(size * 6).view(-1, 3) + 5 * r).to(dtype) for r in range(size)]
    blocks = [list(whole.chunk(size)) for whole in inputs]
    total, mine = sum(inputs), inputs[rank]
    column = [blocks[r][rank] for r in range(size)]

    def blank(like):
        return [blank(t) for t in like] if isinstance(like, list) else lay(torch.zeros_like(like))

    def check(expected, output, function, *arguments, **options) -> None:
        work = function(*arguments, async_op=asynchronous, **options)
        if asynchronous:
            work.wait()
        same(output, expected)

    check(total, out := lay(mine), dist.all_reduce, out)
    check(inputs[1], out := lay(mine), dist.broadcast, out, 1)
    check(total if rank == 2 else mine, out := lay(mine), dist.reduce, out, 2)
    check(inputs, out := blank(inputs), dist.all_gather, out, lay(mine))
    check(whole := torch.cat(inputs), out := blank(whole), dist.all_gather_single, out, lay(mine))
    share, pieces = sum(column), [lay(block) for block in blocks[rank]]
    check(share, out := blank(share), dist.reduce_scatter, out, pieces)
    check(share, out := blank(share), dist.reduce_scatter_single, out, lay(mine))
    check(column, out := blank(column), dist.all_to_all, out, pieces)
    check(torch.cat(column), out := blank(mine), dist.all_to_all_single, out, lay(mine))
    check(column[1], out := blank(share), dist.scatter, out, pieces if rank == 1 else None, 1)
    out = blank(inputs) if rank == 1 else []
    check(inputs if rank == 1 else [], out, dist.gather, lay(mine), out or None, 1)
    expected = torch.cat([whole.split([1, 0, 5])[rank] for whole in inputs])
    out, rows = blank(expected), [[1, 0, 5][rank]] * size
    check(expected, out, dist.all_to_all_single, out, lay(mine), rows, [1, 0, 5])
    check([], [], dist.barrier)


def collectives(rank: int, size: int) -> None:
    layouts = [torch.clone, transposed, gapped]
    for dtype in (torch.float32, torch.bfloat16, torch.int64):
        for turn in range(3):  # The ranks' layouts differ.
            for asynchronous in (False, True):
                each_collective(rank, size, dtype, layouts[(rank + turn) % 3], asynchronous)

    for op, value, expected in (
        (ReduceOp.AVG, rank + 1.0, 2.0),
        (ReduceOp.PRODUCT, rank + 2, 24),
        (ReduceOp.MIN, rank - 1, -1),
        (ReduceOp.MAX, rank, 2),
        (ReduceOp.BXOR, rank + 1, 0),
        (ReduceOp.BOR, rank, 3),
        (ReduceOp.BAND, 4 + rank, 4),
        (ReduceOp.SUM, rank > 0, True),
        (ReduceOp.PRODUCT, rank > 0, False),
        (ReduceOp.SUM, rank + 1j, 3 + 3j),
    ):
        dist.all_reduce(tensor := torch.tensor(value), op)
        same(tensor, torch.tensor(expected))

    grid = torch.ones(4, 4)
    dist.all_reduce(grid[:, 1])
    same(grid, torch.tensor([1.0, 3, 1, 1]).expand(4, 4))
    dist.all_reduce(parameter := nn.Parameter(transposed(torch.ones(2, 3))))
    same(parameter.detach(), torch.full((2, 3), 3.0))
    dist.all_reduce(torch.empty(0))
    dist.all_gather_object(objects := [None] * size, "x" * rank)
    assert objects == ["", "x", "xx"]
    with dist._coalescing_manager():
        for tensor in (pair := [torch.ones(2), torch.ones(3)]):
            dist.all_reduce(tensor)
    same(torch.cat(pair), torch.full((5,), 3.0))


def asynchronous(rank: int, size: int) -> None:
    """The others take part only once rank 0 is back from its call, which then ends unattended."""
    tensor = torch.ones(1 << 20)
    if rank == 0:
        work = dist.all_reduce(tensor, async_op=True)
        future = work.get_future()
        assert not work.is_completed() and not future.done()
        with raises(TimeoutError, "in progress"):
            work.wait(timedelta(milliseconds=10))
        for peer in range(1, size):
            dist.send(torch.zeros(1), peer)
        while tensor[-1] != size:
            time.sleep(0.01)
        assert future.wait()[0] is tensor and work.is_completed()
    else:
        dist.recv(torch.zeros(1), 0)
        dist.all_reduce(tensor)
    same(tensor, torch.full_like(tensor, size))

    # The tensor gives up its memory while the operation has yet to write there.
    tensor = torch.ones(1 << 20)
    memory = StorageWeakRef(tensor.untyped_storage())
    if rank == 0:
        work = dist.all_reduce(tensor, async_op=True)
        tensor.data = torch.zeros(1)
        assert not memory.expired()
        for peer in range(1, size):
            dist.send(torch.zeros(1), peer)
        work.wait()
    else:
        dist.recv(torch.zeros(1), 0)
        dist.all_reduce(tensor)

    def once_more(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    chained = dist.all_reduce(transposed(torch.ones(2, 2)), async_op=True).get_future()
    same(chained.then(once_more).wait(), torch.full((2, 2), 9.0))


def messages(rank: int, size: int) -> None:
    after, before = (rank + 1) % size, (rank - 1) % size
    grid, received = torch.arange(6.0).view(2, 3), gapped(torch.zeros(2, 3))
    operations = [
        dist.P2POp(dist.irecv, received, before),
        dist.P2POp(dist.isend, transposed(grid + rank), after),
    ]
    for work in dist.batch_isend_irecv(operations):
        work.wait()
    same(received, grid + before)
    dist.send(grid, after, tag=1)
    dist.send(-grid, after, tag=2)
    assert dist.recv(received, tag=2) == before
    same(received, -grid)
    dist.recv(received, before, tag=1)
    same(received, grid)

    # An interrupted receive is withdrawn, so the next one gets the message.
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    work = dist.irecv(torch.zeros(2, 3), before, tag=3)
    with raises(KeyboardInterrupt, ""):
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        work.wait()
    future = dist.irecv(received, before, tag=3).get_future()
    dist.barrier()
    dist.send(2 * grid, after, tag=3)
    same(future.wait()[0], 2 * grid)


def subgroups(rank: int, size: int) -> None:
    for _ in range(2):
        group = dist.new_group([1, 2])
        if rank == 0:
            continue
        dist.all_reduce(tensor := torch.tensor(rank), group=group)
        assert tensor == 3
        dist.broadcast(tensor := torch.tensor(rank), src=2, group=group)
        assert tensor == 2
        if rank == 2:
            dist.send(tensor, 1, group)
        else:
            assert dist.recv(tensor, group=group) == 2
        dist.destroy_process_group(group)
    gloo = dist.new_group(backend="gloo")
    dist.all_reduce(tensor := torch.tensor(rank), group=gloo)
    assert tensor == 3


def again(rank: int, size: int) -> None:
    dist.destroy_process_group()
    dist.init_process_group("groupcomm")
    dist.all_reduce(tensor := torch.tensor(rank))
    assert tensor == 3 and dist.get_backend() == "groupcomm"


def errors(rank: int, size: int) -> None:
    group = dist.new_group()
    with raises(groupcomm.MismatchError, ""):
        dist.all_reduce(torch.ones(1 + rank), group=group, async_op=True).wait()
    with raises(RuntimeError, "MismatchError"):
        dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future().wait()
    group = dist.new_group()
    with raises(groupcomm.Error, "size is 2, but must be 3"):
        dist.all_gather_single(torch.ones(3 if rank else 2), torch.ones(1), group)
    group = dist.new_group()
    with raises(groupcomm.Error, "only be summed"):
        dist.all_reduce(torch.ones(2).to_sparse(), ReduceOp.MAX, group)
    with raises(groupcomm.Error, "sparse tensor differs"):
        dist.all_reduce(torch.ones(2 + rank).to_sparse(), group=dist.new_group())
    for first, others in ((torch.bool, torch.uint8), (torch.float8_e5m2, torch.float8_e4m3fn)):
        tensor = torch.zeros(1, dtype=others if rank else first)
        with raises(groupcomm.MismatchError, str(first).removeprefix("torch.")):
            dist.all_gather_single(tensor.repeat(size), tensor, dist.new_group())
    group = dist.new_group(timeout=timedelta(milliseconds=200))
    if rank == 0:
        with raises(groupcomm.TimeoutError, ""):
            dist.barrier(group)
    dist.barrier()


def make_model(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    layers = nn.Linear(7, 301), nn.Tanh(), nn.Linear(301, 50), nn.Tanh(), nn.Linear(50, 2)
    return nn.Sequential(*layers).double()


def train(model: nn.Module, rank: int, size: int) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    generator = torch.Generator().manual_seed(1)
    for _ in range(5):
        batch = torch.randn(24, 9, generator=generator, dtype=torch.float64).chunk(size)[rank]
        optimizer.zero_grad()
        nn.functional.mse_loss(model(batch[:, :7]), batch[:, 7:]).backward()
        optimizer.step()


def check_against_one_process(weights: list[torch.Tensor]) -> None:
    untrained = make_model(0)
    train(alone := copy.deepcopy(untrained), 0, 1)
    assert not torch.allclose(alone[0].weight, untrained[0].weight, atol=1e-4)
    torch.testing.assert_close(weights, list(alone.parameters()), rtol=0, atol=1e-12)


def ddp(rank: int, size: int) -> None:
    for options in ({}, {"find_unused_parameters": True, "gradient_as_bucket_view": True}):
        model = make_model(rank)  # DDP must spread rank 0's.
        train(DistributedDataParallel(model, bucket_cap_mb=0.01, **options), rank, size)
        check_against_one_process(list(model.parameters()))


def quantised(rank: int, size: int) -> None:
    def flat(tensors) -> torch.Tensor:
        return torch.cat([tensor.reshape(-1) for tensor in tensors]).double()

    def averaged(tensor: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(tensor, ReduceOp.AVG)
        return tensor

    def watched(state: QuantisedState, bucket: dist.GradBucket):
        lengths.add(bucket.buffer().numel())
        return quantised_hook(state, bucket)

    for dtype, options in ((torch.float32, {"gradient_as_bucket_view": True}), (torch.float64, {})):
        network, state, lengths = make_model(0).to(dtype), QuantisedState(), set()
        inputs = torch.randn(8, 7, dtype=dtype, generator=torch.Generator().manual_seed(rank))
        weights = list(network.parameters())
        exact = averaged(flat(torch.autograd.grad(network(inputs).square().mean(), weights)))
        model = DistributedDataParallel(network, bucket_cap_mb=0.01, **options)
        model.register_comm_hook(state, watched)
        owed = torch.zeros_like(exact)
        for _ in range(4):
            model.zero_grad()
            model(inputs).square().mean().backward()
            found = flat(weight.grad for weight in weights)
            same(averaged(found.clone()), found)
            # All that was not delivered is in the residuals, also once the buckets are rebuilt.
            owed += exact - found
            held = averaged(flat(state.residuals[weight] for weight in weights))
            torch.testing.assert_close(held, owed, rtol=0, atol=1e-6)
            assert 1e-4 < owed.abs().max() < 0.02 * exact.abs().max()
        assert len(lengths) > 2, lengths

        # A gradient scaler must see one rank's overflow on all, and then no more.
        for scale in (torch.inf, 1):
            model.zero_grad()
            (model(inputs).sum() * (scale if rank == 1 else 1)).backward()
            assert flat(weight.grad for weight in weights).isfinite().all() == (scale == 1)

    model = DistributedDataParallel(nn.Linear(2, 1, dtype=torch.complex64))
    model.register_comm_hook(QuantisedState(), quantised_hook)
    model(torch.tensor([1, 1j])).real.backward()
    same(model.module.weight.grad, torch.tensor([[1, -1j]]))

    network = nn.Sequential(nn.Embedding(size, 2, sparse=True), nn.Linear(2, 1))
    model = DistributedDataParallel(network)
    state = QuantisedState(dist.group.WORLD, error_feedback=False)
    model.register_comm_hook(state, quantised_hook)
    model(torch.tensor([rank])).backward()
    rows = network[1].weight.expand(size, 2) / size
    torch.testing.assert_close(network[0].weight.grad.to_dense(), rows)
    largest = max(1, network[0].weight.abs().max().item())
    assert abs(network[1].bias.grad - 1) < largest / 124
    assert not state.residuals


def fsdp2(rank: int, size: int) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    for mesh in (
        init_device_mesh("cpu", (size,)),
        init_device_mesh("cpu", (size, 1), mesh_dim_names=("replicate", "shard")),
    ):
        model = make_model(0)
        for module in (model[0], model[2], model):
            fully_shard(module, mesh=mesh)
        train(model, rank, size)
        check_against_one_process([weight.full_tensor() for weight in model.parameters()])


def loopback(rank: int, size: int) -> None:
    """Rank 0's driver is the only listener, and it is on 127.0.0.1."""
    own = {os.path.basename(os.path.realpath(fd)) for fd in Path("/proc/self/fd").iterdir()}
    tables = [table.read_text() for table in Path("/proc/self/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table.splitlines()[1:]]
    hosts = [row[1][:-5] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
    assert hosts == ["0100007F"] * (rank == 0), hosts


def ddp_loss(rank: int, size: int) -> None:
    model = DistributedDataParallel(make_model(0))
    train(model, rank, size)
    dist.barrier()
    if rank == 1:
        dist.recv(torch.zeros(1), 0)
        os._exit(0)
    dist.send(torch.zeros(1), 1)
    with raises(RuntimeError, "MembershipError"):
        train(model, rank, size)


def main(scenarios: list[str], functions: dict, **options) -> None:
    dist.init_process_group("groupcomm", **options)
    for name in scenarios:
        functions[name](dist.get_rank(), dist.get_world_size())
        print(f"{name} passed\n", end="", flush=True)
    dist.destroy_process_group()


def spawned(rank: int, url: str, scenarios: list[str]) -> None:
    main(scenarios, globals(), init_method=url, rank=rank, world_size=2)


if __name__ == "__main__":
    if "://" in sys.argv[1]:
        torch.multiprocessing.spawn(spawned, (sys.argv[1], sys.argv[2:]), nprocs=2)
    else:
        main(sys.argv[1:], globals())

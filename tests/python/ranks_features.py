"""What each rank does to try PyTorch's features that ask a group about its backend."""

import json
import os
import sys
import tempfile
import threading
import time
from datetime import timedelta
from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

import groupcomm
from groupcomm._torch import VERSION
from ranks_torch import check_against_one_process, main, make_model, raises, same, train

c10d = torch._C._distributed_c10d


def shared_folder() -> str:
    """A folder that rank 0 removes as it exits."""
    names = [None]
    if dist.get_rank() == 0:
        shared_folder.kept = tempfile.TemporaryDirectory()
        names = [shared_folder.kept.name]
    dist.broadcast_object_list(names)
    return names[0]


def futures(rank: int, size: int) -> None:
    """As on Gloo, whoever has seen the end finds the future done, and its callbacks run."""
    for turn in range(100):
        work = dist.all_reduce(tensor := torch.ones(4), async_op=True)
        if turn % 2:
            work.get_future().then(lambda _, tensor=tensor: (time.sleep(0.001), tensor.neg_()))
        work.wait()
        assert work.get_future().done()
        same(tensor, torch.full((4,), -3.0 if turn % 2 else 3.0))
        work = dist.all_reduce(tensor, async_op=True)
        future = work.get_future()
        while not work.is_completed():
            pass
        assert future.done()
    assert dist.all_reduce(tensor, async_op=True).get_future_result().wait() == 0

    # A wait's limit holds while a callback runs.
    if rank == 0:
        work, release = dist.all_reduce(tensor, async_op=True), threading.Event()
        work.get_future().then(lambda _: release.wait())
        for peer in range(1, size):
            dist.send(torch.zeros(4), peer)
        with raises(groupcomm.TimeoutError, "in progress"):
            work.wait(timedelta(milliseconds=300))
        release.set()
        work.wait()
    else:
        dist.recv(tensor, 0)
        dist.all_reduce(tensor)

    # A callback may wait for a later collective, whose future is queued behind it.
    if rank == 0:
        first, second = (dist.all_reduce(torch.ones(1), async_op=True) for _ in range(2))
        chained = first.get_future().then(lambda _: second.wait() and second.get_future().done())
        second.get_future()
        for peer in range(1, size):
            dist.send(torch.zeros(1), peer)
        assert chained.wait()
    else:
        dist.recv(torch.zeros(1), 0)
        for _ in range(2):
            dist.all_reduce(torch.ones(1))


def short_forms(rank: int, size: int) -> None:
    world = dist.group.WORLD
    world.allreduce(tensor := torch.tensor(rank)).wait()
    assert tensor == 3
    world.allreduce([tensor := torch.tensor(rank)], dist.ReduceOp.MAX).wait()
    assert tensor == 2
    world.broadcast(tensor := torch.tensor(rank), 1).wait()
    assert tensor == 1
    world.barrier().wait()
    before = world._get_sequence_number_for_group()
    world._get_backend(torch.device("cpu")).allreduce([tensor]).wait()
    assert tensor == 3 and world._get_sequence_number_for_group() == before + 1
    assert {device.type for device in world._device_types} == {"cpu", "cuda"}
    assert world.get_group_store().add("key", 0) == 0


def sparse(rank: int, size: int) -> None:
    def part(r: int) -> torch.Tensor:  # Rank 0 has no entries, and rank 2 has one twice.
        rows = torch.tensor([[], [1, 3], [3, 0, 3]][r], dtype=torch.int64)
        values = torch.arange(2.0 * len(rows)).view(-1, 2) + r
        return torch.sparse_coo_tensor(rows[None], values, (5, 2), check_invariants=True)

    dist.all_reduce(tensor := part(rank), async_op=True).wait()
    same(tensor.to_dense(), sum(part(r).to_dense() for r in range(size)))

    torch.manual_seed(0)
    table = DistributedDataParallel(nn.Embedding(10, 2, sparse=True))
    table(torch.tensor([rank, 9])).sum().backward()
    gradient = table.module.weight.grad
    assert gradient.is_sparse
    torch.testing.assert_close(gradient.to_dense()[:, 0], torch.tensor([1 / 3] * 3 + [0] * 6 + [1]))


def premultiplied(rank: int, size: int) -> None:
    for factor in (0.5, torch.tensor([0.5])):
        op = c10d._make_nccl_premul_sum(factor)
        dist.all_reduce(tensor := torch.full((3,), rank + 1.0), op)
        same(tensor, torch.full((3,), 3.0))
        dist.reduce_scatter_single(out := torch.zeros(1), given := torch.ones(3), op)
        same(out, torch.tensor([1.5]))
        same(given, torch.ones(3))


def timeouts(rank: int, size: int) -> None:
    group = dist.new_group()
    group.set_timeout(timedelta(milliseconds=200))
    if rank == 0:
        with raises(groupcomm.TimeoutError, "0.2 s"):
            dist.all_reduce(torch.ones(1), group=group)
    dist.barrier()
    if VERSION >= (2, 14):
        dist.monitored_barrier()
        group = dist.new_group()
        if rank == 0:
            with raises(groupcomm.TimeoutError, "1.*2"):
                dist.monitored_barrier(group, timedelta(milliseconds=200))
        dist.barrier()


def aborts(rank: int, size: int) -> None:
    group = dist.new_group()
    dist.barrier(group)
    dist.barrier()
    if rank == 0:
        dist.distributed_c10d._abort_process_group(group)
    with raises(groupcomm.AbortedError, "aborted"):
        group.allreduce([torch.ones(1)], c10d.AllreduceOptions()).wait()
    dist.barrier()


def splits(rank: int, size: int) -> None:
    if VERSION >= (2, 16):
        group = dist.split_group(split_ranks=[[2, 0]])
    else:  # These versions keep the function for accelerators.
        group = dist.group.WORLD.split_group([2, 0], group_name="pair")
    if rank == 1:
        assert group in (None, dist.GroupMember.NON_GROUP_MEMBER)
        return
    assert (group.rank(), group.size()) == (1 - rank // 2, 2)
    group.broadcast(tensor := torch.tensor(rank), 0).wait()
    assert tensor == 2


def profiler(rank: int, size: int) -> None:
    with torch.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(5))
        dist.broadcast(torch.ones(6), 0, async_op=True).wait()
        receipt = dist.irecv(torch.ones(7), (rank - 1) % size)
        dist.send(torch.ones(7), (rank + 1) % size)
        receipt.wait()
    found = {e.name: e.input_shapes for e in profile.events() if e.name.startswith("groupcomm:")}
    wanted = {"all_reduce": [[5]], "broadcast": [[6]], "recv": [[7]], "send": [[7]]}
    assert found == {f"groupcomm:{name}": shapes for name, shapes in wanted.items()}, found


def flight_recorder(rank: int, size: int) -> None:
    def entries() -> list[dict]:
        options = {"backend": "groupcomm"} if VERSION >= (2, 15) else {}
        return json.loads(c10d._dump_fr_trace_json(**options))["entries"]

    if VERSION < (2, 14):
        return
    group = dist.new_group()
    if VERSION < (2, 15):
        hook = c10d.FlightRecorderHook.attach(group)  # noqa: F841  # It records while it lives.
    dist.all_reduce(torch.ones(11), group=group)
    dist.broadcast(torch.ones(12), 0, group, async_op=True).wait()
    last = entries()[-2:]
    assert [entry["input_sizes"] for entry in last] == [[[11]], [[12]]], last
    if VERSION >= (2, 16):
        assert [entry["state"] for entry in last] == ["completed"] * 2, last
        if rank == 0:
            work = dist.all_reduce(torch.ones(13), group=group, async_op=True)
            assert entries()[-1]["state"] == "scheduled"
        dist.barrier()
        work.wait() if rank == 0 else dist.all_reduce(torch.ones(13), group=group)


def functional_collectives(rank: int, size: int) -> None:
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    world = dist.group.WORLD
    same(functional.all_reduce(torch.ones(2), "avg", world).wait(), torch.ones(2))
    whole = torch.arange(36.0).view(6, 6)
    mesh = init_device_mesh("cpu", (size,))
    tensor = distribute_tensor(whole, mesh, [Shard(0)])
    for placement in (Shard(1), Replicate(), Shard(0)):
        tensor = tensor.redistribute(placements=[placement])
        same((tensor @ tensor).full_tensor(), whole @ whole)


def compiled(rank: int, size: int) -> None:
    model = make_model(rank)
    train(torch.compile(DistributedDataParallel(model), backend="aot_eager"), rank, size)
    check_against_one_process(list(model.parameters()))

    @torch.compile(backend="aot_eager", fullgraph=True)
    def doubled_sum(tensor: torch.Tensor) -> torch.Tensor:
        dist.all_reduce(tensor := 2 * tensor)
        return tensor

    same(doubled_sum(torch.ones(2)), torch.full((2,), 6.0))


def checkpoints(rank: int, size: int) -> None:
    from torch.distributed import checkpoint
    from torch.distributed.tensor import Shard, distribute_tensor

    folder, whole = shared_folder(), torch.arange(12.0)
    state = {"w": distribute_tensor(whole, init_device_mesh("cpu", (size,)), [Shard(0)])}
    checkpoint.async_save(state, checkpoint_id=folder).result()
    checkpoint.load(loaded := {"w": torch.zeros(12)}, checkpoint_id=folder)
    same(loaded["w"], whole)
    dist.barrier()


def pipeline(rank: int, size: int) -> None:
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    torch.manual_seed(0)
    layers = nn.Sequential(*(nn.Linear(4, 4).double() for _ in range(size)))
    inputs, targets = torch.randn(2, 12, 4, dtype=torch.float64)
    nn.functional.mse_loss(layers(inputs), targets).backward()
    alone, layers[rank].weight.grad = layers[rank].weight.grad, None
    stage = PipelineStage(layers[rank], rank, size, torch.device("cpu"))
    schedule = Schedule1F1B(stage, 3, loss_fn=nn.functional.mse_loss)
    schedule.step(*[inputs] * (rank == 0), target=targets if rank == size - 1 else None)
    torch.testing.assert_close(layers[rank].weight.grad, alone)


def restart(*arguments, **options) -> None:
    dist.destroy_process_group()
    dist.init_process_group(*arguments, **options)


def device_id(rank: int, size: int) -> None:
    """PyTorch is told that it has a GPU, which nothing here uses."""
    device = torch.device("cuda", 0)
    with (
        mock.patch("torch.accelerator.current_accelerator", return_value=torch.device("cuda")),
        mock.patch("torch.accelerator.device_count", return_value=1),
    ):
        restart("groupcomm", device_id=device)
        assert dist.group.WORLD.bound_device_id == device
        pair = dist.new_group([0, 1])
    if rank < 2:
        dist.all_reduce(tensor := torch.ones(1), group=pair)
        assert tensor == 2
    restart("groupcomm")


def mixed(rank: int, size: int) -> None:
    for backends in ("cpu:groupcomm,cuda:gloo", "cuda:gloo,cpu:groupcomm"):
        if VERSION < (2, 14):
            with raises(groupcomm.UnsupportedError, "2.14"):
                restart(backends)
            dist.init_process_group("groupcomm")
            continue
        restart(backends)
        for group in (dist.group.WORLD, dist.new_group()):
            assert group._get_backend(torch.device("cuda")).name() == "gloo"
            before = group._get_backend(torch.device("cpu"))._sequence
            dist.all_reduce(tensor := torch.ones(1), group=group)
            assert tensor == 3 and group._get_backend(torch.device("cpu"))._sequence == before + 1
        ddp_model = make_model(rank)
        train(DistributedDataParallel(ddp_model), rank, size)
        check_against_one_process(list(ddp_model.parameters()))
    restart("groupcomm")


def variables(rank: int, size: int) -> None:
    found = [int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")]
    assert found == [rank, rank, 3] and size == 3, found


if __name__ == "__main__":
    main(sys.argv[1:], globals())

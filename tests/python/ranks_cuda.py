"""What each rank of test_cuda.py does. Usage: ranks_cuda.py cuda|stand-in|cpu SCENARIO..."""

import contextlib
import os
import sys
from collections.abc import Iterator
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import groupcomm
import ranks_torch
from groupcomm.elastic import ElasticDDP
from ranks_elastic import die, loss_of, task_id
from ranks_torch import gapped, make_model, raises, same, transposed

MACHINE = sys.argv[1]
DEVICE = "cpu" if MACHINE == "cpu" else "cuda"
A_WHILE = timedelta(milliseconds=200)
STEPS = 4

if MACHINE == "stand-in":
    import cuda_stand_in
    from cuda_stand_in import held, slow_copies

    cuda_stand_in.install()
else:
    slow_copies = contextlib.nullcontext

    @contextlib.contextmanager
    def held() -> Iterator[None]:
        """A card's stream is only delayed, since loading a kernel might wait for a held one."""
        delay()
        yield


def delay() -> None:
    if DEVICE == "cuda":
        torch.cuda._sleep(400_000_000)


def on_another_stream() -> contextlib.AbstractContextManager:
    module = torch.get_device_module(DEVICE)
    return module.stream(module.Stream())


def filled(value: float) -> Tensor:
    return torch.full((2, 3), float(value), device=DEVICE)


def check_filled(tensor: Tensor, value: float) -> None:
    assert tensor.tolist() == [[value] * 3] * 2, (tensor.tolist(), value)


def warm_up() -> None:
    """A group's first call waits for all ranks, and for the whole GPU."""
    dist.all_reduce(filled(1))


def tell(*ranks: int) -> None:
    for rank in ranks:
        dist.send(torch.zeros(1), rank, tag=99)


def hear(*ranks: int) -> None:
    for rank in ranks:
        dist.recv(torch.zeros(1), rank, tag=99)


def collectives(rank: int, size: int) -> None:
    with torch.device(DEVICE):
        ranks_torch.collectives(rank, size)
    for factor in (0.5, torch.tensor([0.5], device=DEVICE)):
        op = torch._C._distributed_c10d._make_nccl_premul_sum(factor)
        dist.all_reduce(tensor := filled(4), op, async_op=True).wait()
        check_filled(tensor, 2 * size)
    if MACHINE != "stand-in":
        dist.all_reduce(tensor := filled(1).to_sparse(), async_op=True).get_future().wait()
        check_filled(tensor.to_dense(), size)


def messages(rank: int, size: int) -> None:
    with torch.device(DEVICE):
        ranks_torch.messages(rank, size)


def receives_first(rank: int, size: int) -> None:
    after, before = (rank + 1) % size, (rank - 1) % size
    batch = [dist.P2POp(dist.irecv, filled(-1), peer) for peer in (before, after)]
    batch += [dist.P2POp(dist.isend, filled(rank), peer) for peer in (after, before)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    check_filled(batch[0].tensor, before)
    check_filled(batch[1].tensor, after)


def sends_in_order(rank: int, size: int) -> None:
    """A message whose stream is late is not overtaken by one from another stream or the host."""
    first, second, third = filled(1), filled(2), filled(3).cpu()
    delay()
    works = [dist.isend(first, after := (rank + 1) % size)]
    with on_another_stream():
        works += [dist.isend(second, after), dist.isend(third, after)]
    for value in (1, 2, 3):
        dist.recv(tensor := filled(0), (rank - 1) % size)
        check_filled(tensor, value)
    for work in works:
        work.wait()


def unanswered(rank: int, size: int) -> None:
    group, peer, tensor = dist.new_group(), (rank + 1) % size, filled(7)
    group.set_timeout(A_WHILE)
    with raises(groupcomm.TimeoutError, ""):
        dist.recv(tensor, peer, group)
    with raises(RuntimeError, "TimeoutError"):
        dist.irecv(tensor, peer, group).get_future().wait()
    check_filled(tensor, 7)
    dist.barrier()


def overlaps(rank: int, size: int) -> None:
    """The others take part only once rank 0's stream has done later work."""
    for warm in (False, True):  # Connecting, and loading a kernel, may wait for the whole GPU.
        tensor, later = filled(1), filled(1)
        if rank and warm:
            hear(0)
        work = dist.all_reduce(tensor, async_op=True)
        check_filled(later.add_(1), 2)
        if not rank and warm:
            assert not work.is_completed()
            tell(*range(1, size))
        work.wait()
        check_filled(tensor, size)


def follows(rank: int, size: int) -> None:
    """A collective reads what its stream has yet to write, though the program drops the input."""
    warm_up()
    for stream in (contextlib.nullcontext(), on_another_stream()):
        with stream:
            tensor, outputs = filled(0), torch.cat([filled(0)] * size)
            with held():
                work = dist.all_gather_single(outputs, tensor.add_(1), async_op=True)
                del tensor
                filled(-1)  # It would get the input's memory.
                with contextlib.suppress(TimeoutError):
                    work.wait(A_WHILE)
            work.wait()
            assert outputs.tolist() == [[1] * 3] * 2 * size, outputs.tolist()


def copies_back(rank: int, size: int) -> None:
    """Outputs that are not contiguous get results after earlier work, and before the wait ends."""
    warm_up()
    for finish in (lambda work: work.wait(), lambda work: work.get_future().wait()):
        tensor, outputs = transposed(filled(rank)), [gapped(filled(0)) for _ in range(size)]
        with held():
            for output in outputs:
                output.fill_(-1)
            work = dist.all_gather(outputs, tensor, async_op=True)
            with contextlib.suppress(TimeoutError):
                work.wait(A_WHILE)
        with slow_copies():
            finish(work)
        for other in reversed(range(size)):
            check_filled(outputs[other], other)

    # Nor does the copy wait for later work.
    work = dist.all_reduce(tensor := gapped(filled(1)), async_op=True)
    with held():
        work.wait()
        with on_another_stream():
            check_filled(tensor, size)


def calls_back(rank: int, size: int) -> None:
    """As in a communication hook of DDP's. The others wait, so that rank 0's runs on a thread."""
    warm_up()
    if rank:
        hear(0)
    future = dist.all_reduce(transposed(filled(1)), async_op=True).get_future()
    # It fails on another GPU than the tensor's.
    future = future.then(lambda done: done.value()[0].to(DEVICE, copy=True).neg_())
    with slow_copies(), on_another_stream():
        if not rank:
            tell(*range(1, size))
        check_filled(future.wait(), -size)


def elsewhere(rank: int, size: int) -> None:
    """The tensor's GPU counts, not the thread's, as in a program that never sets one."""
    tensor, strided = filled(1), gapped(filled(1))
    delay()
    with torch.cuda.device(0 if DEVICE == "cuda" else -1):
        dist.all_reduce(tensor.add_(1))
        dist.all_reduce(strided, async_op=True).wait()
    check_filled(tensor, 2 * size)
    check_filled(strided, size)


def make_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def batch_for(step: int) -> Tensor:
    return torch.randn(18, 9, generator=torch.Generator().manual_seed(step), dtype=torch.float64)


def own_loss(model: nn.Module, step: int) -> Tensor:
    return loss_of(model, batch_for(step).chunk(dist.get_world_size())[dist.get_rank()].to(DEVICE))


def train(model: nn.Module) -> torch.optim.Optimizer:
    optimizer = make_optimizer(model)
    for step in range(STEPS):
        optimizer.zero_grad()
        own_loss(model, step).backward()
        optimizer.step()
    return optimizer


def check_against_one_cpu(weights: Iterator[Tensor]) -> None:
    optimizer = make_optimizer(alone := make_model(0))
    for step in range(STEPS):
        optimizer.zero_grad()
        loss_of(alone, batch_for(step)).backward()
        optimizer.step()
    found = [weight.cpu() for weight in weights]
    torch.testing.assert_close(found, list(alone.parameters()), rtol=0, atol=1e-10)


def ddp(rank: int, size: int) -> None:
    for options in ({}, {"find_unused_parameters": True, "gradient_as_bucket_view": True}):
        model = make_model(rank).to(DEVICE)  # DDP must spread rank 0's.
        train(DistributedDataParallel(model, bucket_cap_mb=0.01, **options))
        check_against_one_cpu(model.parameters())


def fsdp2(rank: int, size: int) -> None:
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    model, mesh = make_model(0).to(DEVICE), init_device_mesh(DEVICE, (size,))
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    train(model)
    check_against_one_cpu(weight.full_tensor() for weight in model.parameters())


def elastic(rank: int, size: int) -> None:
    """Rank 0 hands out its weights, and dies in the third backward pass."""
    network = make_model(rank).to(DEVICE)
    optimizer = make_optimizer(network)
    model = ElasticDDP(network, optimizer)
    network[2].weight.register_hook(lambda _: die() if (rank, model.step) == (0, 2) else None)
    for step in model.steps(STEPS):
        with model.attempt():
            batch, weight = model.share(batch_for(step))
            optimizer.zero_grad()
            (weight * loss_of(model, batch.to(DEVICE))).backward()
            optimizer.step()
    assert dist.get_world_size() == size - 1
    check_against_one_cpu(network.parameters())


def ddp_loss(rank: int, size: int) -> None:
    """Rank 0 dies once the others have started all their collectives, so only waits can tell."""
    model = DistributedDataParallel(make_model(0).to(DEVICE), bucket_cap_mb=0.01)
    optimizer = train(model)
    warm_up()  # NCCL may connect anew for another size.
    state = [*model.parameters(), *(own["momentum_buffer"] for own in optimizer.state.values())]
    before = [tensor.detach().clone() for tensor in state]
    loss = own_loss(model, STEPS)
    if rank == 0:
        hear(*range(1, size))
        die()

    work = dist.all_reduce(kept := transposed(filled(5)), async_op=True)
    future = dist.all_reduce(filled(1), async_op=True).get_future()
    # This comes after the whole pass, and before DDP's own callback, which waits for the sums.
    engine = torch.autograd.Variable._execution_engine
    loss.register_hook(lambda _: engine.queue_callback(lambda: tell(0)))
    with raises(RuntimeError, "MembershipError"):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    same(state, before)
    with raises(groupcomm.MembershipError, ""):
        work.wait()
    with raises(RuntimeError, "MembershipError"):
        future.wait()
    check_filled(kept, 5)


if __name__ == "__main__":
    if DEVICE == "cuda":
        # NCCL shares a card only among ranks that seem to be on different hosts.
        os.environ.update(NCCL_HOSTID=f"host{task_id()}", NCCL_SOCKET_IFNAME="lo")
        os.environ.update(NCCL_IB_DISABLE="1")
        # Not GPU 0, if there is another, since every thread begins on that one.
        torch.cuda.set_device((task_id() + 1) % torch.cuda.device_count())
    ranks_torch.main(sys.argv[2:], globals(), timeout=timedelta(seconds=40))

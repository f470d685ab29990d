"""What each task of test_elastic.py does. Usage: ranks_elastic.py SCENARIO FOLDER [ARGUMENT...]"""

import itertools
import json
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import groupcomm
from groupcomm.elastic import ElasticDDP
from ranks_torch import make_model, raises

STEPS = 12
EPOCH_ENDS = 1, 5, STEPS


def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def task_id() -> int:
    return int(os.environ["GC_TASK_ID"])


def wait_for(file: Path) -> None:
    while not file.exists():
        time.sleep(0.01)


def total() -> float:
    dist.all_reduce(tensor := torch.tensor(dist.get_rank() + 1.0))
    return tensor.item()


def regroups(folder: Path) -> None:
    """Whoever is rank 0 dies, twice. The first is replaced."""
    dist.init_process_group("groupcomm")
    survivors = {1: [1, 2, 3], 2: [2, 3]}
    for round_ in (1, 2) if task_id() < 3 else (2,):
        dist.new_group([0, 1])
        with raises(groupcomm.MembershipError, ""):
            dist.barrier()
            die() if dist.get_rank() == 0 else total()
        while True:
            dist.destroy_process_group()
            dist.init_process_group("groupcomm")
            if dist.get_world_size() == len(survivors[round_]):
                break
            time.sleep(0.05)
        assert dist.get_rank() == survivors[round_].index(task_id()) == int(os.environ["RANK"])
    assert total() == 3
    dist.all_reduce(tensor := torch.ones(1), group=dist.new_group(backend="gloo"))
    assert tensor == 2
    dist.barrier()
    dist.destroy_process_group()
    print("regroups passed")


def reconfigures(folder: Path, meeting: str) -> None:
    """Three ranks, then two in reverse, without rank 0."""
    store, place = dist.FileStore(str(folder / "store")), {}
    if meeting == "store":
        place = {"store": store, "rank": task_id(), "world_size": 3}
    dist.init_process_group("groupcomm", enable_reconfigure=True, **place)
    assert dist._supports_reconfigure()
    with raises(groupcomm.InvalidError, "until it is reconfigured"):
        total()
    store.set(f"handle {task_id()}", dist._get_reconfigure_handle())
    handles = [store.get(f"handle {task}").decode() for task in range(3)]
    with raises(groupcomm.InvalidError, "do not include"):
        dist._reconfigure(1, [handles[task_id() - 1]])
    dist._reconfigure(1, set(handles)).wait()
    assert total() == 6
    store.set(f"summed {task_id()}", "")
    store.wait([f"summed {task}" for task in range(3)])
    if task_id() == 0:
        die()
    with raises(groupcomm.Error, ""):
        total()
    with raises(groupcomm.InvalidError, "used before"):
        dist._reconfigure(1, handles[:0:-1])
    dist._reconfigure(2, handles[:0:-1], timeout=timedelta(seconds=60)).wait()
    assert (dist.get_rank(), dist.get_world_size(), total()) == (2 - task_id(), 2, 3)
    # DDP divides in C++, by the size that it sees there.
    model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1))
    model(torch.ones(1)).backward()
    assert model.module.bias.grad == 1
    dist.destroy_process_group()
    print("reconfigures passed")


def freezes_with_its_store(folder: Path) -> None:
    from groupcomm._torch import rendezvous

    def gather(*arguments):
        found = usual(*arguments)
        if task_id() == 0 and isinstance(found[0], list):
            os.kill(os.getpid(), signal.SIGSTOP)
        return found

    def connect(*arguments):
        time.sleep(0.5)
        return usual_connect(*arguments)

    usual, rendezvous._gather = rendezvous._gather, gather
    usual_connect, rendezvous._connect = rendezvous._connect, connect
    dist.init_process_group("groupcomm")
    print(f"met as {dist.get_world_size()}")
    dist.destroy_process_group()


def abandons_a_subgroup(folder: Path) -> None:
    """Task 0 has started a sum that task 1 skips, since it has learnt of the loss."""
    dist.init_process_group("groupcomm")
    pair = dist.new_group([0, 1])
    if task_id() == 0:
        dist.all_reduce(torch.ones(1), group=pair, async_op=True).get_future()
    with raises(groupcomm.MembershipError, ""):
        dist.barrier()
        die() if task_id() == 2 else total()
    if task_id() == 1:
        wait_for(folder / "destroyed")
    dist.destroy_process_group()
    (folder / "destroyed").touch()
    dist.init_process_group("groupcomm")
    print(f"the sum is {total()}")


def make_training(seed: int) -> tuple:
    model = make_model(seed)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    return model, optimizer, torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)


def batch_for(step: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(step)
    return torch.randn(23, 9, generator=generator, dtype=torch.float64)


def loss_of(model, batch: torch.Tensor) -> torch.Tensor:
    return nn.functional.mse_loss(model(batch[:, :7]), batch[:, 7:])


def check_against_one_process(model: nn.Module) -> None:
    alone, optimizer, schedule = make_training(0)
    for step in range(STEPS):
        optimizer.zero_grad()
        loss_of(alone, batch_for(step)).backward()
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(model.state_dict(), alone.state_dict(), rtol=0, atol=1e-9)


def trains(folder: Path, *deaths: str) -> None:
    """Each death is TASK:STEP:MOMENT. The moment "wait" holds that step for that task."""
    network, optimizer, schedule = make_training(task_id())  # Task 0's weights must spread.
    model, applied = ElasticDDP(network, optimizer, schedule), []
    optimizer.register_step_post_hook(lambda *_: applied.append(step))

    def moment(name: str) -> None:
        if f"{task_id()}:{step}:{name}" in deaths:
            die()
        if f"{task_id()}:{step}:{name}:freeze" in deaths:
            os.kill(os.getpid(), signal.SIGSTOP)

    step = -1
    network.register_state_dict_pre_hook(lambda *_: moment("sending"))
    network.register_load_state_dict_post_hook(lambda *_: moment("loading"))
    groupcomm.join()
    (folder / f"{task_id()} has joined").touch()
    network[2].weight.register_hook(lambda _: moment("backward"))
    for step in itertools.chain.from_iterable(map(model.steps, EPOCH_ENDS)):
        with model.attempt():
            moment("start")
            for task in range(9):
                if f"{task}:{step}:wait" in deaths:
                    wait_for(folder / f"{task} has joined")
            batch, weight = model.share(batch_for(step))
            optimizer.zero_grad()
            (weight * loss_of(model, batch)).backward()
            moment("gradients")
            optimizer.step()
            if f"{task_id()}:{step}:unfinished" in deaths:
                raise groupcomm.TransportError("as if a late collective had failed here alone")
            if any(each.endswith(f":{step}:unfinished") for each in deaths):
                schedule.step()
                raise groupcomm.TransportError("as if a later one had failed")
            schedule.step()
            moment("stepped")
            total()
        moment("end")
    check_against_one_process(network)
    weights = torch.cat([each.detach().flatten() for each in network.parameters()])
    everyone = [torch.empty_like(weights) for _ in range(dist.get_world_size())]
    dist.all_gather(everyone, weights)
    assert all(torch.equal(each, weights) for each in everyone)
    (folder / f"{task_id()}.json").write_text(json.dumps(applied))
    dist.destroy_process_group()


def misuses(folder: Path) -> None:
    """Errors that no regrouping would mend come out of the loop."""
    network, optimizer, _ = make_training(0)
    with raises(groupcomm.InvalidError, "needs the optimiser"):
        ElasticDDP(network)
    model = ElasticDDP(network, optimizer)
    with raises(groupcomm.InvalidError, "attempt"):
        list(model.steps(1))
    with raises(groupcomm.InvalidError, "batch of 1"):
        model.share([0])
    with raises(ZeroDivisionError, ""):
        for _ in model.steps(1):
            with model.attempt():
                print(1 / 0)
    with raises(groupcomm.InvalidError, "no closure"):
        for _ in model.steps(1):
            with model.attempt():
                optimizer.step(lambda: 0)
    with raises(groupcomm.MismatchError, ""):
        for _ in model.steps(1):
            with model.attempt():
                dist.all_reduce(torch.ones(1 + dist.get_rank()))
    assert model.step == 0
    print("misuses passed")


if __name__ == "__main__":
    groupcomm.register_torch_backend()
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])

"""Times all_reduce and a DDP step on groupcomm and on Gloo, interleaved, over loopback.

Usage: gcrun -n 2 python bench/torch/compare.py
"""

import functools
import os
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.testing._internal.distributed import fake_pg  # noqa: F401  # It registers "fake".

import groupcomm

Call = Callable[[], object]


def compare(name: str, calls: dict[str, Call], samples: int, repeats: int = 1) -> None:
    """Prints the median, over samples, of the slowest rank's time. The first is a warm-up."""
    times = torch.zeros(len(calls), samples + 1, dtype=torch.float64)
    for sample in range(samples + 1):
        for index, call in enumerate(calls.values()):
            dist.barrier()
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            times[index, sample] = (time.perf_counter() - start) / repeats
    dist.all_reduce(times, dist.ReduceOp.MAX)
    medians = dict(zip(calls, (times[:, 1:].median(dim=1).values * 1e6).tolist(), strict=True))
    if dist.get_rank() == 0:
        listed = ", ".join(f"{who} {median:.1f} us" for who, median in medians.items())
        print(f"{name}: {listed}; {medians['Gloo'] / medians['groupcomm']:.1f}x", flush=True)


def functional_all_reduce(tensor: torch.Tensor, group: dist.ProcessGroup) -> None:
    functional.all_reduce(tensor, "sum", group).wait()


def ddp_step(group: dist.ProcessGroup) -> Call:
    """Six layers of 2048 by 2048 hold 25 million parameters."""
    layers = [part for _ in range(6) for part in (nn.Linear(2048, 2048), nn.ReLU())]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers), process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch = torch.randn(16, 2048)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def main() -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    groupcomm.register_torch_backend()
    dist.init_process_group("groupcomm")
    groups = {"groupcomm": dist.new_group(), "Gloo": dist.new_group(backend="gloo")}
    # A backend in C++ that sends nothing shows what PyTorch itself costs.
    with_floor = groups | {"PyTorch alone": dist.new_group(backend="fake")}
    for name, function, size, among, samples, repeats in (
        ("all_reduce of 1 KiB", dist.all_reduce, 2**10, with_floor, 31, 200),
        ("functional all_reduce of 1 KiB", functional_all_reduce, 2**10, with_floor, 31, 200),
        ("all_reduce of 1 MiB", dist.all_reduce, 2**20, groups, 31, 20),
        ("all_reduce of 16 MiB", dist.all_reduce, 2**24, groups, 21, 1),
    ):
        tensor = torch.zeros(size // 4)
        calls: dict[str, Call] = {
            who: functools.partial(function, tensor, group=group) for who, group in among.items()
        }
        compare(name, calls, samples, repeats)
    compare("DDP step", {who: ddp_step(group) for who, group in groups.items()}, 7)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

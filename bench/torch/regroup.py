"""Times ElasticDDP's pauses on a small model: rank 0 is killed, and then its replacement joins.

Usage: gcrun -n 4 --elastic --restarts 20 python bench/torch/regroup.py
"""

import os
import signal
import statistics
import time
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from groupcomm.elastic import ElasticDDP

STEPS_BETWEEN_KILLS = 50


class Log:
    """The times from one applied step to the next, by how the number of ranks changed."""

    def __init__(self) -> None:
        self.gaps: dict[str, list[float]] = {"step": [], "loss": [], "join": []}
        self.size, self.last, self.calm = 0, 0.0, 0

    def add(self, size: int) -> None:
        now = time.monotonic()
        kind = "step" if size == self.size else "loss" if size < self.size else "join"
        if self.last:
            self.gaps[kind].append(now - self.last)
        self.calm = self.calm + 1 if kind == "step" else 0
        self.size, self.last = size, now

    def state_dict(self) -> dict[str, Any]:
        return vars(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def main() -> None:
    size, kills = int(os.environ["WORLD_SIZE"]), int(os.environ["TORCHELASTIC_MAX_RESTARTS"])
    torch.set_num_threads(1)
    network = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer, log = torch.optim.Adam(network.parameters()), Log()
    model, batch = ElasticDDP(network, optimizer, log), torch.randn(64, 784)
    for _ in model.steps(10**9):
        with model.attempt():
            if log.size == dist.get_world_size() == size and log.calm >= STEPS_BETWEEN_KILLS:
                if len(log.gaps["loss"]) == kills:
                    break
                if dist.get_rank() == 0:
                    os.kill(os.getpid(), signal.SIGKILL)
            optimizer.zero_grad()
            model(model.share(batch)[0]).square().mean().backward()
            optimizer.step()
            log.add(dist.get_world_size())
    if dist.get_rank() == 0:
        for kind, gaps in log.gaps.items():
            middle, most = 1e3 * statistics.median(gaps), 1e3 * max(gaps)
            print(f"{kind}: median {middle:.1f} ms, longest {most:.1f} ms, of {len(gaps)}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

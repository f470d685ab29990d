"""The torch.distributed backend on CUDA tensors. ranks_cuda.py holds what each rank does."""

import unittest

import torch

import cuda_stand_in
from jobs import ENVIRONMENT, gcrun

OPERATIONS = ("collectives", "messages", "receives_first", "sends_in_order", "unanswered")
STREAMS = ("overlaps", "follows", "copies_back", "calls_back", "elsewhere")
TRAINING = ("ddp", "fsdp2")
LOSSES = ("elastic", "ddp_loss")  # Each costs a rank.


class Case(unittest.TestCase):
    def check(self, machine: str, scenarios: tuple[str, ...], limit: float, **variables) -> None:
        rest = {"options": ["--elastic"], "limit": limit, "env": ENVIRONMENT | variables}
        output = gcrun(size := 3, "ranks_cuda.py", machine, *scenarios, **rest)
        for scenario in scenarios:
            size -= scenario in LOSSES
            self.assertEqual(output.splitlines().count(f"{scenario} passed"), size, output)


@unittest.skipIf(torch.backends.cuda.is_built(), "the stand-in needs a CPU build of PyTorch")
@unittest.skipUnless(cuda_stand_in.LIBRARIES.exists(), "the build found no CUDA toolkit")
class StandIn(Case):
    def check_all(self, transport: str) -> None:
        cuda_stand_in.build()
        variables = {"GC_GPU_TRANSPORT": transport, "LD_LIBRARY_PATH": cuda_stand_in.LIBRARIES}
        self.check("stand-in", OPERATIONS + STREAMS + TRAINING + LOSSES, 240, **variables)

    def test_staged(self) -> None:
        self.check_all("staged")

    def test_nccl(self) -> None:
        self.check_all("nccl")


class Host(Case):
    """What a card runs, for those versions of PyTorch that cannot use the stand-in."""

    def test_all(self) -> None:
        self.check("cpu", OPERATIONS + STREAMS + TRAINING + LOSSES, 240)


@unittest.skipUnless(torch.cuda.is_available(), "PyTorch finds no GPU")
class Card(Case):
    """GC_GPU_TRANSPORT chooses the path."""

    LIMIT = 0.85 * int(ENVIRONMENT.get("ROW_SECONDS", "60"))  # It leaves time to report.

    def test_operations(self) -> None:
        self.check("cuda", OPERATIONS + STREAMS, self.LIMIT)

    def test_training(self) -> None:
        self.check("cuda", TRAINING, self.LIMIT)

    def test_losses(self) -> None:
        self.check("cuda", LOSSES, self.LIMIT)

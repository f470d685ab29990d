"""Runs PyTorch's own distributed_test on 3 CPU ranks, and writes each test's outcome as JSON.

Usage: pytorch_suite.py BACKEND OUTPUT [TEST...]
"""

import json
import multiprocessing
import os
import sys
import unittest
from pathlib import Path

# It picks its tests as it is imported. So those that it keeps for Gloo run on either backend.
os.environ.update(BACKEND="gloo", WORLD_SIZE="3", CUDA_VISIBLE_DEVICES="")

import torch
from torch.testing._internal.distributed import distributed_test

import groupcomm


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self) -> None:
        super().setUp()
        # To spawn would import PyTorch anew for each of several hundred tests.
        self._start_processes(multiprocessing.get_context("fork").Process)

    def run_test(self, name: str, pipe: object) -> None:
        if name.startswith("test_accumulate_gradients"):  # They choose their device by this.
            distributed_test.BACKEND = "gloo"
        super().run_test(name, pipe)


def outcome(name: str) -> str:
    Suite(name).run(result := unittest.TestResult())
    for _, text in result.errors + result.failures:
        return f"failed: {text}"
    return f"skipped: {result.skipped[0][1]}" if result.skipped else "passed"


if __name__ == "__main__":
    groupcomm.register_torch_backend()
    distributed_test.BACKEND = os.environ["BACKEND"] = sys.argv[1]
    torch.set_num_threads(1)
    Suite.setUpClass()
    names = sys.argv[3:] or unittest.defaultTestLoader.getTestCaseNames(Suite)
    Path(sys.argv[2]).write_text(json.dumps({name: outcome(name) for name in names}, indent=1))

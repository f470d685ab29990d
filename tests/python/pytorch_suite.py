"""Runs PyTorch's own distributed_test on 3 CPU ranks, and writes each test's outcome as JSON.

Usage: pytorch_suite.py BACKEND OUTPUT [TEST...]
"""

import json
import multiprocessing
import os
import sys
import unittest
from pathlib import Path

os.environ.update(BACKEND=sys.argv[1], WORLD_SIZE="3", CUDA_VISIBLE_DEVICES="")

import torch
from torch.testing._internal.common_distributed import DistTestCases

import groupcomm

groupcomm.register_torch_backend()
for feature in ("gpu", "cuda", "ddp", "subgroup", "plugin"):
    DistTestCases.backend_feature[feature].add("groupcomm")

from torch.testing._internal.distributed import distributed_test  # noqa: E402  # It reads those.

distributed_test.PROFILING_SUPPORTED_BACKENDS.append("groupcomm")


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self) -> None:
        super().setUp()
        # To spawn would import PyTorch anew for each of several hundred tests.
        self._start_processes(multiprocessing.get_context("fork").Process)


def outcome(name: str) -> str:
    Suite(name).run(result := unittest.TestResult())
    for _, text in result.errors + result.failures:
        return f"failed: {text}"
    return f"skipped: {result.skipped[0][1]}" if result.skipped else "passed"


if __name__ == "__main__":
    torch.set_num_threads(1)
    Suite.setUpClass()
    names = sys.argv[3:] or unittest.defaultTestLoader.getTestCaseNames(Suite)
    Path(sys.argv[2]).write_text(json.dumps({name: outcome(name) for name in names}, indent=1))

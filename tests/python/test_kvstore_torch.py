"""groupcomm.ml's kvstore, on PyTorch's tensors."""

import re
import sys
import unittest

import torch

from jobs import HERE, gcrun, run

EXAMPLE = HERE / "../../examples/embedding/embedding.py"


def check(workers: int, servers: int, device: str, type: str, limit: float = 150) -> None:
    arguments = (device, type) if servers else (device, type, "with an updater")
    options = ["--servers", str(servers)] if servers else []
    output = gcrun(workers, "nodes_kvstore_torch.py", *arguments, options=options, limit=limit)
    assert output.splitlines().count("passed") == workers, output


class Quick(unittest.TestCase):
    def test_tensors(self) -> None:
        check(1, 0, "cpu", "local")

    def test_the_example_learns_although_a_worker_is_killed(self) -> None:
        command = EXAMPLE.read_text().splitlines()[0].split()[1:-2]
        output = run([*command, sys.executable, EXAMPLE])
        errors = re.findall(r"squared error (\S+), after losing 1 worker", output)
        self.assertEqual(len(errors), 2, output)
        self.assertEqual(errors[0], errors[1])
        self.assertLess(float(errors[0]), 0.01)  # It starts at 1.


class Host(unittest.TestCase):
    def test_without_servers(self) -> None:
        check(2, 0, "cpu", "dist_sync")

    def test_with_a_server(self) -> None:
        check(2, 1, "cpu", "dist_sync")


@unittest.skipUnless(torch.cuda.is_available(), "PyTorch finds no GPU")
class Card(unittest.TestCase):
    def test_device(self) -> None:
        check(1, 0, "cuda", "device", 50)

    def test_without_servers(self) -> None:
        check(2, 0, "cuda", "dist_device_sync", 50)

    def test_with_a_server(self) -> None:
        check(1, 1, "cuda", "dist_device_sync", 50)

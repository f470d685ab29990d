"""The self-contained wheel, installed on the bare host that .ci/pythons makes."""

import ctypes
import importlib.metadata
import os
import shutil
import sys
import unittest
from pathlib import Path

import numpy as np

import groupcomm
from groupcomm import _abi, _ml
from jobs import run

PACKAGE = Path(groupcomm.__file__).parent
NVIDIA = PACKAGE.parent / "nvidia"


class Wheel(unittest.TestCase):
    def test_the_host_is_bare(self) -> None:
        self.assertIsNone(shutil.which("cc"))
        needs = "libsodium.so.23 libjansson.so.4 libhwloc.so.15 libudev.so.1 libopenblas.so.0"
        for name in needs.split():
            self.assertRaisesRegex(OSError, f"{name}: cannot open", ctypes.CDLL, name)

    def test_what_is_bundled_is_renamed_and_has_its_licence(self) -> None:
        files = sorted(path.name for path in PACKAGE.with_suffix(".libs").iterdir())
        self.assertEqual([name.split("-")[0] for name in files], ["libjansson", "libsodium"])
        distribution = importlib.metadata.distribution("groupcomm")
        for name in ("libhwloc", "libjansson", "libopenblas", "libsodium", "zlib1g"):
            self.assertIn("Copyright", distribution.read_text(f"licenses/{name}"))

    def test_the_trainer_has_its_blas(self) -> None:
        X = np.random.default_rng(0).normal(size=(200, 20))
        y = X @ np.arange(20.0)
        rows = (*X.shape, X.ctypes.data, 0, 0, y.ctypes.data, 0, _abi.FLOAT64, 0, 0)
        least_squares = (1, 0, 0, 0, 100, False, 0, 0, 0, 0)
        weights = _ml.fit_linear(None, False, rows, least_squares, None)[0]
        np.testing.assert_allclose(np.frombuffer(weights), np.arange(20), atol=1e-6)

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "there is one CPU")
    def test_hwloc_gives_each_task_its_own_cpus(self) -> None:
        program = "import os; print(*os.sched_getaffinity(0))"
        cpus = run(["gcrun", "-n", 2, sys.executable, "-c", program]).split()
        self.assertEqual(sorted(map(int, cpus)), sorted(os.sched_getaffinity(0)))

    def test_a_missing_libfabric_is_named(self) -> None:
        program = "import groupcomm; groupcomm.join(transport='fabric').group('world').barrier()"
        with self.assertRaisesRegex(AssertionError, "TransportError: .*cannot load libfabric"):
            run(["gcrun", "-n", 2, sys.executable, "-c", program])

    @unittest.skipUnless(any(NVIDIA.glob("*/lib")), "the NCCL module was not built")
    def test_the_nccl_module_finds_pips_libraries(self) -> None:
        ctypes.CDLL(str(PACKAGE / "libgroupcomm-nccl.so"))

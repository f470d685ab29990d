"""Runs gc-bgd as its users do."""

import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

PROGRAMS = Path(os.environ["PROGRAMS"])
HEART = Path("/usr/share/doc/liblinear-tools/examples/heart_scale")
LIMIT_SECONDS = 500

Word = str | float | Path


def command(*flags: Word, tasks: int = 0, launcher: tuple[Word, ...] = ()) -> list[str]:
    """With no tasks, there is no launcher."""
    words = [PROGRAMS / "gcrun", "-n", tasks, *launcher] if tasks else []
    return [str(word) for word in [*words, PROGRAMS / "gc-bgd", *flags]]


class Case(unittest.TestCase):
    """Each test works in an empty folder."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        os.chdir(folder.name)

    def execute(
        self, words: list[str], status: int | None = 0, fabric: bool = False, given: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """With a status of None, any will do."""
        settings = os.environ | {"GC_TRANSPORT": "fabric" if fabric else "auto"}
        done = subprocess.run(
            words,
            env=settings,
            input=given,
            capture_output=True,
            text=True,
            timeout=LIMIT_SECONDS,
            check=False,
        )
        if status is not None:
            self.assertEqual(done.returncode, status, done.stderr)
        return done

    def result(
        self, *flags: Word, tasks: int = 0, status: int = 0, fabric: bool = False
    ) -> dict[str, Any]:
        done = self.execute(command("--json", *flags, tasks=tasks), status, fabric)
        return self.parse(done.stdout)

    def parse(self, output: str) -> dict[str, Any]:
        result: dict[str, Any] = json.loads(output)
        if "history" in result:
            history = result["history"]
            self.assertEqual(len(history), result["iterations"] + 1)
            self.assertEqual(history, sorted(history, reverse=True))
            self.assertEqual(history[-1], result["objective"])
        return result

    def assert_near(self, value: float, expected: float, tolerance: float = 1e-6) -> None:
        self.assertAlmostEqual(value, expected, delta=tolerance * expected)


def write_blobs(name: str, labels: list[int], rows: int = 120, features: int = 5) -> str:
    """A cloud of points for each label, in LIBSVM's format. The clouds overlap."""
    draw = random.Random(name)
    with open(name, "w") as file:
        for row in range(rows):
            kind = row % len(labels)
            values = [draw.gauss(1.5 * (i % len(labels) == kind), 1) for i in range(features)]
            print(labels[kind], *(f"{i + 1}:{x:.5f}" for i, x in enumerate(values)), file=file)
    return name

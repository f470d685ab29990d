#!/usr/bin/env python3
"""Times gc-bgd against liblinear-train, from file to model, and prints Markdown tables."""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
IMAGES = "/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz"
TEST_IMAGES = "/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz"
FOLDS = 5
LAMBDA = 1e-4
TOLERANCE = "1e-4"

Word = str | float | Path


@dataclass
class Sample:
    seconds: float
    cpu_seconds: float
    mebibytes: float


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.programs, self.folder = options.build.resolve() / "bin", folder
        self.rounds, self.files, self.solvers = options.rounds, options.data, options.solvers
        self.model = folder / "model"

    def write_input(self, name: str, *recipe: Word) -> Path:
        path = self.folder / name
        with path.open("w") as file:
            words = [str(word) for word in [self.programs / "bench-write-libsvm", *recipe]]
            subprocess.run(words, stdout=file, check=True)
        return path

    def measure(self, words: list[Word], tasks: int) -> Sample:
        """Memory is the sum of the tasks' peaks. With no tasks, there is no launcher."""
        usage = self.folder / "usage"
        usage.write_text("")
        launcher: list[Word] = [self.programs / "gcrun", "-n", tasks] if tasks else []
        start = time.monotonic()
        execute([*launcher, "time", "-a", "-o", usage, "-f", "%U %S %M", *words])
        seconds = time.monotonic() - start
        numbers = [float(word) for word in usage.read_text().split()]
        return Sample(seconds, sum(numbers[0::3] + numbers[1::3]), sum(numbers[2::3]) / 1024)

    def ours(self, data: Path, tasks: int) -> Sample:
        flags: list[Word] = ["--data", data, "--tolerance", TOLERANCE, "--model", self.model]
        return self.measure([self.programs / "gc-bgd", *flags], tasks)

    def theirs(self, data: Path, rows: int) -> Sample:
        cost = 1 / (LAMBDA * rows)
        return self.measure(["liblinear-train", "-q", "-s", 0, "-c", cost, data, self.model], 0)

    def objective(self, data: Path) -> float:
        """Of the model that was written last."""
        flags: list[Word] = [
            "--data",
            data,
            "--warm-start",
            self.model,
            "--tolerance",
            "1e300",
            "--json",
        ]
        return float(json.loads(execute([self.programs / "gc-bgd", *flags]))["objective"])

    def compare(self, title: str, data: Path, rows: int) -> None:
        names = {0: "liblinear-train -s 0", 1: "gc-bgd, 1 task", 2: "gc-bgd, 2 tasks"}
        samples: dict[int, list[Sample]] = {tasks: [] for tasks in names}
        objectives = {}
        for turn in range(self.rounds):
            for tasks in names:
                samples[tasks].append(self.ours(data, tasks) if tasks else self.theirs(data, rows))
                if turn == 0:
                    objectives[tasks] = self.objective(data)
        print(f"{title} ({data.stat().st_size / 1e6:.0f} MB):\n")
        print_header("", "seconds", "CPU seconds", "MiB", "objective", "speed over LIBLINEAR")
        for tasks, name in names.items():
            speed = middle(samples[0]).seconds / middle(samples[tasks]).seconds
            print_row(name, *cells(samples[tasks]), f"{objectives[tasks]:.7f}", f"{speed:.2f}")
        print()

    def fashion(self) -> None:
        data = self.write_input("fashion", "images", IMAGES, 6)
        self.compare("Fashion-MNIST, class 6 against the rest", data, 60_000)

    def wide(self) -> None:
        data = self.write_input("wide", "sparse", 200_000, 10_000_000)
        self.compare("200,000 rows of 30 values among 10 million features", data, 200_000)

    def growth(self) -> None:
        whole = self.write_input("fashion", "images", IMAGES, 6)
        print("Fashion-MNIST, class 6 against the rest, repeated; 1 task:\n")
        print_header("rows", "seconds", "CPU seconds", "MiB")
        for copies in [1, 10]:
            data = self.folder / "repeated"
            with data.open("w") as file:
                subprocess.run(["cat", *[whole] * copies], stdout=file, check=True)
            samples = [self.ours(data, 1) for _ in range(self.rounds)]
            print_row(f"{60_000 * copies:,}", *cells(samples))
        print()

    def search(self, data: Path, solver: int, loss: str) -> None:
        """Both cross-validate the costs that LIBLINEAR chooses, and gc-bgd then trains too."""
        theirs: list[Word] = ["liblinear-train", "-s", solver, "-C", data]
        printed, seconds = clock(theirs)
        powers = [float(power) for power in re.findall(r"log2c= *(\S+)", printed)]
        rows = data.read_bytes().count(b"\n") * (FOLDS - 1) / FOLDS
        lambdas = ",".join(str(1 / (2**power * rows)) for power in powers)
        ours: list[Word] = [self.programs / "gc-bgd", "--data", data, "--loss", loss, "--json"]
        ours += ["--folds", FOLDS, "--lambdas", lambdas]
        their_times = [seconds]
        runs = [clock(ours)]
        for _ in range(1, self.rounds):
            their_times.append(clock(theirs)[1])
            runs.append(clock(ours))
        certified, certified_time = clock([*ours, "--fold-tolerance", 0])
        rough, exact = (
            [100 * step["accuracy"] for step in json.loads(text)["validation"]]
            for text in [runs[0][0], certified]
        )
        their_best = max(float(rate) for rate in re.findall(r"rate=(\S+)", printed))
        their_time, our_time = median(their_times), median(run[1] for run in runs)
        print_row(
            data.name,
            f"{loss}, -s {solver}",
            str(len(powers)),
            *(f"{time:.3g}" for time in [their_time, our_time]),
            *(f"{their_time / time:.1f}" for time in [our_time, certified_time]),
            f"{their_best:.2f}, {max(rough):.2f}",
            f"{max(abs(a - b) for a, b in zip(rough, exact, strict=True)):.2f}",
        )

    def folds(self) -> None:
        files = self.files or [self.write_input("fashion", "images", TEST_IMAGES, 6)]
        times = ["LIBLINEAR's seconds", "ours", "speed", "speed, certified"]
        print_header("file", "loss", "lambdas", *times, "best accuracies", "points off certified")
        for data in files:
            for solver in self.solvers:
                self.search(data, solver, "squared-hinge" if solver else "logistic")
        print()


def clock(words: list[Word]) -> tuple[str, float]:
    """On one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    start = time.monotonic()
    printed = execute(words)
    seconds = time.monotonic() - start
    os.sched_setaffinity(0, cores)
    return printed, seconds


def execute(words: list[Word]) -> str:
    command = [str(word) for word in words]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{done.stdout}{shlex.join(command)} failed with status {done.returncode}")
    return done.stdout


def middle(samples: list[Sample]) -> Sample:
    columns = zip(*(vars(sample).values() for sample in samples), strict=True)
    return Sample(*map(median, columns))


def cells(samples: list[Sample]) -> list[str]:
    sample = middle(samples)
    return [f"{sample.seconds:.2f}", f"{sample.cpu_seconds:.2f}", f"{sample.mebibytes:.0f}"]


def print_row(*texts: str) -> None:
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def main() -> None:
    cases = {"fashion": Bench.fashion, "growth": Bench.growth, "wide": Bench.wide}
    cases["folds"] = Bench.folds
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=[*cases, "all"], default="fashion")
    parser.add_argument("-r", "--rounds", type=int, default=3, help="turns of each (default: 3)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="CMake's folder")
    parser.add_argument("--data", type=Path, nargs="+", help="folds: LIBSVM files of two classes")
    parser.add_argument(
        "--solvers", type=int, nargs="+", choices=[2, 0], default=[2, 0], help="folds: as -s"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds takes 1 or more")
    # A task gets one core, as LIBLINEAR does, even where others are free.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    execute(["cmake", "-S", ROOT, "-B", options.build, "-DGC_BUILD_BENCH=ON"])
    targets = ["gcrun", "gc-bgd", "bench-write-libsvm"]
    execute(["cmake", "--build", options.build, "--target", *targets])
    with tempfile.TemporaryDirectory(dir=options.build) as folder:
        bench = Bench(options, Path(folder))
        for name, case in cases.items():
            if options.case in (name, "all"):
                case(bench)


if __name__ == "__main__":
    main()

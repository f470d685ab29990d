"""Keeps a job of each contender alive, and has them take turns at every cell."""

import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from contenders import Contender

COLLECTIVES = ["allreduce", "broadcast", "reduce", "reduce-scatter", "allgather"]
MESSAGES = ["ping-pong", "exchange"]
TURN_SECONDS = 0.005

Cell = dict[str, list[float]]  # Seconds per call in each turn, by contender.
Times = dict[str, dict[int, Cell]]  # By operator and size.


@dataclass
class Effort:
    rounds: int
    seconds: float
    timeout: float


class Job:
    def __init__(self, contender: Contender, ranks: int, stack: ExitStack) -> None:
        self.name = contender.name
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.orders = []
        for rank in range(ranks):
            os.mkfifo(folder / str(rank))
            self.orders.append(os.open(folder / str(rank), os.O_RDWR))  # Waits for no reader.
        self.process = subprocess.Popen(
            [*contender.command, str(ranks), str(folder)],
            env=os.environ | contender.settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        stack.callback(self.end)

    def end(self) -> None:
        for pipe in self.orders:
            os.close(pipe)
        try:
            self.process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self.process.terminate()  # A launcher passes this on; killing it would orphan its ranks.
            self.process.communicate()

    def take_turn(self, operator: str, size: int, timeout: float) -> float:
        for pipe in self.orders:
            os.write(pipe, f"{operator} {size} {TURN_SECONDS}\n".encode())
        output, said = self.process.stdout, ""
        assert output
        while select.select([output], [], [], timeout)[0]:
            line = output.readline().decode(errors="replace")
            if line.startswith("median "):
                return float(line.split()[1])
            if not line:
                sys.exit(f"{said}{self.name} ended during {operator} of {size} bytes")
            said += line
        sys.exit(f"{said}{self.name} took over {timeout:g} s for {operator} of {size} bytes")


def time_cell(jobs: list[Job], operator: str, size: int, effort: Effort) -> Cell:
    cell: Cell = {job.name: [] for job in jobs}
    end, rounds = time.monotonic() + effort.seconds, 0
    while rounds < effort.rounds or time.monotonic() < end:
        first = rounds % len(jobs)
        for job in jobs[first:] + jobs[:first]:
            cell[job.name].append(job.take_turn(operator, size, effort.timeout))
        rounds += 1
    return cell


def measure(
    contenders: list[Contender], ranks: int, operators: list[str], sizes: list[int], effort: Effort
) -> Times:
    with ExitStack() as stack:
        jobs = []
        for contender in contenders:
            jobs.append(Job(contender, ranks, stack))
            jobs[-1].take_turn("allreduce", 4, effort.timeout)  # It has started.
        times: Times = {}
        for operator in operators:
            print(f"timing {operator} on {ranks} ranks", file=sys.stderr)
            times[operator] = {size: time_cell(jobs, operator, size, effort) for size in sizes}
        return times

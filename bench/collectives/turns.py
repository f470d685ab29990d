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

from busy import light_work
from contenders import Case, Contender

MAIN_FOUR = ["allreduce", "broadcast", "reduce", "reduce-scatter"]
FAMILIES = [
    MAIN_FOUR,
    ["allgather", "alltoall", "gather", "scatter"],
    ["allgatherv", "alltoallv", "gatherv", "scatterv"],
    ["barrier", "scan", "exclusive-scan", "routing"],
]
COLLECTIVES = [operator for family in FAMILIES for operator in family]
MESSAGES = ["ping-pong", "exchange"]
TURN_SECONDS = 0.005

Cell = dict[str, list[float]]  # Seconds per call in each turn, by contender.
Times = dict[str, dict[int, Cell]]  # By operator and size; a barrier's size is 0.


@dataclass
class Effort:
    rounds: int
    seconds: float
    timeout: float


class Job:
    def __init__(self, contender: Contender, case: Case, stack: ExitStack) -> None:
        self.name = contender.name
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.orders = []
        for rank in range(case.ranks):
            os.mkfifo(folder / str(rank))
            self.orders.append(os.open(folder / str(rank), os.O_RDWR))  # Waits for no reader.
        hosts = 0 if case.tcp else case.hosts  # Some use TCP by taking every rank to be remote.
        self.process = subprocess.Popen(
            [*contender.command, str(case.ranks), str(hosts), str(folder)],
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
        # A launcher passes SIGTERM on, and killing it would orphan its ranks. But with-hosts ignores
        # SIGTERM, and takes its ranks along when killed.
        for stop in self.process.terminate, self.process.kill:
            try:
                self.process.communicate(timeout=5)
                return
            except subprocess.TimeoutExpired:
                stop()
        self.process.wait()

    def take_turn(self, operator: str, size: int, timeout: float) -> float | None:
        """Seconds for a call, or None if the contender lacks the operator."""
        for pipe in self.orders:
            os.write(pipe, f"{operator} {size} {TURN_SECONDS}\n".encode())
        output, said = self.process.stdout, ""
        assert output
        while select.select([output], [], [], timeout)[0]:
            line = output.readline().decode(errors="replace")
            if line.startswith("median "):
                return float(line.split()[1])
            if line.startswith("lacking"):
                return None
            if not line:
                sys.exit(f"{said}{self.name} ended during {operator} of {size} bytes")
            said += line
        sys.exit(f"{said}{self.name} took over {timeout:g} s for {operator} of {size} bytes")


def time_cell(jobs: list[Job], operator: str, size: int, effort: Effort) -> Cell:
    cell: Cell = {}
    end, rounds = time.monotonic() + effort.seconds, 0
    while rounds < effort.rounds or time.monotonic() < end:
        first = rounds % len(jobs)
        for job in jobs[first:] + jobs[:first]:
            if (seconds := job.take_turn(operator, size, effort.timeout)) is not None:
                cell.setdefault(job.name, []).append(seconds)
        jobs = [job for job in jobs if job.name in cell]
        rounds += 1
    return cell


def measure(
    contenders: list[Contender], case: Case, cells: dict[str, list[int]], effort: Effort
) -> Times:
    """Times each operator of `cells` at its sizes."""
    with ExitStack() as stack:
        jobs = []
        for contender in contenders:
            jobs.append(Job(contender, case, stack))
            jobs[-1].take_turn("allreduce", 4, effort.timeout)  # It has started.
        if case.busy:
            stack.enter_context(light_work(case.busy))
        times: Times = {}
        for operator, sizes in cells.items():
            print(f"timing {operator}: {case.title}", file=sys.stderr)
            times[operator] = {
                size: time_cell(jobs, operator, size, effort)
                for size in ([0] if operator == "barrier" else sizes)
            }
        return times

"""Light work beside a race: a process, on any core, that spins for a share of every period."""

import select
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

PERIOD_SECONDS = 0.01


@contextmanager
def light_work(percent: int) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, __file__, str(percent)], stdin=subprocess.PIPE
    ) as worker:
        try:
            yield
        finally:
            worker.terminate()


def work(share: float) -> None:
    # Its input ends with the runner, even one that is killed.
    while not select.select([sys.stdin], [], [], (1 - share) * PERIOD_SECONDS)[0]:
        end = time.monotonic() + share * PERIOD_SECONDS
        while time.monotonic() < end:
            pass


if __name__ == "__main__":
    work(int(sys.argv[1]) / 100)

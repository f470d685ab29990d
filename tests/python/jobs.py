"""Runs test programs as jobs on loopback."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


def run(command: Sequence[object], limit: float = 150, **options) -> str:
    """The command's output. It fails the test unless the command exits with 0 in time."""
    options.setdefault("env", ENVIRONMENT)
    with subprocess.Popen(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    ) as process:
        try:
            output = process.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            output = process.communicate()[0] + f"\nstill running after {limit} s"
    assert process.returncode == 0, f"{command} ended with {process.returncode}:\n{output}"
    return output


def gcrun(size: int, script: str, *arguments: str, options: Sequence[str] = (), **rest) -> str:
    return run(["gcrun", "-n", size, *options, sys.executable, HERE / script, *arguments], **rest)

#!/usr/bin/env python3
"""Times recovery from a SIGKILL of the driver's process, and what failover adds to an agreement."""

import argparse
import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path

from run import HERE, RANKS, TRANSPORTS, Sample, build_programs, measure, print_table

AGREEMENTS = 1000  # So a run's milliseconds are an agreement's microseconds.


def start_tasks(programs: Path, *arguments: str) -> list[str]:
    """As a cluster's launcher would: gcrun would give them a driver of its own."""
    loop = f'for i in $(seq 0 {RANKS - 1}); do GC_TASK_ID=$i "$@" & done; wait'
    return ["sh", "-c", loop, "sh", f"{programs}/bench-recovery", *arguments]


def kill_driver(programs: Path, transport: str, in_task: bool) -> Sample | None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {
        "GC_DRIVER": address,
        "GC_TOKEN": secrets.token_hex(),
        "GC_SIZE": str(RANKS),
        "GC_FAILOVER": "1",
        "GC_HOST_DRIVER": str(int(in_task)),
        "GC_TRANSPORT": transport,
        "GC_TIMEOUT": "5",
        "FI_TCP_MAX_RX_SIZE": "1024",  # These two are what gcrun sets.
        "FI_TCP_MAX_SAVED": "0",
    }
    if in_task:
        return measure(start_tasks(programs, "0"), settings, RANKS - 1)
    command = [f"{programs}/gcrun", "--driver-only", "-n", str(RANKS), "--listen", address]
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE) as driver:
        try:
            return measure(start_tasks(programs, "driver", str(driver.pid)), settings, RANKS)
        finally:
            driver.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=12, help="turns of each case")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    options = parser.parse_args()
    programs = build_programs(options.build)

    recoveries: dict[str, list[Sample | None]] = {}
    agreements: dict[str, list[Sample | None]] = {}
    for _ in range(options.rounds):
        for name, (transport, _btl) in TRANSPORTS.items():
            for in_task, place in (True, "in task 0"), (False, "apart"):
                sample = kill_driver(programs, transport, in_task)
                recoveries.setdefault(f"driver {place}, {name}", []).append(sample)
        for ranks in 2, RANKS, 8:
            command = [f"{programs}/gcrun", "-n", str(ranks), f"{programs}/bench-recovery"]
            for failover, name in ("0", "without"), ("1", "with"):
                settings = {"GC_FAILOVER": failover}
                sample = measure([*command, "agree", str(AGREEMENTS)], settings, ranks)
                agreements.setdefault(f"{ranks} ranks, {name} failover", []).append(sample)
    print_table("Median ms after SIGKILL", ["regrouped", "done"], recoveries)
    print_table("Median µs for gc_group_agree", ["done"], agreements)
    sys.exit(any(None in samples for samples in [*recoveries.values(), *agreements.values()]))


if __name__ == "__main__":
    main()

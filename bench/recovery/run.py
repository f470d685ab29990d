#!/usr/bin/env python3
"""Times recovery from a SIGKILL, against Open MPI's ULFM, and the time to a mismatch error."""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
RANKS = 4
PHASES = ["told", "regrouped", "done"]
TRANSPORTS = {"shared memory": ("auto", "self,sm"), "TCP": ("fabric", "self,tcp")}

# Milliseconds from the start until the last rank reached each phase.
Sample = dict[str, float]


def measure(command: list[str], settings: dict[str, str], finishers: int) -> Sample | None:
    """Runs one job, and returns None unless enough ranks reported a right result."""
    with subprocess.Popen(
        command,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            process.terminate()  # A launcher passes this on; killing it would orphan its ranks.
            output, _ = process.communicate()
    times: dict[str, list[float]] = {}
    for words in map(str.split, output.splitlines()):
        if len(words) == 2 and words[0] in ["start", *PHASES]:
            times.setdefault(words[0], []).append(float(words[1]))
    if len(times.get("done", [])) != finishers:
        print(f"{output}{shlex.join(command)} gave no result", file=sys.stderr)
        return None
    return {phase: 1000 * (max(each) - min(times["start"])) for phase, each in times.items()}


def ulfm_settings(transports: str) -> dict[str, str]:
    crowded = RANKS > len(os.sched_getaffinity(0))
    defaults = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": transports,
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_mpi_yield_when_idle": str(int(crowded)),
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


def print_table(title: str, phases: list[str], rows: dict[str, list[Sample | None]]) -> None:
    print(f"| {title} | {' | '.join(phases)} | fastest | slowest | runs with a result |")
    print("|---" * (len(phases) + 4) + "|")
    for name, samples in rows.items():
        good = [sample for sample in samples if sample]
        figures = [median(sample[phase] for sample in good) for phase in phases if good]
        figures += [pick(sample["done"] for sample in good) for pick in (min, max) if good]
        cells = [f"{figure:.1f}" for figure in figures] or ["-"] * (len(phases) + 2)
        print(f"| {name} | {' | '.join(cells)} | {len(good)} of {len(samples)} |")
    print()


def build_programs(folder: Path) -> Path:
    configure = ["cmake", "-S", str(HERE.parents[1]), "-B", str(folder), "-DGC_BUILD_BENCH=ON"]
    build = ["cmake", "--build", str(folder), "--target", "gcrun", "bench-recovery"]
    subprocess.run(configure, check=True, stdout=subprocess.DEVNULL)
    subprocess.run(build, check=True, stdout=sys.stderr)
    return folder.resolve() / "bin"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=12, help="turns of each contender")
    parser.add_argument("--mpi", type=Path, help="an Open MPI 5 with bin/mpicc and bin/mpirun")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    options = parser.parse_args()

    programs = build_programs(options.build)
    ours = [f"{programs}/gcrun", "-n", str(RANKS), "--elastic", f"{programs}/bench-recovery"]
    theirs = []
    if options.mpi:
        prefix, peer = options.mpi.resolve(), f"{programs}/bench-recovery-ulfm"
        compiler = [prefix / "bin/mpicc", "-O2", HERE / "recover_ulfm.c", "-o", peer]
        wrapped = os.environ | {"OMPI_CC": os.environ.get("CC", "cc")}
        subprocess.run([*compiler, f"-Wl,-rpath,{prefix}/lib"], check=True, env=wrapped)
        launcher = [f"{prefix}/bin/mpirun", "--with-ft", "ulfm", "--oversubscribe"]
        theirs = [*launcher, "-n", str(RANKS), peer]

    recoveries: dict[str, list[Sample | None]] = {}
    mismatches: dict[str, list[Sample | None]] = {}
    for turn in range(options.rounds):
        victim = str(turn % RANKS)
        for name, (transport, btl) in TRANSPORTS.items():
            settings = {"GC_TRANSPORT": transport}
            sample = measure([*ours, victim], settings, RANKS - 1)
            recoveries.setdefault(f"groupcomm, {name}", []).append(sample)
            if theirs:
                sample = measure([*theirs, victim], ulfm_settings(btl), RANKS - 1)
                recoveries.setdefault(f"Open MPI, {name}", []).append(sample)
            for count in ("5", "100000") if turn % RANKS == 0 else ():
                sample = measure([*ours, "mismatch", count], settings, RANKS)
                mismatches.setdefault(f"count 4 against {count}, {name}", []).append(sample)
    print_table("Median ms after SIGKILL", PHASES, recoveries)
    print_table("Median ms to GC_ERR_MISMATCH", ["done"], mismatches)
    own = [rows for name, rows in recoveries.items() if name.startswith("groupcomm")]
    sys.exit(any(None in samples for samples in [*own, *mismatches.values()]))


if __name__ == "__main__":
    main()

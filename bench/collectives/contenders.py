"""Builds the timing loop against groupcomm and its peers, and says how to start each."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
COMPILER = os.environ.get("CC", "cc")


@dataclass
class Case:
    ranks: int
    tcp: bool

    @property
    def crowded(self) -> bool:
        return self.ranks > len(os.sched_getaffinity(0))

    @property
    def title(self) -> str:
        return f"{self.ranks} ranks, {'TCP on loopback' if self.tcp else 'shared memory'}"


@dataclass
class Contender:
    name: str
    command: list[str]
    settings: dict[str, str]


def execute(command: list[str], settings: dict[str, str] | None = None) -> str:
    """Returns a command's output, or ends the run with it."""
    try:
        done = subprocess.run(
            command, env=os.environ | (settings or {}), capture_output=True, text=True, check=False
        )
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}{shlex.join(command)}: status {done.returncode}")
    return done.stdout


def compile_loop(
    compiler: str, parts: list[str], program: Path, flags: list[str], settings: dict[str, str]
) -> None:
    wrapped = dict.fromkeys(["OMPI_CC", "MPICH_CC", "I_MPI_CC"], COMPILER)
    sources = [str(HERE / name) for name in ["loop.c", *parts]]
    execute([compiler, "-O2", *sources, "-o", str(program), *flags], settings | wrapped)


def build_groupcomm(build: Path, case: Case) -> Contender:
    if not (build / "CMakeCache.txt").exists():
        execute(["cmake", "-S", str(ROOT), "-B", str(build), "-G", "Ninja"])
    execute(["cmake", "--build", str(build), "--target", "groupcomm", "gcrun"])
    program = build / "collectives-groupcomm"
    flags = [f"-I{ROOT}/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lgroupcomm"]
    compile_loop(COMPILER, ["contender_groupcomm.c"], program, flags, {})
    return Contender(
        "groupcomm",
        [str(build / "bin/gcrun"), "-n", str(case.ranks), str(program)],
        {"GC_TRANSPORT": "fabric" if case.tcp else "auto"},
    )


def open_mpi_setup(case: Case) -> tuple[list[str], dict[str, str]]:
    binding = "none" if case.crowded else "core"
    return ["--allow-run-as-root", "--oversubscribe", "--bind-to", binding], {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp" if case.tcp else "self,vader",
        "OMPI_MCA_mpi_yield_when_idle": str(int(case.crowded)),
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }


def mpich_setup(case: Case) -> tuple[list[str], dict[str, str]]:
    return ["-launcher", "fork", "-iface", "lo", "-bind-to", "none" if case.crowded else "core"], {
        "MPIR_CVAR_NOLOCAL": str(int(case.tcp)),
        "UCX_TLS": "tcp,self" if case.tcp else "sm,self",
        "UCX_NET_DEVICES": "lo" if case.tcp else "all",
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
    }


def intel_setup(case: Case) -> tuple[list[str], dict[str, str]]:
    yielding = {"I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"} if case.crowded else {}
    return ["-launcher", "fork", "-iface", "lo", "-localhost", "127.0.0.1"], yielding | {
        "I_MPI_COLL_INTRANODE": "pt2pt" if case.tcp else "shm",
        "I_MPI_FABRICS": "ofi" if case.tcp else "shm",
        "I_MPI_PIN": str(int(not case.crowded)),
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
        "CCL_KVS_IFACE": "lo",
        "CCL_WORKER_OFFLOAD": "0",
    }


FAMILIES = [
    ("Open MPI", "Open MPI", open_mpi_setup),
    ("HYDRA", "MPICH", mpich_setup),
    ("Intel(R) MPI", "Intel MPI", intel_setup),
]


def build_peers(prefix: Path, program: Path, case: Case, with_oneccl: bool) -> list[Contender]:
    """The MPI under `prefix`, and oneCCL if that is wanted and there too."""
    places = {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "I_MPI_ROOT": str(prefix),
        "CCL_ROOT": str(prefix),
    }
    launcher, compiler = str(prefix / "bin/mpirun"), str(prefix / "bin/mpicc")
    about = execute([launcher, "--version"], places)
    version = re.search(r"\d+(\.\d+)+", about)
    family = next((each for each in FAMILIES if each[0] in about), None)
    if not version or not family:
        sys.exit(f"{launcher} is not Open MPI's launcher, MPICH's or Intel's:\n{about}")
    # Crowded, MPICH and oneCCL spin through whole time slices, whatever they are told.
    if case.crowded and family[1] == "MPICH":
        return []
    flags, settings = family[2](case)
    # Whoever knows a faster setting for a peer may export it.
    settings = places | {name: value for name, value in settings.items() if name not in os.environ}
    command = [launcher, *flags, "-n", str(case.ranks)]
    linking = [f"-Wl,-rpath,{prefix}/lib"]
    compile_loop(compiler, ["contender_mpi.c", "untimed_mpi.c"], program, linking, places)
    peers = [Contender(f"{family[1]} {version[0]}", [*command, str(program)], settings)]

    configuration = prefix / "include/oneapi/ccl/config.h"
    if with_oneccl and configuration.exists() and not case.crowded:
        numbers = re.findall(r"CCL_(?:MAJOR|MINOR)_VERSION +(\d+)", configuration.read_text())
        program = program.with_name(f"{program.name}-oneccl")
        linking += ["-l:libccl.so.1", "-lstdc++"]
        compile_loop(compiler, ["contender_oneccl.cpp", "untimed_mpi.c"], program, linking, places)
        settings = settings | {"LD_LIBRARY_PATH": f"{prefix}/lib"}
        peers.append(Contender(f"oneCCL {'.'.join(numbers)}", [*command, str(program)], settings))
    return peers


def build_contenders(
    build: Path, prefixes: list[Path], case: Case, with_oneccl: bool = True
) -> list[Contender]:
    contenders = [build_groupcomm(build, case)]
    for index, prefix in enumerate(prefixes):
        for peer in build_peers(prefix, build / f"collectives-mpi-{index}", case, with_oneccl):
            if any(other.name == peer.name for other in contenders):
                peer.name += f" ({index + 1})"
            contenders.append(peer)
    if len(contenders) == 1:
        sys.exit("none of these peers can run more ranks than there are cores")
    return contenders

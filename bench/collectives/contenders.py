"""Builds the timing loop against groupcomm and its peers, and says how to start each."""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
COMPILER = os.environ.get("CC", "cc")
WITH_HOSTS = str(ROOT / "tests/support/with-hosts")
SUBNET = "10.77.0"  # Of its hosts, which count from 1.
SWITCH = f"{SUBNET}.254"


@dataclass(frozen=True)
class Case:
    ranks: int
    tcp: bool = False
    hosts: int = 1  # Network namespaces, each with as many consecutive ranks.
    mapped: bool = False  # Whether groupcomm's buffers come from gc_alloc().
    busy: int = 0  # The percentage of a core that another process takes.

    @property
    def crowded(self) -> bool:
        return self.ranks > len(os.sched_getaffinity(0))

    @property
    def binding(self) -> str:
        """What each rank gets to itself, in the words of Open MPI and MPICH."""
        if self.crowded:
            return "none"
        siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings"
        cores = {Path(siblings.format(cpu)).read_text() for cpu in os.sched_getaffinity(0)}
        return "core" if self.ranks <= len(cores) else "hwthread"

    @property
    def title(self) -> str:
        parts = [f"{self.ranks} ranks"]
        if self.hosts > 1:
            parts = [f"{self.hosts} hosts of {self.ranks // self.hosts} ranks"]
        if self.tcp:
            parts.append("TCP on loopback")
        if self.mapped:
            parts.append("gc_alloc")
        if self.busy:
            parts.append(f"beside {self.busy}% load")
        if self.hosts == 1 and len(parts) == 1:
            parts.append("shared memory")
        return ", ".join(parts)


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


def environment_of(prefix: Path) -> dict[str, str]:
    return {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "I_MPI_ROOT": str(prefix),
        "CCL_ROOT": str(prefix),
    }


@cache
def compile_loop(program: Path, contender: str, mpi: Path | None, *flags: str) -> None:
    """Once in a run, however many cases use the program."""
    compiler, parts, settings = COMPILER, ["loop.c", "operators.c", contender], {}
    if mpi:
        compiler = str(mpi / "bin/mpicc")
        parts.append("untimed_mpi.c")
        settings = environment_of(mpi) | dict.fromkeys(
            ["OMPI_CC", "MPICH_CC", "I_MPI_CC"], COMPILER
        )
    sources = [str(HERE / name) for name in parts]
    execute([compiler, "-O2", *sources, "-o", str(program), *flags], settings)


def entering_hosts(ranks_per_host: int) -> list[str]:
    """What follows gcrun's other options, to put each task in its network namespace."""
    host = f"${{hosts[${{GC_TASK_ID:?}} / {ranks_per_host}]}}"
    script = f'hosts=({{a..p}}); exec ip netns exec "{host}" "$0" "$@"'
    return ["--listen", SWITCH, "bash", "-c", script]


def build_targets(build: Path, *targets: str) -> None:
    if not (build / "CMakeCache.txt").exists():
        execute(["cmake", "-S", str(ROOT), "-B", str(build), "-G", "Ninja"])
    execute(["cmake", "--build", str(build), "--target", *targets])


def build_groupcomm(build: Path, case: Case) -> Contender:
    build_targets(build, "groupcomm", "gcrun")
    program = build / "collectives-groupcomm"
    flags = [f"-I{ROOT}/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lgroupcomm"]
    compile_loop(program, "contender_groupcomm.c", None, *flags)
    launcher = [str(build / "bin/gcrun"), "-n", str(case.ranks)]
    if case.hosts > 1:
        entering = entering_hosts(case.ranks // case.hosts)
        launcher = [WITH_HOSTS, str(case.hosts), *launcher, "--no-bind", *entering]
    settings = {
        "GC_TRANSPORT": "fabric" if case.tcp else "auto",
        "BENCH_BUFFERS": "gc_alloc" if case.mapped else "malloc",
    }
    return Contender("groupcomm", [*launcher, str(program)], settings)


def open_mpi_among_hosts(case: Case) -> tuple[list[str], dict[str, str]]:
    slots = case.ranks // case.hosts
    nodes = ",".join(f"{SUBNET}.{host + 1}:{slots}" for host in range(case.hosts))
    agent, network = str(HERE / "launch-agent"), f"{SUBNET}.0/24"
    # Every node would bind its ranks to the same first cores.
    return ["--allow-run-as-root", "--host", nodes, "--map-by", "slot", "--bind-to", "none"], {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader,tcp",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_MCA_btl_tcp_if_include": network,
        "OMPI_MCA_oob_tcp_if_include": network,
        "OMPI_MCA_plm_rsh_agent": agent,
        "PRTE_MCA_plm_ssh_agent": agent,
        "OMPI_MCA_orte_tmpdir_base": "/run",  # It is the job's own, as its process ids are.
        "PRTE_MCA_prte_tmpdir_base": "/run",
    }


def open_mpi_setup(case: Case) -> tuple[list[str], dict[str, str]]:
    if case.hosts > 1:
        return open_mpi_among_hosts(case)
    threads = ["--use-hwthread-cpus"] if case.binding == "hwthread" else []
    return ["--allow-run-as-root", "--oversubscribe", *threads, "--bind-to", case.binding], {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp" if case.tcp else "self,vader",
        "OMPI_MCA_mpi_yield_when_idle": str(int(case.crowded)),
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
    }


def mpich_setup(case: Case) -> tuple[list[str], dict[str, str]]:
    return ["-launcher", "fork", "-iface", "lo", "-bind-to", case.binding], {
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
    places, launcher = environment_of(prefix), str(prefix / "bin/mpirun")
    about = execute([launcher, "--version"], places)
    version = re.search(r"\d+(\.\d+)+", about)
    family = next((each for each in FAMILIES if each[0] in about), None)
    if not version or not family:
        sys.exit(f"{launcher} is not Open MPI's launcher, MPICH's or Intel's:\n{about}")
    # Crowded, MPICH and oneCCL spin through whole time slices, whatever they are told.
    if case.crowded and family[1] == "MPICH" or case.hosts > 1 and family[1] != "Open MPI":
        return []
    flags, settings = family[2](case)
    # Whoever knows a faster setting for a peer may export it.
    settings = places | {name: value for name, value in settings.items() if name not in os.environ}
    command = [launcher, *flags, "-n", str(case.ranks)]
    linking = [f"-Wl,-rpath,{prefix}/lib"]
    compile_loop(program, "contender_mpi.c", prefix, *linking)
    name = f"{family[1]} {version[0]}"
    if case.hosts > 1:
        command = [WITH_HOSTS, str(case.hosts), *command, str(program)]
        # Neither is left to the default: version 5 picks han, and version 4 does not.
        return [
            Contender(name, command, settings | {"OMPI_MCA_coll": "^han"}),
            Contender(f"{name}, han", command, settings | {"OMPI_MCA_coll_han_priority": "100"}),
        ]
    peers = [Contender(name, [*command, str(program)], settings)]

    configuration = prefix / "include/oneapi/ccl/config.h"
    if with_oneccl and configuration.exists() and not case.crowded:
        numbers = re.findall(r"CCL_(?:MAJOR|MINOR)_VERSION +(\d+)", configuration.read_text())
        program = program.with_name(f"{program.name}-oneccl")
        linking += ["-l:libccl.so.1", "-lstdc++"]
        compile_loop(program, "contender_oneccl.cpp", prefix, *linking)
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
        sys.exit(f"none of these peers can run the case of {case.title}")
    return contenders

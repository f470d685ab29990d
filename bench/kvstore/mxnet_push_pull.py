"""Times push_pull.c's keys on MXNet's dist_sync: two workers and a server, on loopback.

Given the folder of gcrun and the benchmarks, it takes turns with them and prints the ratios.
"""

import os
import socket
import statistics
import subprocess
import sys
import time

SIZES = [64, 256, 1024, 4096, 16384, 65536, 162640, 1000000] * 20
ROUNDS = 15
TURNS = 5


def run_node() -> None:
    import mxnet  # On a server or the scheduler, this serves and exits.

    store = mxnet.kv.create("dist_sync")
    keys = list(range(len(SIZES)))
    values = [mxnet.nd.ones(size) for size in SIZES]
    outputs = [mxnet.nd.zeros(size) for size in SIZES]
    store.init(keys, outputs)
    times = []
    for _ in range(ROUNDS):
        for value in values:  # MXNet leaves each sum in the value that was pushed.
            value[:] = 1
        mxnet.nd.waitall()
        store._barrier()
        start = time.perf_counter()
        store.pushpull(keys, values, out=outputs)
        mxnet.nd.waitall()
        store._barrier()
        times.append(time.perf_counter() - start)
    last = outputs[-1].asnumpy()[-1]
    assert last == store.num_workers, last
    if store.rank == 0:
        print(f"push-pull {1e3 * min(times):.1f} ms, MXNet {mxnet.__version__}", flush=True)


def run_job() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = dict(
        os.environ,
        DMLC_NUM_WORKER="2",
        DMLC_NUM_SERVER="1",
        DMLC_PS_ROOT_URI="127.0.0.1",
        DMLC_PS_ROOT_PORT=str(port),
        DMLC_NODE_HOST="127.0.0.1",
    )
    nodes = [
        subprocess.Popen(
            [sys.executable, __file__],
            env=dict(shared, DMLC_ROLE=role),
            stdout=subprocess.PIPE,
            text=True,
        )
        for role in ("worker", "worker", "server", "scheduler")
    ]
    try:
        output = "".join(node.communicate(timeout=150)[0] for node in nodes[:2])
        if any(node.returncode for node in nodes[:2]):
            sys.exit("one of MXNet's workers failed")
        return output.strip()
    finally:
        for node in nodes:
            node.kill()
            node.wait()


def compare(folder: str) -> None:
    store = [f"{folder}/gcrun", "-n", "2", "--servers", "1", f"{folder}/bench-kvstore"]
    commands = {
        "shared memory": ["env", "GC_TRANSPORT=auto", *store],
        "TCP": ["env", "GC_TRANSPORT=fabric", *store],
        "bare sockets": [f"{folder}/bench-kvstore-sockets"],
    }
    times: dict[str, list[float]] = {name: [] for name in [*commands, "MXNet"]}
    for _ in range(TURNS):
        for name, command in commands.items():
            times[name].append(float(subprocess.check_output(command, timeout=150).split()[1]))
        times["MXNet"].append(float(run_job().split()[1]))
    for name, own in times.items():
        speeds = [theirs / ours for theirs, ours in zip(times["MXNet"], own, strict=True)]
        print(
            f"{name}: {min(own):.0f} to {max(own):.0f} ms; {statistics.median(speeds):.2f} times "
            f"MXNet's speed at the median, {min(speeds):.2f} at worst"
        )


if __name__ == "__main__":
    if "DMLC_ROLE" in os.environ:
        run_node()
    elif len(sys.argv) > 1:
        compare(sys.argv[1])
    else:
        print(run_job())

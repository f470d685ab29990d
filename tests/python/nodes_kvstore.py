"""What each node of test_kvstore.py does: the scenario named on the command line."""

import os
import signal
import sys
import threading
import time
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose as close
from numpy.testing import assert_array_equal as same

import groupcomm
from groupcomm.ml import SGD, Adam, KVStore, Rows, Update

raises = unittest.TestCase().assertRaisesRegex


def descend(update: Update) -> None:
    if isinstance(update.sum, Rows):
        update.stored[update.sum.ids] -= update.sum.values
    elif np.isnan(update.sum).any():
        raise FloatingPointError(f"{update.key} has a NaN")
    else:
        update.stored -= update.sum


def train(store: KVStore) -> None:
    """With `descend` as the updater, wherever that runs."""
    rank, size = store.rank, store.size
    weights = np.full((5, 4), rank + 1.0)
    store.broadcast("w", weights)
    store.init("table", np.zeros((50, 2), np.float32), row_sparse=True)
    store.wait()
    same(weights, 1)
    store.push_pull("w", np.full((5, 4), rank + 1.0), weights)
    store.push("table", Rows([49, rank, 49], np.ones((3, 2), np.float32)))
    ids, values = store.pull_rows("table", [49, 0, 30])
    same(ids, [0, 30, 49])
    same(values[:, 1], [-1, 0, -2 * size])
    same(store.pull_rows("table").ids, [*range(size), 49])
    store.wait("w")
    same(weights, 1 - size * (size + 1) / 2)

    store.push("w", np.full((5, 4), np.nan))
    with raises(groupcomm.CallbackError, r"FloatingPointError: w has a NaN \(.*nodes_kvstore.py"):
        store.wait()
    same(store.pull("w"), weights)


def without_servers() -> None:
    with groupcomm.join() as task:
        store = KVStore("dist_sync", group=task.group())  # Leaving closes it.
        store.set_updater(descend)
        train(store)
        task.group().barrier()
    with raises(groupcomm.InvalidError, "closed"):
        store.wait()


def with_servers(folder: str) -> None:
    store = KVStore("dist_sync", shard_bound=10)  # It is closed at exit.
    if store.role == "server":
        offsets, commands = set(), []

        def updater(update: Update) -> None:
            offsets.add((update.key, update.offset))
            descend(update)

        def controller(head: int, body: bytes) -> None:
            commands.append((head, body.decode()))

        store.set_updater(updater)
        store.serve(controller)
        assert offsets == {("w", 10 * store.rank), ("table", 50 * store.rank)}, offsets
        assert commands == [(-3, "hello")], commands
        return
    train(store)
    store.barrier()
    if store.rank == 0:
        store.send_command(-3, b"hello")
        with raises(groupcomm.CallbackError, "UnicodeDecodeError"):
            store.send_command(1, b"\xff")
        store.set_optimiser(Adam(0.1))
    store.barrier()

    def step() -> np.ndarray:
        store.push("w", np.arange(20.0).reshape(5, 4) - store.step)
        store.step += 1
        return store.pull("w")

    step()
    if store.rank == 0:
        store.save(Path(folder, "store.safetensors"))
    store.barrier()
    expected = step()
    step()
    store.load(Path(folder, "store.safetensors"))
    assert store.step == 1
    same(step(), expected)


def loss_and_replacement() -> None:
    """Under gcrun --elastic --restarts 1. Each round adds the number of its workers."""
    with KVStore("dist_sync") as store:
        if store.role == "server":
            store.serve()
            return
        store.set_optimiser(SGD(1))
        store.init(0, np.zeros(3))

        def count_workers() -> float:
            before = store.pull(0)
            store.push(0, -np.ones(3))
            return (store.pull(0) - before)[0]

        if not store.joined_late:
            first_rank = store.rank  # A slow worker leaves the barrier with the lost one's rank.
            assert count_workers() == 3
            store.barrier()
            if first_rank == 0:
                os.kill(os.getpid(), signal.SIGKILL)
            assert count_workers() == 2
            assert store.dead_nodes() == 1
            store.step = 7
            while store.size < 3:
                store.barrier()
        assert store.step == 7
        assert count_workers() == 3
        close(store.pull(0), 8)


def lost_server() -> None:
    """With two copies. The updater is the place where server 0 dies."""
    with KVStore("dist_sync", copies=2, shard_bound=2) as store:
        if store.role == "server":

            def updater(update: Update) -> None:
                if store.rank == 0 and update.stored[0] == 2:
                    os.kill(os.getpid(), signal.SIGKILL)
                update.stored += update.sum

            store.set_updater(updater)
            store.serve()
            return
        store.init("w", np.zeros(4))
        for _ in range(5):
            store.push("w", np.ones(4))
        same(store.pull("w"), 5)
        assert (store.missing_servers(), store.dead_nodes("server")) == (1, 1)


def on_device() -> None:
    """What the store gives out is DLPack in CUDA memory, and so can be its operand."""
    with KVStore("device", device=0) as store:
        updates, host = [], np.zeros((3, 2))
        store.init(["a", "b"], [np.full((3, 2), 2.0), host])
        tensor = store.pull("a")
        assert (tensor.__dlpack_device__(), tensor.shape) == ((2, 0), (3, 2)), tensor
        store.push_pull("b", [tensor, tensor, np.ones((3, 2))], tensor)
        store.wait()
        store.init("table", tensor, row_sparse=True)
        store.push("table", store.pull_rows("table", [2, 0]))
        store.pull("table", host)
        store.wait()
        same(host[:, 0], [5, 0, 5])
        store.set_updater(lambda update: updates.append(update.sum.__dlpack_device__()))
        store.push("a", host)
    assert updates == [(2, 0)], updates


def interrupt() -> None:
    os.kill(os.getpid(), signal.SIGINT)


def interrupt_soon() -> None:
    threading.Timer(0.02, interrupt).start()


def interrupted_server() -> None:
    store = KVStore("dist_sync")
    if store.role == "server":
        with raises(KeyboardInterrupt, ""):
            store.serve(lambda head, body: interrupt())
        print("passed", flush=True)
        raise SystemExit(1)
    with raises(groupcomm.MembershipError, "server"), store:
        store.init(0, np.zeros(1))
        store.send_command(0)
        while True:
            store.pull(0)


def interrupted(folder: str) -> None:
    """Worker 0's first wait cannot end until it is interrupted, and its second never ends."""
    store, mark = KVStore("dist_sync"), Path(folder, "interrupted")
    values = np.ones(3)
    store.broadcast("w", values)
    store.wait()
    if store.rank == 0:
        store.push_pull("w", values)
        with raises(KeyboardInterrupt, ""):
            interrupt_soon()
            store.wait()
        mark.touch()
        store.wait()
        same(values, 2)
        store.push("w", values)
        with raises(KeyboardInterrupt, ""), store:
            interrupt_soon()
            store.wait()
        return
    while not mark.exists():
        time.sleep(0.005)
    store.push_pull("w", values)
    store.wait()
    same(values, 2)
    while not store.dead_nodes():
        time.sleep(0.005)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    globals()[sys.argv[1]](*sys.argv[2:])
    print("passed", flush=True)

"""What each rank of test_numpy.py does: the scenarios named on the command line."""

import asyncio
import ctypes
import functools
import gc
import os
import select
import signal
import subprocess
import sys
import threading
import time
import unittest
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal as same

import groupcomm
from groupcomm import Group, Task

raises = unittest.TestCase().assertRaisesRegex


class OnlyDLPack:
    def __init__(self, array: np.ndarray) -> None:
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def collectives(task: Task, world: Group) -> None:
    rank, size = world.rank, world.size
    for dtype, wrap, ops, end in (
        (np.float32, np.asarray, world, lambda _: None),
        (np.complex128, OnlyDLPack, world.start, lambda request: request.wait()),
    ):
        for counts in (None, [2, 0, 5]):
            lengths = counts or [4] * size
            cuts = np.cumsum(lengths)[:-1]
            unit = 1 + 2j if dtype == np.complex128 else 1
            inputs = [(np.arange(sum(lengths), dtype=dtype) + 100 * r) * unit for r in range(size)]
            blocks = [np.split(whole, cuts) for whole in inputs]
            mine, total = inputs[rank].copy(), sum(inputs)
            diagonal = np.concatenate([blocks[r][r] for r in range(size)])

            def check(expected: np.ndarray, call: Callable, end: Callable = end, wrap=wrap) -> None:
                out = np.full_like(expected, -1)
                end(call(wrap(out)))
                same(out, expected)

            send, own = wrap(mine), wrap(blocks[rank][rank])
            nothing = np.full_like(mine, -1)
            bind = lambda f, *a, **k: lambda out: f(*a, out, **k)
            end(ops.barrier())
            check(total, bind(ops.allreduce, send))
            check(total if rank == 1 else nothing, bind(ops.reduce, send, root=1))
            check(np.split(total, cuts)[rank], bind(ops.reduce_scatter, send, counts=counts))
            check(diagonal, bind(ops.allgather, own, counts=counts))
            check(diagonal if rank == 2 else nothing, bind(ops.gather, own, root=2, counts=counts))
            check(blocks[1][rank], bind(ops.scatter, send, root=1, counts=counts))
            check(
                np.concatenate([blocks[r][rank] for r in range(size)]),
                bind(
                    ops.alltoall,
                    send,
                    send_counts=counts,
                    recv_counts=counts and [counts[rank]] * size,
                ),
            )
            same(mine, inputs[rank])
            end(ops.reduce(send, root=2))
            same(mine, total if rank == 2 else inputs[rank])
            end(ops.broadcast(send, 2))
            same(mine, total)
            end(ops.allreduce(send))
            same(mine, total * size)

    table = np.full((size, 2), rank)
    world.allgather(table[rank], table)
    same(table, [[r, r] for r in range(size)])


def scans(task: Task, world: Group) -> None:
    rank, rows = world.rank, np.array([[1.0, 8], [3, 2], [5, 5]])
    for ops, end in ((world, lambda _: None), (world.start, lambda request: request.wait())):
        out = np.full(2, -1.0)
        end(ops.exclusive_scan(rows[rank], out))
        same(out, rows[:rank].sum(0) if rank else -1)
        end(ops.scan(rows[rank], out, op="avg"))
        same(out, rows[: rank + 1].mean(0))
        mine = rows[rank].copy()
        end(ops.scan(mine, op="max"))
        same(mine, rows[: rank + 1].max(0))
        mine = rows[rank] * 1j
        end(ops.exclusive_scan(mine))
        same(mine, rows[: max(rank, 1)].sum(0) * 1j)

    length, offset = np.zeros(1, int), np.zeros(1, int)
    place = world.prepare.exclusive_scan(length, offset)
    for turn in range(3):
        length[0] = turn + rank
        place.run()
        same(offset, sum(range(turn, turn + rank)))

    # A scan is a collective, so an interrupted wait aborts the group.
    world.barrier()
    if rank == 2:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupt(world.start.scan(out).wait)
        assert world.revoked
        for peer in (0, 1):
            world.send(b"", peer)
    else:
        world.receive(bytearray(), 2)
    world.update()


def quantised(task: Task, world: Group) -> None:
    def rounded(block: np.ndarray) -> np.ndarray:
        largest = float(np.abs(block).max())
        fine = np.rint(block.astype(float) * (126 * 65536 / largest))
        return ((fine + 32768) // 65536 * (largest / 126)).astype(np.float32)

    # The very bits that docs/algorithms.md describes.
    rows = np.random.default_rng(0).standard_normal((world.size, 1500), np.float32)
    blocks = []
    for index, terms in enumerate(np.split(rows, range(256, 1500, 256), axis=1)):
        owner = index % world.size
        blocks.append(rounded(sum(map(rounded, np.delete(terms, owner, 0)), terms[owner])))
    mine, out = rows[world.rank], np.empty(1500, np.float32)
    world.quantised_allreduce(mine, out)
    same(out, np.concatenate(blocks))
    world.start.quantised_allreduce(in_place := mine.copy()).wait()
    same(in_place, out)

    # With a residual, the error of many calls together is that of one.
    error, total = np.abs(out - rows.sum(0)).max(), np.zeros(1500)
    average = world.prepare.quantised_allreduce(mine, out, op="avg", residual=np.zeros_like(mine))
    for _ in range(50):
        average.run()
        total += out
    assert np.abs(total * world.size - 50 * rows.sum(0)).max() < 2 * error


def learned_counts(task: Task, world: Group) -> None:
    rank, size = world.rank, world.size
    table = np.array([[1, 0, 4], [0, 0, 3], [2, 0, 5]])  # By sender, then receiver.
    counts = np.zeros(size, np.int64)
    for dtype in (np.float32, np.complex64):
        send = np.repeat(10 * rank + np.arange(size), table[rank]).astype(dtype)
        expected = np.repeat(10 * np.arange(size) + rank, table[:, rank])
        recv = np.zeros(12, dtype)
        arguments = {"send_counts": table[rank], "received_counts": counts}
        routing = world.prepare.alltoall(send, recv, **arguments)
        for call in (functools.partial(world.alltoall, send, recv, **arguments), routing.run):
            recv[:], counts[:] = -1, -1
            call()
            same(counts, table[:, rank])
            same(recv, [*expected, *[-1] * (12 - len(expected))])

    # A prepared one learns anew, as its senders change their counts.
    for each in (3, 0, 1):
        if rank == 2:
            routing.run()
            same(counts, [each, each, 5])
            same(recv[: 2 * each + 5], np.repeat([7, 8, 22], counts))
        else:
            world.alltoall(np.full(3 * each, 7 + rank, dtype), recv, received_counts=counts)
            same(counts, [each, each, table[2, rank]])
    world.start.alltoall(np.arange(6), np.zeros(7, int), received_counts=counts).wait()
    same(counts, 2)

    for cause, bad in (
        ("64-bit integer for each of 3", {"received_counts": counts[:2]}),
        ("64-bit integer for each of 3", {"received_counts": np.zeros(3)}),
        ("aligned", {"received_counts": np.zeros(25, np.uint8)[1:].view(np.int64)}),
        ("not both", {"received_counts": counts, "recv_counts": [1, 1, 1]}),
    ):
        with raises(groupcomm.InvalidError, cause):
            world.prepare.alltoall(np.zeros(3), np.zeros(3), **bad)
    with raises(groupcomm.InvalidError, ""):
        world.alltoall(send, recv[:11], **arguments)  # Rank 2 is sent 12.
        world.barrier()
    if rank == 2:
        same(counts, table[:, rank])
    world.update()


def mapped_arrays(task: Task, world: Group) -> None:
    ramp = np.arange(1 << 19, dtype=np.float32)
    for zeros in (task.zeros, np.zeros if world.rank == 1 else task.zeros):
        send, recv = zeros(ramp.size, np.float32), task.zeros((2, ramp.size), np.float32)
        send += ramp + world.rank
        world.allreduce(send, recv[1])
        same(recv, [0 * ramp, 3 * ramp + 3])


def prepared(task: Task, world: Group) -> None:
    value = np.zeros(1)
    alive = weakref.ref(value)
    if world.rank == 0:
        with raises(groupcomm.InvalidError, "root is 3"):
            world.prepare.broadcast(value, 3)
        with raises(groupcomm.InvalidError, "avg"):
            world.prepare.allreduce(np.zeros(1, int), op="avg")
    total = world.prepare.allreduce(value)
    for turn in range(6):
        value[0] = turn
        ways = (total.run, lambda: total.start().wait(), lambda: world.allreduce(alive()))
        ways[(turn + world.rank) % 3]()
        same(value, 3 * turn)

    # What was started goes on without the prepared collective, and nothing keeps the array after.
    value = ways = None
    assert alive() is not None
    pending = [total.start() for _ in range(2)]
    value, total = alive(), None
    assert [request.wait() for request in pending] == [None, None]
    same(value, 15 * 9)
    value = None
    assert alive() is None

    group = world.split(0)
    barrier = group.prepare.barrier()
    barrier.run()
    group.free()
    with raises(groupcomm.InvalidError, "freed"):
        barrier.run()


def prepared_after_loss(task: Task, world: Group) -> None:
    one, total = np.ones(1), np.zeros(1)
    count = world.prepare.allreduce(one, total)
    gather = world.prepare.allgather(one, np.zeros(3))
    world.agree()
    if task.id == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with raises(groupcomm.MembershipError, "1"):
        count.run()
    world.update()
    count.run()
    same(total, 2)
    with raises(groupcomm.InvalidError, "blocks for 3 ranks"):
        gather.start()


def element_types(task: Task, world: Group) -> None:
    ufuncs = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
    bitwise = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    for code in "?bBhHiIlLqQefd":
        rows = np.array([[1, 0, 0, 3, -2], [2, 0, 1, 3, 1], [3, 0, 1, 1, 4]]).astype(code)
        for op, ufunc in (ufuncs if code in "efd" else ufuncs | bitwise).items():
            for wrap in (np.asarray, OnlyDLPack):
                mine = rows[world.rank].copy()
                world.allreduce(wrap(mine), op=op)
                same(mine, ufunc.reduce(rows, dtype=code), f"{code} {op}")
    scalar = np.array(float(world.rank))
    world.allreduce(scalar, op="avg")
    assert scalar == 1
    records = np.array([(world.rank, b"ab")], dtype=[("Owner", ">i4"), ("name", "S3")])
    world.broadcast(records, 2)
    assert records["Owner"] == 2
    text = b"hello" if world.rank == 0 else bytearray(5)
    world.broadcast(text)
    assert text == b"hello"


def requests(task: Task, world: Group) -> None:
    arrays = [np.full(100_000, float(i)) for i in range(8)]
    for request in [world.start.allreduce(array) for array in arrays][::-1]:
        request.wait()
        assert request.test()
    for i, array in enumerate(arrays):
        same(array, i * world.size)

    # Rank 0 drops both a request and its array before the others take part.
    array = np.ones(100_000)
    if world.rank == 0:
        alive = weakref.ref(array)
        request = world.start.allreduce(array)
        with raises(groupcomm.TimeoutError, "in progress"):
            request.wait(0.01)
        assert not request.test()
        del request, array
        gc.collect()
        assert alive() is not None
        for peer in world.members[1:]:
            world.send(b"", peer)
        world.barrier()
        world.barrier()
        assert alive() is None
    else:
        world.receive(bytearray(), 0)
        world.allreduce(array)
        same(array, world.size)
        world.barrier()
        world.barrier()


def messages(task: Task, world: Group) -> None:
    after, before = (task.id + 1) % world.size, (task.id - 1) % world.size
    assert world.probe() is None
    world.barrier()
    world.send(np.arange(3_000_000) + task.id, after, tag=7)
    assert world.probe(before, wait=60) == (before, 7, 24_000_000)
    with raises(groupcomm.TruncatedError, "24000000"):
        world.receive(np.zeros(3))
    received = np.zeros(3_000_001, dtype=np.int64)
    assert world.receive(received) == groupcomm.Envelope(before, 7, 24_000_000)
    same(received[:-1], np.arange(3_000_000) + before)
    request = world.start.receive(received, before, 2**40)
    world.start.send(np.array([-5]), after, 2**40).wait()
    assert request.wait().bytes == 8 and received[0] == -5
    with raises(TimeoutError, f"from task {before} with tag 1 waited 0.12 s"):
        world.receive(received, before, 1, timeout=0.12)


def any_and_cancel(task: Task, world: Group) -> None:
    after, before = (task.id + 1) % world.size, (task.id - 1) % world.size
    arrays = np.zeros((3, 1), int)
    pending = [world.start.receive(arrays[tag], before, tag) for tag in range(3)]
    with raises(groupcomm.TimeoutError, "every request"):
        groupcomm.wait_any(pending, 0.01)
    with raises(TypeError, ""):
        pending[0].wait([])
    for tag in (2, 0):
        world.barrier()
        world.send(np.array([10 + tag]), after, tag)
        done = groupcomm.wait_any(pending)
        assert not done.cancel() and done.wait(0).tag == tag
        pending.remove(done)

    # Several threads wait for the receive that is cancelled.
    with ThreadPoolExecutor(3) as pool:
        waits = [pool.submit(pending[0].wait) for _ in range(2)]
        any_wait = pool.submit(groupcomm.wait_any, pending)
        time.sleep(0.02)
        assert pending[0].cancel()
    assert any_wait.result() is pending[0]
    for wait in waits:
        with raises(groupcomm.AbortedError, "cancelled"):
            wait.result()
    barrier = world.start.barrier()
    with raises(groupcomm.UnsupportedError, "only a receive"):
        barrier.cancel()
    assert groupcomm.wait_any([barrier]).wait(0) is None
    world.send(b"late", after, 1)
    assert world.receive(bytearray(4), before, 1).bytes == 4
    same(arrays, [[10], [0], [12]])
    with raises(groupcomm.InvalidError, "at least one"):
        groupcomm.wait_any([])
    with raises(TypeError, "takes requests"):
        groupcomm.wait_any([None])


def awaiting(task: Task, world: Group) -> None:
    after, before = (task.id + 1) % world.size, (task.id - 1) % world.size

    async def send_later() -> None:
        await asyncio.sleep(0.02)
        await world.start.barrier()
        await world.start.send(b"abc", after, 5)

    async def main() -> None:
        text, values = bytearray(3), np.ones(4)
        with raises(TimeoutError, ""):
            await asyncio.wait_for(world.start.receive(bytearray(3), before, 5), 0.01)
        receive = world.start.receive(text, before, 5)
        ends = await asyncio.gather(receive, asyncio.wait_for(receive, 60), send_later())
        assert ends == [(before, 5, 3), (before, 5, 3), None] and text == b"abc"
        assert (await receive).source == before
        await world.start.allreduce(values)
        same(values, world.size)
        with raises(groupcomm.TimeoutError, "waited"):
            await world.start.receive(text, timeout=0.01, tag=6)

    asyncio.run(main())
    descriptors = len(os.listdir("/proc/self/fd"))
    asyncio.run(main())
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def subgroups(task: Task, world: Group) -> None:
    pair = world.split(None if world.rank == 1 else 0)
    assert (pair is None) == (world.rank == 1)
    if pair:
        assert pair.members == (0, 2)
        assert (pair.local_rank, pair.local_size) == (task.id // 2, 2)
        pair.free()
        with raises(groupcomm.InvalidError, "freed"):
            pair.barrier()
    keyed = world.split(0, key=(2**31 - 1, -(2**31), 2**31 - 1)[world.rank])
    assert keyed.members == (1, 0, 2)
    keyed.free()
    backwards = task.create_group("backwards", [2, 1, 0], topology="tree")
    ids = np.zeros(3, dtype=int)
    backwards.allgather(np.array([task.id]), ids)
    same(ids, [2, 1, 0])
    assert not world.poll()
    assert world.agree() and not world.agree(world.rank != 1)


def bad_arguments(task: Task, world: Group) -> None:
    """Each is refused with its cause, and the other rank is not left waiting."""
    four, floats = np.zeros(4), np.zeros(4, np.float32)
    frozen = np.frombuffer(bytes(32))
    for cause, call in {
        "not C-contiguous": lambda: world.allreduce(np.zeros(8)[::2]),
        "send is not C-": lambda: world.allreduce(OnlyDLPack(np.zeros((2, 2)).T), four),
        "read-only": lambda: world.allreduce(frozen),
        "not list": lambda: world.allreduce([1.0]),
        "not NoneType": lambda: world.gather(four, None),
        "different element types": lambda: world.allreduce(four, np.zeros(4, np.int64)),
        "send has 4 elements for this rank, but recv has 3": lambda: world.allreduce(
            four, np.zeros(3)
        ),
        "but recv has 2": lambda: world.allgather(four, four.copy()),
        "cannot share": lambda: world.alltoall(np.zeros(3), np.zeros(3)),
        "add up to 5": lambda: world.reduce_scatter(four, four[:2].copy(), counts=[2, 3]),
        "0 or more": lambda: world.scatter(four, np.zeros(5), counts=[5, -1]),
        "one of sum": lambda: world.allreduce(four, op="mean"),
        "root is 2": lambda: world.broadcast(four, 2),
        "root is 0.5": lambda: world.broadcast(four, 0.5),
        "as an integer": lambda: world.scatter(four, np.zeros(2), counts=[2.5, 1.5]),
        "add up to 260": lambda: world.scatter(four, four.copy(), counts=np.uint8([5, 255])),
        "Python objects": lambda: world.broadcast(np.array([None])),
        "complex": lambda: world.allreduce(np.zeros(1, complex), op="max"),
        "opaque": lambda: world.allreduce(np.zeros(1, ">f4")),
        "float32 elements, not float64": lambda: world.quantised_allreduce(four),
        "residual needs 4 float32": lambda: world.quantised_allreduce(floats, residual=four),
        "residual needs 3": lambda: world.quantised_allreduce(floats[:3], residual=floats),
        "residual is read-only": lambda: world.quantised_allreduce(floats, residual=frozen),
        "residual overlaps": lambda: world.quantised_allreduce(floats, residual=floats),
        "timeout is -1": lambda: world.allreduce(four, timeout=-1),
    }.items():
        with raises((groupcomm.InvalidError, groupcomm.AbortedError, TypeError), cause):
            call() if world.rank == 0 else world.allreduce(four)
        world.update()


def statuses(task: Task, world: Group) -> None:
    with raises(groupcomm.MismatchError, "") as caught:
        world.allreduce(np.zeros(1 + world.rank))
    assert caught.exception.status == "GC_ERR_MISMATCH"
    assert world.revoked
    world.update()
    if world.rank == 0:
        with raises(groupcomm.TimeoutError, "1"):
            world.start.barrier(timeout=0.05).wait()
        world.send(b"", 1)
    else:
        world.receive(bytearray(), 0)
    epoch = world.change.epoch
    assert world.update().epoch == epoch + 1


def different_types(task: Task, world: Group) -> None:
    """Each pair has the same bytes, and would be the same to the library but for their names."""
    spread = {"names": ["a", "b"], "formats": ["i4", "i4"], "itemsize": 12}
    for *dtypes, words in (
        ("?", "u1", "type bool"),
        ("c8", "f4", "type complex64"),
        (">f4", ">i4", "type >f4"),
        ("S4", "U1", "type U1"),
        ("S8", "V8", "type S8"),
        (np.longdouble, ">c8", "type >Zf"),
        ("i4,f4", "f4,i4", "type T"),
        ("<i4,<i4", "<i4,>i4", "type T"),
        ([("x", "f4"), ("y", "f4")], [("y", "f4"), ("x", "f4")], "type T"),
        (spread | {"offsets": [0, 4]}, spread | {"offsets": [0, 8]}, "type T"),
    ):
        mine = np.zeros(48, np.uint8).view(dtypes[world.rank])
        with raises(groupcomm.MismatchError, words):
            world.allgather(mine, np.zeros(96, np.uint8).view(mine.dtype))
        world.update()
    with raises(groupcomm.MismatchError, "type bool"):
        world.start.allreduce(np.zeros(4, "?B"[world.rank]), op="or").wait()
    world.update()
    with raises(groupcomm.InvalidError, "different element types"):
        world.allgather(np.zeros(1, ">f4"), np.zeros(2, ">i4"))
    world.update()


def same_types(task: Task, world: Group) -> None:
    """One type has many formats, by who exports it and where it lies."""

    class Record(ctypes.Structure):
        _fields_ = (("a", ctypes.c_int8), ("b", ctypes.c_long), ("c", ctypes.c_float * 3))

    record = np.dtype([("a", "i1"), ("b", "l"), ("c", "f4", 3)], align=True)
    packed = np.dtype("l,f8")
    for pair in (
        (np.zeros(2, record), (Record * 2)()),
        (np.zeros(2, record), np.zeros(65, np.uint8)[1:].view(record)),
        (np.zeros(2, packed), np.zeros(33, np.uint8)[1:].view(packed)),
        (np.zeros(2, "S1"), ctypes.create_string_buffer(2)),
        (np.zeros(2, "U1"), ctypes.create_unicode_buffer(2)),
        (np.zeros(2, ">i8"), (ctypes.c_int64.__ctype_be__ * 2)()),
        (np.zeros(2, "?"), (ctypes.c_bool * 2)()),
        (np.zeros(2, "?"), OnlyDLPack(np.zeros(2, "?"))),
        (np.zeros(2, "c8"), OnlyDLPack(np.zeros(2, "c8"))),
        (np.zeros(2, "u1"), bytearray(2)),
    ):
        if world.rank == 0:
            pair[0].view(np.uint8)[0] = 1
        world.broadcast(pair[world.rank])
        mine = pair[world.rank]
        assert bytes(np.from_dlpack(mine) if isinstance(mine, OnlyDLPack) else mine)[0] == 1
        world.barrier()


def exact_integers(task: Task, world: Group) -> None:
    for wrong in (-2, 0.5, 2**64):
        for call in (
            lambda n: world.receive(bytearray(), n, timeout=0.1),
            lambda n: world.receive(bytearray(), tag=n, timeout=0.1),
            lambda n: world.probe(n),
            lambda n: world.probe(tag=n),
            lambda n: world.send(b"", n),
            lambda n: world.send(b"", 0, n),
        ):
            with raises((groupcomm.InvalidError, TypeError, OverflowError), ""):
                call(wrong)
    assert task.create_group("of bytes", bytes([1, 0])).members == (1, 0)
    # In the counts' own type, twice 100 would wrap.
    blocks = np.zeros(200, np.complex64)
    world.allgather(np.full(100, 1j, np.complex64), blocks, counts=np.int8([100, 100]))
    same(blocks, 1j)


def suspension(task: Task, world: Group) -> None:
    """The task is stopped for longer than it may wait, and only then sends itself messages."""

    def stop_and_send() -> None:
        time.sleep(0.2)
        subprocess.run("kill -STOP $PPID; sleep 3; kill -CONT $PPID", shell=True, check=True)
        time.sleep(0.2)
        for tag in range(3):
            world.send(b"", task.id, tag)

    with ThreadPoolExecutor(3) as pool:
        waited = pool.submit(world.start.receive(bytearray(), tag=0).wait, 3)
        probed = pool.submit(world.probe, tag=1, wait=3)
        pool.submit(stop_and_send)
        assert world.receive(bytearray(), tag=2, timeout=3).tag == 2
        assert waited.result().tag == 0 and probed.result().tag == 1


def threads_run_meanwhile(task: Task, world: Group) -> None:
    """Rank 1 comes only when a Python thread of rank 0, which is waiting, tells it to."""
    if world.rank == 0:
        threading.Timer(0.1, world.send, (b"", 1)).start()
    else:
        world.receive(bytearray(), 0)
    world.barrier(timeout=60)


def signal_soon() -> None:
    """Sends SIGINT after 15 naps, of which a pause of the whole process uses up only one."""
    for _ in range(15):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)


def interrupt(call: Callable[[], object], raised: type = KeyboardInterrupt) -> None:
    with raises(raised, ""):
        threading.Thread(target=signal_soon).start()
        call()


def interrupts(task: Task, world: Group) -> None:
    def refuse(number: int, frame: object) -> None:
        raise ZeroDivisionError

    array = np.ones(1000)
    waits = (
        lambda: world.allreduce(array),
        lambda: world.start.allreduce(array).wait(),
        lambda: groupcomm.wait_any([world.start.receive(array), world.start.allreduce(array)]),
        lambda: world.receive(array),
        lambda: world.probe(wait=600),
        lambda: world.split(0),
        world.poll,
        world.update,
    )
    for handler, raised in (
        (signal.default_int_handler, KeyboardInterrupt),
        (refuse, ArithmeticError),
    ):
        signal.signal(signal.SIGINT, handler)
        for wait in waits:
            if world.rank == 0:
                references = sys.getrefcount(array)
                interrupt(wait, raised)
                assert sys.getrefcount(array) == references, "the array is still borrowed"
                world.send(b"", 1)
            else:
                world.receive(bytearray(), 0)
            world.update()
            world.barrier()

    # A handler that does not raise leaves the collective alone.
    signal.signal(signal.SIGINT, lambda *_: world.send(b"", 1))
    array[:] = 1
    if world.rank == 0:
        threading.Thread(target=signal_soon).start()
    else:
        world.receive(bytearray(), 0)
    world.allreduce(array)
    same(array, 2)

    # Rank 1 stops, and so takes no more of a message.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pids = np.zeros(2, dtype=int)
    world.allgather(np.array([os.getpid()]), pids)
    if world.rank == 0:
        os.kill(pids[1], signal.SIGSTOP)
        while ") T " not in Path(f"/proc/{pids[1]}/stat").read_text():
            time.sleep(0.01)
        try:
            interrupt(lambda: world.send(np.zeros(10_000_000), 1))
        finally:
            os.kill(pids[1], signal.SIGCONT)
        world.send(b"next", 1)
    else:
        assert world.receive(np.zeros(10_000_000), 0).bytes == 4


def interrupted_receives(task: Task, world: Group) -> None:
    """Each is withdrawn: the group stays usable, and a later receive gets the message."""

    async def awaited(array: np.ndarray) -> None:
        await world.start.receive(array)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for wait in (
        world.receive,
        lambda array: world.start.receive(array).wait(),
        lambda array: groupcomm.wait_any([world.start.receive(array) for _ in range(2)]),
        lambda array: asyncio.run(awaited(array)),
    ):
        first, second = np.zeros(3), np.zeros(3)
        if world.rank == 0:
            interrupt(lambda wait=wait, first=first: wait(first))
        assert not world.revoked
        world.barrier()
        world.send(np.ones(3), 1 - task.id)
        world.receive(second, timeout=30)
        same([first, second], [[0] * 3, [1] * 3])
        world.barrier()
    interrupt(task.subscribe().get)
    world.barrier()


def overtaken(task: Task, world: Group) -> None:
    """A collective waits for its turn, with arrays that fit the group before another's update."""
    trio = world.split(0)
    if world.rank == 2:
        trio.free()
    else:
        # The conversion of the root is the last step of the checks.
        class Root(int):
            def __index__(self) -> int:
                with raises(groupcomm.MembershipError, "left"):
                    trio.barrier()
                trio.update()
                return 0

        with raises(groupcomm.InvalidError, "has 2 ranks now, but had 3"):
            trio.scatter(np.zeros(3), np.zeros(1), root=Root(0))
    world.barrier()


def loss(task: Task, world: Group) -> None:
    world.set_step(10 + task.id)
    events = task.subscribe()
    assert not select.select([events], [], [], 0)[0]
    with raises(groupcomm.TimeoutError, "no event"):
        events.get(0.01)
    world.agree()
    if task.id == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    assert select.select([events], [], [], 60)[0]
    assert events.get(0) == groupcomm.Event(1, groupcomm.TaskState.DEAD)
    with raises(groupcomm.MembershipError, "1"):
        world.barrier()
    assert world.update() == groupcomm.Change(epoch=1, left=(1,), joined=(), source=1, step=12)
    assert (world.members, world.rank) == ((0, 2), task.id // 2)
    assert (world.local_rank, world.local_size, world.revoked) == (world.rank, 2, False)
    assert task.peer_state(1) == groupcomm.TaskState.DEAD
    world.barrier()


if __name__ == "__main__":
    joined = groupcomm.join()  # It leaves at exit.
    for name in sys.argv[1:]:
        globals()[name](joined, joined.group())
        print(f"{name} passed", flush=True)

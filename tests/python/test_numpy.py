"""The package, on NumPy arrays. ranks_numpy.py holds what each rank does."""

import functools
import re
import signal
import sys
import time
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import groupcomm
from groupcomm import _abi, _core
from jobs import HERE, gcrun, run
from ranks_numpy import interrupt


class Jobs(unittest.TestCase):
    def check(self, size: int, *scenarios: str, survivors: int = 0, options=()) -> None:
        output = gcrun(size, "ranks_numpy.py", *scenarios, options=options)
        for scenario in scenarios:
            self.assertEqual(output.count(f"{scenario} passed"), survivors or size, output)

    def test_operations(self) -> None:
        scenarios = ("collectives", "element_types", "requests", "messages", "subgroups")
        self.check(3, *scenarios, "quantised", "overtaken")

    def test_scans(self) -> None:
        self.check(3, "scans")

    def test_learned_counts(self) -> None:
        self.check(3, "learned_counts")

    def test_mapped_arrays_and_prepared_collectives(self) -> None:
        self.check(3, "mapped_arrays", "prepared")

    def test_prepared_collectives_after_a_loss(self) -> None:
        self.check(3, "prepared_after_loss", survivors=2, options=["--elastic"])

    def test_errors_and_interrupts(self) -> None:
        self.check(2, "bad_arguments", "statuses", "threads_run_meanwhile", "interrupts")

    def test_ways_to_wait(self) -> None:
        self.check(2, "any_and_cancel", "awaiting", "interrupted_receives")

    def test_input_is_never_changed(self) -> None:
        self.check(2, "different_types", "same_types", "exact_integers")

    def test_suspension(self) -> None:
        self.check(1, "suspension")

    def test_survivors_regroup(self) -> None:
        self.check(3, "loss", survivors=2, options=["--elastic"])

    def test_documented_program(self) -> None:
        manual = (HERE / "../../docs/python.md").read_text()
        program = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0]
        output = run(["gcrun", "-n", 2, sys.executable, "-c", program])
        self.assertEqual(output.count("[1. 1. 1. 1.]"), 2, output)


class Alone(unittest.TestCase):
    def test_handles_end_with_their_task(self) -> None:
        with groupcomm.join() as task:
            world = task.group()
            self.assertEqual((world.rank, world.size, world.members), (0, 1, (0,)))
            self.assertIs(task.group("world"), world)
            self.assertEqual(task.peer_state(0), groupcomm.TaskState.RUNNING)
            self.assertRaises(groupcomm.NotFoundError, task.group, "absent")
            pending = world.start.receive(np.zeros(1))
        task.leave()
        self.assertRaises(groupcomm.Error, pending.wait)
        for call in (world.barrier, world.update, world.abort, lambda: task.group("other")):
            self.assertRaisesRegex(groupcomm.InvalidError, "has left", call)

    def test_interrupted_join_leaves_once_the_job_starts(self) -> None:
        driver, address, token = _core.start_driver(2, None)
        self.addCleanup(_core.stop_driver, driver, 60)
        join = functools.partial(groupcomm.join, driver=address, token=token, size=2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupt(lambda: join(rank=0))
        with join(rank=1) as task:
            self.assertRaisesRegex(groupcomm.MembershipError, "left", task.group().barrier)

    def test_failover_refuses_a_driver_without_it(self) -> None:
        driver, address, token = _core.start_driver(1, None)
        self.addCleanup(_core.stop_driver, driver, 0)
        with self.assertRaisesRegex(groupcomm.Error, "(?i)failover"):
            groupcomm.join(driver=address, token=token, failover=True)

    def test_two_roots_are_a_mismatch_by_the_end_of_the_block(self) -> None:
        driver, address, token = _core.start_driver(2, None)
        self.addCleanup(_core.stop_driver, driver, 60)

        def broadcast_own(rank: int) -> None:
            with groupcomm.join(driver=address, token=token, rank=rank, size=2) as task:
                task.group().broadcast(bytearray([rank]), rank)

        with ThreadPoolExecutor(2) as pool:
            errors = [pool.submit(broadcast_own, rank) for rank in range(2)]
        self.assertIn(groupcomm.MismatchError, [type(each.exception()) for each in errors])

    def test_a_group_that_is_being_freed_is_not_handed_out(self) -> None:
        driver, address, token = _core.start_driver(2, None)
        self.addCleanup(_core.stop_driver, driver, 60)
        join = functools.partial(groupcomm.join, driver=address, token=token, size=2, timeout=60)
        with ThreadPoolExecutor(2) as pool:
            joining = pool.submit(join, rank=1)
            with join(rank=0) as task, joining.result() as other:
                pair, others = (each.create_group("pair", [0, 1]) for each in (task, other))
                pair.start.barrier()
                freeing = pool.submit(pair.free)  # It waits for the barrier.
                while pair._handle.open:
                    time.sleep(0.001)
                asking = pool.submit(task.group, "pair")
                time.sleep(0.05)
                others.barrier()
                freeing.result()
                others.free()
                self.assertRaises(groupcomm.Error, asking.result)

    def test_local_ranks_and_events_until_leaving(self) -> None:
        driver, address, token = _core.start_driver(3, None)
        self.addCleanup(_core.stop_driver, driver, 60)
        join = functools.partial(groupcomm.join, driver=address, token=token, size=3, timeout=60)
        with ThreadPoolExecutor(3) as pool:
            tasks = list(pool.map(lambda rank: join(rank=rank, host="aba"[rank]), range(3)))
            with tasks[0], tasks[1], tasks[2]:
                places = [(task.group().local_rank, task.group().local_size) for task in tasks]
                self.assertEqual(places, [(0, 2), (0, 1), (1, 2)])
                events = tasks[0].subscribe()
                stream = iter(events)
                for peer in (2, 1):
                    coming = pool.submit(next, stream)
                    tasks[peer].leave()
                    self.assertEqual(coming.result(60), (peer, groupcomm.TaskState.LEFT))
                rest = pool.submit(list, stream)
                time.sleep(0.02)
            self.assertLessEqual(set(rest.result(60)), {(0, groupcomm.TaskState.LEFT)})
        self.assertRaisesRegex(groupcomm.InvalidError, "has left", events.fileno)

    def test_dropped_receives_keep_their_arrays_until_they_end(self) -> None:
        with groupcomm.join() as task:
            world, arrays = task.group(), [np.zeros(1) for _ in range(3)]
            alive = [weakref.ref(array) for array in arrays]
            for tag in range(3):
                world.start.receive(arrays.pop(0), tag=tag)
            world.send(b"", 0, 1)
            world.send(b"", 0, 3)
            world.receive(bytearray(), tag=3)  # So the message before it has come.
            for _ in range(3):
                world.barrier()
            self.assertEqual([each() is not None for each in alive], [True, False, True])
        self.assertEqual([each() for each in alive], [None] * 3)

    def test_mapped_memory_lasts_as_long_as_its_views(self) -> None:
        def is_mapped(address: int) -> bool:
            with open("/proc/self/maps") as maps:
                spans = [line.split()[0].split("-") for line in maps if "memfd:" in line]
            return any(int(start, 16) <= address < int(end, 16) for start, end in spans)

        with groupcomm.join() as task:
            view = task.zeros((64, 1 << 17), np.int32)[1:, 5]
            for shape, dtype in (((), "f4"), (0, "i1"), ([2, 0], "c8"), (3, "i2,S3"), (2, "3f8")):
                array, model = task.zeros(shape, dtype), np.zeros(shape, dtype)
                self.assertEqual((array.shape, array.dtype), (model.shape, model.dtype))
                self.assertEqual(array.tobytes(), model.tobytes())
            self.assertRaisesRegex(ValueError, "negative", task.zeros, (-1, -1))
            self.assertRaises(TypeError, task.zeros, 1.5)
            self.assertRaisesRegex(groupcomm.InvalidError, "objects", task.zeros, 1, object)
            self.assertRaises(groupcomm.Error, task.zeros, 1 << 58)
        self.assertRaisesRegex(groupcomm.InvalidError, "has left", task.zeros, 1)
        view += 2
        self.assertEqual(view.sum(), 2 * 63)
        address = view.ctypes.data
        self.assertTrue(is_mapped(address))
        del view
        self.assertFalse(is_mapped(address))

    def test_bad_options(self) -> None:
        for options in ({"rank": 1}, {"timeout": 0}, {"transport": "x"}, {"rank": 0, "size": 2}):
            self.assertRaises(groupcomm.InvalidError, groupcomm.join, **options)

    def test_numbers_match_the_headers(self) -> None:
        headers = "".join(path.read_text() for path in (HERE / "../../include/gc").glob("*.h"))
        names = [name for name in vars(_abi) if re.fullmatch("[A-Z0-9][A-Z0-9_]+", name)]
        self.assertEqual(len(names), 36)
        for name in set(names) - {"ANY", "BOOLEAN"}:
            found = re.search(rf"GC_{name} (?:= |\(\([\w *]+\))(\d+)", headers)
            self.assertEqual(int(found[1]), getattr(_abi, name), name)

"""groupcomm.ml's kvstore, on NumPy arrays. nodes_kvstore.py holds what the nodes of jobs do."""

import signal
import sys
import tempfile
import threading
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose as close
from numpy.testing import assert_array_equal as same

import groupcomm
from groupcomm import InvalidError, NotFoundError
from groupcomm.ml import SGD, Adam, KVStore, Rows, Update
from jobs import ENVIRONMENT, gcrun, run
from nodes_kvstore import descend, train
from ranks_numpy import OnlyDLPack


class Jobs(unittest.TestCase):
    def check(self, passes: int, workers: int, *arguments: str, options: str = "") -> None:
        output = gcrun(workers, "nodes_kvstore.py", *arguments, options=options.split())
        self.assertEqual(output.splitlines().count("passed"), passes, output)
        self.assertNotIn("Traceback", output)

    def folder(self) -> str:
        return self.enterContext(tempfile.TemporaryDirectory())

    def test_without_servers(self) -> None:
        self.check(3, 3, "without_servers")

    def test_with_servers(self) -> None:
        self.check(4, 2, "with_servers", self.folder(), options="--servers 2")

    def test_a_lost_worker_is_replaced(self) -> None:
        self.check(4, 3, "loss_and_replacement", options="--elastic --restarts 1 --servers 1")

    def test_a_server_is_lost_in_its_updater(self) -> None:
        self.check(2, 1, "lost_server", options="--elastic --servers 2")

    def test_an_interrupt_ends_a_server_and_its_worker_hears_of_it(self) -> None:
        self.check(2, 1, "interrupted_server", options="--elastic --servers 1")

    def test_interrupted_waits(self) -> None:
        self.check(2, 2, "interrupted", self.folder(), options="--elastic")


class Device(unittest.TestCase):
    def test_tensors_on_a_pretended_gpu(self) -> None:
        module = Path(groupcomm.__file__).parents[2] / "tests/mock-gpu"
        variables = ENVIRONMENT | {"LD_LIBRARY_PATH": module}
        self.assertIn("passed", gcrun(1, "nodes_kvstore.py", "on_device", env=variables))


BUSY = """
import os, sys, threading, numpy as np
from groupcomm.ml import KVStore
store, calls, begun = KVStore(), [], threading.Event()
store.set_updater(lambda update: (begun.set(), calls.append(1), len(calls) == 500 and print("all")))
store.init(0, np.zeros(9))
for _ in range(500):
    store.push(0, np.ones(9))
begun.wait()
"""


class Programs(unittest.TestCase):
    def test_collectives_need_no_blas_and_the_kvstore_no_scikit_learn(self) -> None:
        program = """
import sys, groupcomm
groupcomm.join().group().barrier()
mapped = open("/proc/self/maps").read()
assert "blas" not in mapped and "libgroupcomm-ml" not in mapped and "numpy" not in sys.modules
sys.modules["sklearn"] = sys.modules["scipy"] = None
import groupcomm.ml
groupcomm.ml.KVStore().close()
assert "libgroupcomm-ml" in open("/proc/self/maps").read()
try:
    groupcomm.ml.Ridge
except ImportError as error:
    print(error)
"""
        self.assertIn("pip install scikit-learn", run([sys.executable, "-c", program]))

    def test_exit_finishes_updates_but_a_forked_child_has_none(self) -> None:
        ending = """
if not os.fork():
    try:
        store.wait()
    except ValueError as error:
        sys.exit(print(error))
assert os.wait()[1] == 0
"""
        output = run([sys.executable, "-W", "ignore", "-u", "-c", BUSY + ending])
        self.assertEqual((output.count("all"), output.count("store is closed")), (1, 1), output)

    def test_an_uncaught_exception_ends_the_program_amid_updates(self) -> None:
        with self.assertRaisesRegex(AssertionError, "(?s)ended with 1:.*ZeroDivisionError"):
            run([sys.executable, "-c", BUSY + "1 / 0"])

    def test_an_interrupt_ends_a_program_whose_updater_never_returns(self) -> None:
        program = """
import os, signal, threading, numpy as np
from groupcomm.ml import KVStore
signal.signal(signal.SIGINT, signal.default_int_handler)
store, waiting = KVStore(), threading.Event()
def spin(update):
    waiting.wait()
    while not store._turns._unattended and not store._closed:
        pass
    os.kill(os.getpid(), signal.SIGINT)
    while True:
        pass
store.set_updater(spin)
store.init(0, np.zeros(1))
store.push(0, np.ones(1))
waiting.set()
"""
        for ending, outcome in (("with store: store.wait()", "ended with -2"), ("", "atexit")):
            with self.subTest(outcome):
                try:
                    output = run([sys.executable, "-c", program + ending])
                except AssertionError as error:
                    output = str(error)
                self.assertRegex(output.rpartition("]")[2], f"(?s){outcome}.*KeyboardInterrupt")


class Alone(unittest.TestCase):
    def setUp(self) -> None:
        self.store = self.enterContext(KVStore())

    def test_training(self) -> None:
        self.assertEqual((self.store.type, self.store.role), ("local", "worker"))
        self.store.set_updater(descend)
        train(self.store)

    def test_types_shapes_and_lists(self) -> None:
        shapes = {"i1": (), "u8": (0, 3), "f2": (2, 3), "f4": (1,) * 8, "f8": (4,), "i4": (3, 1)}
        keys = [np.int64(key) for key in range(len(shapes))]
        ones = [np.ones(shape, dtype) for dtype, shape in shapes.items()]
        self.store.init(keys, ones)
        self.store.push(keys, [[one, OnlyDLPack(one), one] for one in ones])
        outs = [[np.zeros_like(one), np.zeros_like(one)] for one in ones]
        self.store.pull(keys, [[first, OnlyDLPack(second)] for first, second in outs])
        for one, made, given in zip(ones, self.store.pull(keys), outs, strict=True):
            for array in (made, *given):
                same(array, np.asarray(3 * one), strict=True)

    def test_operands_are_not_copied_and_live_until_they_are_used(self) -> None:
        gate, sums = threading.Event(), []
        self.store.set_updater(lambda update: (gate.wait(60), sums.append(update.sum)))
        self.store.init("w", np.zeros(3))
        self.store.push("w", np.ones(3))
        queued = np.ones(3)
        self.store.push("w", queued)
        queued += 1
        alive = weakref.ref(queued)
        del queued
        self.store.pull("w", np.zeros(3))
        self.assertIsNotNone(alive())
        gate.set()
        self.store.wait()
        self.assertIsNone(alive())
        same(sums, [[1] * 3, [2] * 3])

    def test_pulled_arrays_outlive_the_store(self) -> None:
        self.store.init("t", np.arange(6.0).reshape(3, 2), row_sparse=True)
        rows, none = self.store.pull_rows(["t", "t"], [np.array([[2, 9], [2, 9]])[:, 0], []])
        whole = self.store.pull("t")
        self.store.close()
        same(rows.values, whole[2:])
        self.assertEqual(none.values.shape, (0, 2))

    def test_optimisers(self) -> None:
        gradient = np.array([1.0, -4.0])
        for key, (optimiser, expected) in enumerate(
            (
                (SGD(0.5, momentum=0.5, rescale=2, clip=3), [1 - 2.5, 1 + 3.75]),
                (SGD(0.5, weight_decay=2, rescale=0), [0, 0]),
                (SGD(0), [1, 1]),
                (Adam(0.1), [0.8, 1.2]),
                (Adam(1, beta1=0, beta2=0, epsilon=1), [0, 2.6]),
            )
        ):
            self.store.set_optimiser(optimiser)
            self.store.init(key, np.ones(2))
            self.store.push([key], [gradient])
            self.store.push(key, gradient)
            close(self.store.pull(key), expected, atol=1e-6, err_msg=str(optimiser))

    def test_a_lazy_optimiser_leaves_other_rows_alone(self) -> None:
        for key, lazy in enumerate((True, False)):
            self.store.set_optimiser(SGD(0.5, weight_decay=1, lazy=lazy))
            self.store.init(key, np.ones((2, 1)), row_sparse=True)
            self.store.push(key, Rows(np.array([1], np.uint8), np.ones((1, 1))))
            same(self.store.pull(key), [[1 if lazy else 0.5], [0]])

    def test_an_updater_may_assign_but_not_call_the_store(self) -> None:
        def updater(update: Update) -> None:
            update.stored = update.stored + 2 * update.sum
            if update.key == 1:
                self.store.wait()

        self.store.set_updater(updater)
        self.store.init([0, 1], [np.ones(1), np.ones(1)])
        self.store.push(1, np.ones(1))
        with self.assertRaisesRegex(groupcomm.CallbackError, "must not call") as caught:
            self.store.wait()
        self.assertIsInstance(caught.exception.__cause__, InvalidError)
        self.store.push(0, np.ones(1))
        same(self.store.pull(0), 3)

    def test_an_updater_cannot_exit_the_program(self) -> None:
        self.store.set_updater(lambda update: sys.exit("enough"))
        self.store.init(0, np.ones(1))
        self.store.push(0, np.ones(1))
        self.assertRaisesRegex(groupcomm.CallbackError, "SystemExit: enough", self.store.wait)

    def test_an_updater_keeps_its_thread_locals_until_the_store_closes(self) -> None:
        local, kept = threading.local(), []

        def updater(update: Update) -> None:
            update.stored = vars(local).setdefault("first", update.sum)
            kept.append(weakref.ref(local.first))

        self.store.set_updater(updater)
        self.store.init(0, np.zeros(1))
        self.store.push(0, np.ones(1))
        self.store.push(0, np.zeros(1))
        same(self.store.pull(0), 1)
        self.store.close()
        self.assertIsNone(kept[0]())

    def test_a_signal_handler_may_use_the_store_amid_a_call(self) -> None:
        def export() -> object:
            signal.raise_signal(signal.SIGUSR1)
            return np.ones(1).__dlpack__()

        pulled, signalling = [], OnlyDLPack(np.ones(1))
        signalling.__dlpack__ = export
        self.addCleanup(signal.signal, signal.SIGUSR1, signal.getsignal(signal.SIGUSR1))
        signal.signal(signal.SIGUSR1, lambda *_: pulled.append(self.store.pull(0)))
        self.store.init(0, np.zeros(1))
        self.store.push(0, signalling)
        same([*pulled, self.store.pull(0)], [[0], [1]])
        signal.signal(signal.SIGUSR1, lambda *_: self.store.close())
        self.assertRaises(InvalidError, self.store.push, 0, signalling)

    def test_a_close_that_overtakes_a_wait_ends_it(self) -> None:
        wait = self.store._turns.wait

        def overtaken(call: object) -> None:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self.store.close).result()
            wait(call)

        self.store._turns.wait = overtaken
        self.assertRaisesRegex(InvalidError, "closed", self.store.wait)

    def test_threads_take_turns(self) -> None:
        def work(key: int) -> None:
            for _ in range(100):
                self.store.push(key % 2, np.ones(4))
                self.store.wait(key % 2)

        self.store.set_updater(descend)
        self.store.init([0, 1], [np.zeros(4)] * 2)
        with ThreadPoolExecutor(3) as pool:
            others = pool.map(work, range(3))
            work(3)
            list(others)
        same(self.store.pull([0, 1]), -200)

    def test_bad_arguments_queue_nothing(self) -> None:
        store, good = self.store, np.ones((4, 2))
        frozen = np.frombuffer(bytes(64)).reshape(4, 2)
        store.init("w", good, row_sparse=True)
        missing = Path(self.enterContext(tempfile.TemporaryDirectory()), "no", "file")
        for error, text, call in (
            (NotFoundError, "v is not init", lambda: store.push(["w", "v"], [2 * good, good])),
            (NotFoundError, "v is not init", lambda: store.pull("v")),
            (InvalidError, "initialised already", lambda: store.init("w", good)),
            (InvalidError, "not both", lambda: store.init(0, good)),
            (InvalidError, "shape", lambda: store.push("w", good.reshape(2, 4))),
            (InvalidError, "float32", lambda: store.push("w", good.astype("f4"))),
            (InvalidError, "C-contiguous", lambda: store.push("w", good.T.copy().T)),
            (InvalidError, "read-only", lambda: store.pull("w", frozen)),
            (InvalidError, "not bool", lambda: store.init("v", np.ones(2, bool))),
            (InvalidError, "not 9", lambda: store.init("v", np.ones((1,) * 9))),
            (InvalidError, "scalar", lambda: store.init("v", np.ones(()), row_sparse=True)),
            (InvalidError, "2 keys", lambda: store.push(["w", "w"], [good])),
            (InvalidError, "4", lambda: store.pull_rows("w", [4])),
            (InvalidError, "-1", lambda: store.push("w", Rows([-1], good[:1]))),
            (InvalidError, "integers", lambda: store.push("w", Rows([0.5], good[:1]))),
            (InvalidError, "indices has", lambda: store.push("w", Rows([1, 0], good))),
            (InvalidError, "before the first", lambda: store.set_compression("2bit")),
            (InvalidError, "rate", lambda: store.set_optimiser(SGD(-1))),
            (InvalidError, "is a worker", store.serve),
            (InvalidError, "no kvstore type", lambda: KVStore("remote")),
            (InvalidError, "role", lambda: KVStore(role="chief")),
            (groupcomm.Error, "No such file", lambda: store.save(missing)),
            (TypeError, "must be an array", lambda: store.push("w", 1.5)),
            (TypeError, "must be an array", lambda: store.push("w", good.tolist()[0])),
            (TypeError, "must be an array", lambda: store.push("w", None)),
            (TypeError, "must be an array", lambda: store.pull("w", [])),
            (TypeError, "integer", lambda: store.push(1.0, good)),
            (TypeError, "set_updater", lambda: store.set_optimiser(descend)),
            (ValueError, "null", lambda: store.init("a\0b", good)),
        ):
            with self.subTest(text), self.assertRaisesRegex(error, text):
                call()
        same(store.pull("w"), 1)

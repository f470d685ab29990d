"""The kvstore."""

import array
import atexit
import os
from collections.abc import Callable, Sequence
from operator import index
from typing import Any, Literal, Self, TypeAlias, TypeVar

import numpy as np

from .. import _ml
from .._arrays import Array
from .._collectives import seconds
from .._errors import CallbackError, InvalidError, NotFoundError
from .._group import Group
from .._task import crashed
from .._waiting import abandonable
from ._items import DENSE, Item, Key, Keys, is_list, item, pair_up, pulled, pushed
from ._optimisers import SGD, Adam
from ._tensors import HOST, LIBRARY_TYPES, Rows, View, as_array, read_ids, view_of
from ._turns import Turns
from ._updaters import Callbacks, Controller, Updater

T = TypeVar("T")
Role: TypeAlias = Literal["worker", "server", "scheduler"]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_INIT, _PUSH, _PULL, _PULL_WITH_SPARSE, _PULL_ROWS, _PUSH_PULL, _BROADCAST, _WAIT_FOR = range(8)
_ROLES: dict[Role, int] = {"scheduler": 1, "server": 2, "worker": 4}
_PATIENCE = 1.0  # Seconds that an exception is held up by closing the store.

_open: list["KVStore"] = []


class KVStore:
    """Arrays under integer or string keys, which workers push gradients to and pull.

    A data call takes a key and an array, or a list of each. It queues its work and returns, so
    until a wait has covered the key, its inputs must not change and its outputs must not be used.
    The store keeps them alive. Threads take turns at it. It lasts until it is closed.
    """

    type: str
    role: Role
    rank: int
    """Among the nodes of its role. Ranks close up after a loss, in a call that waits."""
    size: int
    """How many workers there are."""
    joined_late: bool
    """Whether this worker joined a running job. Its inits then keep the job's values."""

    def __init__(
        self,
        type: str = "local",
        *,
        group: Group | None = None,
        device: int | None = None,
        role: Role | None = None,
        shard_bound: int | None = None,
        timeout: float | None = None,
        copies: int | None = None,
    ) -> None:
        """A distributed store joins the job itself, unless it is made by a `group`'s members.

        `device` is the GPU of a device type, and of the arrays that pulls return. The other options
        are those of `gc_kvstore_options`; one left out comes from its setting.
        """
        if role is not None and role not in _ROLES:
            raise InvalidError(f"the role is {role!r}, but must be worker, server or scheduler")
        for name, value, least in (
            ("device", device, 0),
            ("shard_bound", shard_bound, 1),
            ("copies", copies, 1),
        ):
            if value is not None and index(value) < least:
                raise InvalidError(f"{name} is {value}, but must be {least} or more")
        options = _ROLES[role] if role else 0, shard_bound or 0, seconds(timeout), copies or 0
        place = HOST if device is None else device

        def create() -> _ml.Store:
            if not group:
                return _ml.Store(type, None, place, *options)
            with group._turn:
                return _ml.Store(type, group._handle, place, *options)

        self._store = abandonable(create, discard=lambda store: store.free(False))
        self.type, number, self.joined_late = self._store.describe()
        self.role = next(name for name, each in _ROLES.items() if each == number)
        self.rank, self.size, self._step = self._store.position()
        self._closed = self._freed = False
        self._layouts: dict[Key, tuple[tuple[int, int], tuple[int, ...]]] = {}
        self._slots: set[_ml.Slot] = set()  # The store's thread may be about to fill these.
        self._callbacks = Callbacks()
        self._turns = Turns()
        self._closers = group._task._before_leaving if group else []
        self._closers.append(self._end)
        _open.append(self)

    def __repr__(self) -> str:
        return f"<groupcomm.ml.KVStore {self.type}: {self.role} {self.rank}, {self.size} workers>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._end(failed=error is not None and not isinstance(error, SystemExit))

    def _check_caller(self) -> None:
        if self._callbacks.is_calling():
            raise InvalidError("an updater or controller must not call its store")

    def _in_turn(self, call: Callable[[], T], waits: bool) -> T:
        self._check_caller()
        if self._closed:
            raise InvalidError("the store is closed")

        def checked() -> T:
            if self._freed:
                raise InvalidError("the store is closed")
            try:
                return self._explained(call)
            finally:
                if waits:
                    self.rank, self.size, self._step = self._store.position()

        return self._turns.wait(checked) if waits else self._turns.take(checked)

    def _explained(self, call: Callable[[], T]) -> T:
        try:
            return call()
        except CallbackError as error:
            raise error from self._callbacks.take_exception()

    def _wait(self, call: Callable[..., T], *arguments: object) -> T:
        return self._in_turn(lambda: call(*arguments), waits=True)

    def _view(self, operand: Array, what: str, key: Key, written: bool = False) -> View:
        return view_of(operand, f"the {what} of key {key}", written, self._store.stream)

    def _layout(self, key: Key) -> tuple[tuple[int, int], tuple[int, ...]]:
        if key not in self._layouts:
            raise NotFoundError(f"key {key} is not initialised")
        return self._layouts[key]

    def _issue(self, call: int, items: Sequence[Item]) -> None:
        self._store.submit(call, tuple(items), self._view)

    def _submit(self, call: int, items: Sequence[Item]) -> None:
        self._in_turn(lambda: self._issue(call, items), waits=False)

    def _declare(self, call: int, keys: Keys, values: Any, outs: Any, row_sparse: bool) -> None:
        def declare() -> None:
            items, layouts = [], {}
            for key, value in pair_up(keys, values, "value"):
                view, ids, total_rows = self._view(value, "value", key), None, DENSE
                if row_sparse:
                    if not view.shape:
                        raise InvalidError(f"key {key} is a scalar, which has no rows")
                    total_rows = view.shape[0]
                    ids = np.arange(total_rows, dtype=np.int64) if view.device == HOST else None
                items.append(item(key, 0, value, ids, total_rows))
                layouts[key] = view.type, view.shape
            self._issue(call, items if outs is None else items + pulled(keys, outs, 0))
            self._layouts |= layouts

        self._in_turn(declare, waits=False)

    def _count_rows(self, key: Key) -> int:
        return (*self._layout(key)[1], 0)[0]

    def init(self, keys: Keys, values: Any, *, row_sparse: bool = False) -> None:
        """Declares keys, and copies their values. Every worker does, and the lowest rank's win.

        The rows of a `row_sparse` key can be pushed and pulled on their own.
        """
        self._declare(_INIT, keys, values, None, row_sparse)

    def broadcast(self, keys: Keys, values: Any, out: Any = None) -> None:
        """`init`, then `pull`. In place without `out`."""
        self._declare(_BROADCAST, keys, values, values if out is None else out, False)

    def push(self, keys: Keys, values: Any, *, priority: int = 0) -> None:
        """Sums each key's values, and under dist_sync those of all workers, for the updater.

        Without one, the sum replaces the stored value. A value is an array, `Rows`, one of
        PyTorch's sparse tensors, or a list of those. A higher `priority` goes first.
        """
        self._submit(_PUSH, pushed(keys, values, priority, self._count_rows))

    def push_pull(self, keys: Keys, values: Any, out: Any = None, *, priority: int = 0) -> None:
        """`push`, then `pull`. In place without `out`."""
        items = pushed(keys, values, priority, self._count_rows)
        self._submit(_PUSH_PULL, items + pulled(keys, values if out is None else out, priority))

    def pull(self, keys: Keys, out: Any = None, *, priority: int = 0) -> Any:
        """Copies the stored values to `out`. Without that, it waits and returns new arrays."""
        if out is not None:
            return self._submit(_PULL, pulled(keys, out, priority))

        def allocate(key: Key) -> Array:
            kind, shape = self._layout(key)
            packed = array.array("L", shape).tobytes()
            return as_array(self._store.zeros(LIBRARY_TYPES[kind], packed))

        named = [key for key, _ in pair_up(keys, None, "output")]
        made = self._in_turn(lambda: [allocate(key) for key in named], waits=False)
        self._submit(_PULL, pulled(named, made, priority))
        self.wait(named)
        return made if is_list(keys) else made[0]

    def pull_rows(self, keys: Keys, ids: Any = None, *, priority: int = 0) -> Any:
        """Waits for those rows of row-sparse keys. Each key gives `Rows`, with ascending ids.

        Ids come in any shape and order, and may repeat. Without any, it gives the rows that are not
        zero, of any key.
        """
        wanted = [(key, each, _ml.Slot()) for key, each in pair_up(keys, ids, "id array")]
        slots = {slot for _, _, slot in wanted}

        def pull() -> None:
            items = [
                item(key, priority, ids=None if each is None else read_ids(each), out=slot)
                for key, each, slot in wanted
            ]
            self._slots |= slots
            try:
                self._issue(_PULL_WITH_SPARSE if ids is None else _PULL_ROWS, items)
            except (InvalidError, NotFoundError, TypeError):  # Nothing was queued.
                self._slots -= slots
                raise

        def collect() -> None:
            try:
                self._issue(_WAIT_FOR, [item(key) for key, _, _ in wanted])
            finally:
                self._slots -= slots

        self._in_turn(pull, waits=False)
        self._wait(collect)
        rows = [Rows(*map(as_array, slot.rows())) for _, _, slot in wanted]
        return rows if is_list(keys) else rows[0]

    def wait(self, keys: Keys | None = None) -> None:
        """Waits for the calls on `keys`, or all. It raises the first failure not yet raised."""
        if keys is None:
            self._wait(self._store.wait)
        else:
            self._wait(self._issue, _WAIT_FOR, [item(key) for key, _ in pair_up(keys, None, "key")])

    def barrier(self) -> None:
        """Waits for the other workers. If none has calls pending, late workers are admitted."""
        self._wait(self._store.barrier)

    @property
    def step(self) -> int:
        """The program's count of progress. Files keep it, and barriers pass it to late workers."""
        return self._step

    @step.setter
    def step(self, step: int) -> None:
        def assign() -> None:
            self._store.set_step(index(step))
            self._step = index(step)

        self._in_turn(assign, waits=False)

    def set_optimiser(self, optimiser: SGD | Adam | None) -> None:
        """Waits for queued calls, then replaces the optimiser or updater, on the servers too.

        Its state is kept if it differs from the last in no more than the learning rate.
        """
        if not isinstance(optimiser, SGD | Adam | None):
            raise TypeError(f"{optimiser!r} is neither SGD nor Adam: give set_updater a function")
        self._wait(self._store.set_optimiser, optimiser._spec() if optimiser else None)

    def set_updater(self, updater: Updater | None) -> None:
        """Waits for queued calls, then has `updater(update)` apply each sum, on another thread.

        Where there are servers only theirs runs, and otherwise every worker sets the same one. If
        it raises, the wait for that push raises `CallbackError`.
        """
        if updater is not None and not callable(updater):
            raise TypeError(f"the updater must be a function, not {updater!r}")

        def replace() -> None:
            self._store.set_updater(None if updater is None else self._callbacks.update)
            self._callbacks.updater = updater

        self._wait(replace)

    def set_compression(
        self, type: Literal["1bit", "2bit", "none"], threshold: float = 0.5
    ) -> None:
        """Compresses dense float32 pushes. Every worker calls it alike, before its first init."""
        self._in_turn(lambda: self._store.set_compression(type, threshold), waits=False)

    def save(self, path: Path) -> None:
        """Writes the values, the optimiser's state and the step as safetensors. One worker does."""
        self._wait(self._store.transfer_file, os.fsencode(path), True)

    def load(self, path: Path) -> None:
        """Restores those. Every worker does, after its inits and after setting the optimiser."""
        self._wait(self._store.transfer_file, os.fsencode(path), False)

    def dead_nodes(self, role: Role = "worker") -> int:
        """How many nodes of that role have died or were evicted."""
        if role not in _ROLES:
            raise InvalidError(f"the role is {role!r}, but must be worker, server or scheduler")
        return self._wait(self._store.count_lost, _ROLES[role])

    def missing_servers(self) -> int:
        """How many servers are lost and not yet replaced. With two copies, 0 means whole again."""
        return self._wait(self._store.count_lost, 0)

    def serve(self, controller: Controller | None = None) -> None:
        """Serves, as a server or the scheduler, until no worker is left.

        `controller(head, body)` gets each `send_command`.
        """

        def serve() -> None:
            self._callbacks.controller = controller
            self._store.serve(None if controller is None else self._callbacks.control)

        self._wait(serve)

    def send_command(self, head: int, body: bytes = b"") -> None:
        """Runs every server's controller, and waits for them."""
        self._wait(self._store.send_command, head, bytes(memoryview(body)))

    def close(self, *, barrier: bool = True) -> None:
        """Waits for queued calls, and with `barrier` for the other workers to close too.

        A second call does nothing. A program that ends without an uncaught exception closes its
        stores by itself.
        """
        self._close(barrier, None)

    def _end(self, failed: bool) -> None:
        # What is pending might wait long for the others, and no failure may hide the first.
        if failed or self._turns.busy:
            self._close(False, _PATIENCE)
        else:
            self.close()

    def _close(self, barrier: bool, patience: float | None) -> None:
        self._check_caller()
        if self._closed:
            return
        self._closed = True
        if self._end in self._closers:
            self._closers.remove(self._end)

        def free() -> None:
            if self._freed:
                return
            self._freed = True
            try:
                self._explained(lambda: self._store.free(bool(barrier)))
            finally:
                self._slots.clear()
                _open.remove(self)

        self._turns.finish(free, patience)


@atexit.register
def _close_all() -> None:
    """After an uncaught exception the node just ends, and the others learn that it died."""
    failure = None
    try:
        for store in _open[::-1]:
            try:
                if not crashed():
                    store._end(failed=False)
            except Exception as error:  # noqa: BLE001  # It is raised below.
                failure = failure or error
    finally:
        _disown()
        _ml.stop_callbacks()
    if failure:
        raise failure


def _disown() -> None:
    """Their threads may run on, or in a forked child are gone, so nothing of theirs is freed."""
    for store in _open:
        store._closed = True


os.register_at_fork(after_in_child=_disown)

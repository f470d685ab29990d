"""Joining and leaving a job."""

import atexit
import contextlib
import math
import os
import sys
import threading
from array import array
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self

from . import _core
from ._arrays import Array
from ._collectives import seconds
from ._errors import Error, InvalidError, MismatchError
from ._events import Events, TaskState
from ._group import Group
from ._waiting import abandonable

_TOPOLOGIES = ("auto", "flat", "tree")
_DEFAULT_TIMEOUT = 600  # As GC_TIMEOUT's.

joined: list["Task"] = []
"""This process's tasks that have not left."""
after_leaving: list[Callable[[], None]] = []
"""Called at exit, once every task has left and so every operation has ended."""


class Task:
    """One participant in a job, from `join`. As a context manager, it leaves at the end."""

    id: int
    """The task's number, for life."""

    def __init__(self, handle: _core.Handle, id: int, timeout: float, launched: bool) -> None:
        self.id = id
        self._handle = handle
        self._timeout = timeout
        self._launched = launched
        self._driver: _core.Handle | None = None
        self._groups: dict[str, Group] = {}
        self._doors: dict[str, threading.Lock] = {}
        # Each closes something that uses the task. It is told whether an exception is the cause.
        self._before_leaving: list[Callable[[bool], None]] = []
        joined.append(self)

    def __repr__(self) -> str:
        return f"<groupcomm.Task {self.id}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: object) -> None:
        if kind is None or issubclass(kind, SystemExit):
            self.leave()
            return
        # What was started might wait long for the others, and no failure may hide the first.
        with contextlib.suppress(Error):
            for group in list(self._groups.values()):
                group._abort_started(f"task {self.id} raised {kind.__name__}")
            self._close_users(True)
            self.leave()

    def _enter(self, name: str, members: bytes | None, topology: int, fanout: int) -> Group:
        # Threads that ask at once must share one Group, and none may get one that is being freed.
        def enter() -> Group:
            with self._doors.setdefault(name, threading.Lock()):
                handle = _core.enter_group(self._handle, name, members, topology, fanout)
                group = self._groups.get(name)
                if not (group and group._handle.open):
                    group = Group(handle, self)
                    group._door = self._doors[name]
                    self._groups[name] = group
                return group

        return abandonable(enter)

    def group(self, name: str = "world") -> Group:
        """A group that the driver declared. A latecomer waits here for the members' `update`."""
        group = self._groups.get(name)
        return group if group and group._handle.open else self._enter(name, None, 0, 0)

    def create_group(
        self,
        name: str,
        members: Iterable[int],
        *,
        topology: Literal["auto", "flat", "tree"] = "auto",
        fanout: int = 0,
    ) -> Group:
        """Makes a group of the tasks `members`, in rank order. Each of them calls this alike."""
        if topology not in _TOPOLOGIES:
            raise InvalidError(f"the topology is {topology!r}, but must be auto, flat or tree")
        packed = array("i", list(members)).tobytes()  # array() would read bytes as raw memory.
        return self._enter(name, packed, _TOPOLOGIES.index(topology), fanout)

    def zeros(self, shape: int | Sequence[int], dtype: Any = float) -> Array:
        """As `numpy.zeros`, in memory that the other tasks of this host can read in place.

        That saves large collectives a copy. The memory lasts as long as any view, even past
        `leave`. A forked child shares it, and does not get a copy.
        """
        import numpy  # Nothing else needs it.

        element = numpy.dtype(dtype)
        if element.hasobject:
            raise InvalidError("an array of Python objects cannot be sent")
        lengths = numpy.broadcast_shapes(shape)
        # Not through a memoryview, whose release() would free the memory under the array.
        memory: Any = _core.Memory(self._handle, math.prod(lengths) * element.itemsize)
        return numpy.ndarray(lengths, element, memory)

    def peer_state(self, peer: int) -> TaskState:
        """Asks the driver what has become of the task `peer`."""
        return TaskState(abandonable(lambda: _core.peer_state(self._handle, peer)))

    def subscribe(self) -> Events:
        """The job's membership events, from the first call on. All calls share one queue."""
        return Events(self._handle, abandonable(lambda: _core.subscribe(self._handle)))

    def leave(self) -> None:
        """Finishes started collectives, delivers messages and leaves. A second call does nothing.

        A program that ends without an uncaught exception leaves by itself.
        """
        if self._handle.open:
            try:
                self._close_users(False)
            finally:
                abandonable(self._leave)

    def _close_users(self, failed: bool) -> None:
        while self._before_leaving:
            self._before_leaving.pop()(failed)

    def _leave(self) -> None:
        try:
            _core.leave(self._handle)
        finally:
            if not self._handle.open and self in joined:
                joined.remove(self)
                if self._driver:
                    _core.stop_driver(self._driver, self._timeout)


def join(
    *,
    driver: str | None = None,
    token: str | None = None,
    rank: int | None = None,
    size: int | None = None,
    timeout: float | None = None,
    transport: Literal["auto", "fabric"] | None = None,
    host: str | None = None,
    host_driver: bool = False,
    failover: bool = False,
) -> Task:
    """Joins the job and waits for it to start. With no launcher, the job is this task alone.

    The options are those of `gc_task_options`; one left out comes from its `GC_` setting.
    """
    if (rank is None) != (size is None) or size == 0:
        raise InvalidError("give both a rank and a size of 1 or more, or neither")
    limit = seconds(timeout)
    handle, number = abandonable(
        lambda: _core.join(
            driver, token, rank or 0, size or 0, limit, transport, host, host_driver, failover
        ),
        discard=lambda task: _core.leave(task[0]),
    )
    limit = limit or float(os.environ.get("GC_TIMEOUT") or _DEFAULT_TIMEOUT)
    return Task(handle, number, limit, launched=driver is None and size is None)


def crashed() -> bool:
    """At exit: whether an exception went uncaught."""
    return hasattr(sys, "last_value") and not hasattr(sys, "ps1")


@atexit.register
def _leave_all() -> None:
    # After an uncaught exception the task just ends, and the others learn that it died.
    if crashed():
        return
    mismatch = None
    for task in joined[::-1]:
        try:
            task.leave()
        except MismatchError as error:
            mismatch = error
        except Error:
            pass
    if not joined:
        for call in after_leaving:
            call()
    if mismatch:
        raise mismatch  # Results were wrong, and no call has said so.


os.register_at_fork(after_in_child=joined.clear)

"""Changes in a job's membership."""

import enum
import math
import select
from collections.abc import Iterator
from typing import NamedTuple

from . import _core
from ._errors import InvalidError, TimeoutError
from ._waiting import SLICE


class TaskState(enum.Enum):
    """What has become of a task."""

    UNKNOWN = 0
    EXPECTED = 1
    RUNNING = 2
    LEFT = 3
    DEAD = 4
    EVICTED = 5


class Event(NamedTuple):
    """The task with the id `task` began to run, or stopped."""

    task: int
    state: TaskState


class Events:
    """A task's queue of events, from `Task.subscribe`. Thread-safe; each event is taken once.

    Iteration waits for each event, and ends when the task leaves.
    """

    def __init__(self, task: _core.Handle, descriptor: int) -> None:
        self._task = task
        self._descriptor = descriptor

    def fileno(self) -> int:
        """A descriptor that is readable while `get` would not wait. Leaving closes it."""
        if not self._task.open:
            raise InvalidError("the task has left")
        return self._descriptor

    def get(self, timeout: float | None = None) -> Event:
        """Takes the oldest event. It raises `TimeoutError` if none comes in `timeout` seconds."""
        deadline = _core.running_time() + (math.inf if timeout is None else timeout)
        # A wait inside the library would keep other threads from leaving.
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        while not (event := _core.take_event(self._task)):
            left = deadline - _core.running_time()
            if not left > 0:
                raise TimeoutError(f"no event came within {timeout:g} s")
            poller.poll(1000 * min(left, SLICE))
        return Event(event[0], TaskState(event[1]))

    def __iter__(self) -> Iterator[Event]:
        try:
            while True:
                yield self.get()
        except InvalidError:
            if self._task.open:
                raise

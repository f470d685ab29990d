"""Operations in progress."""

import math
import os
from typing import Generic, NamedTuple, TypeVar, cast

from . import _abi, _core
from ._errors import TimeoutError
from ._waiting import SLICE

T_co = TypeVar("T_co", covariant=True)


class Envelope(NamedTuple):
    """A message's sender (a task id), tag and length."""

    source: int
    tag: int
    bytes: int


class Request(Generic[T_co]):
    """An operation that progresses in the background. Thread-safe.

    Its arrays stay alive until it ends, even if the request is dropped.
    """

    __slots__ = ("_group", "_kind", "_request")

    def __init__(
        self, group: _core.Handle, operation: _abi.Operation, buffers: object, size: int = 0
    ) -> None:
        self._group = group
        self._kind = operation[0]
        self._request = _core.start(group, operation, buffers, size)

    def test(self) -> bool:
        """Whether it has ended, so that `wait` would return at once."""
        if self._request.wait(0):
            return True
        os.sched_yield()  # A task bound to one core shares it with the thread that does the work.
        return self._request.wait(0)

    def wait(self, timeout: float | None = None) -> T_co:
        """Waits for the end, and raises if it failed. A receive returns its `Envelope`.

        After `timeout` seconds it raises `TimeoutError`, and the operation goes on. If a signal's
        handler raises, as for Ctrl-C, a collective's group is aborted first; a message goes on.
        """
        if not self._ends_within(math.inf if timeout is None else timeout):
            raise TimeoutError(f"the request is still in progress after {timeout:g} s")
        envelope = self._request.result()
        return cast(T_co, Envelope(*envelope) if self._kind == _abi.RECEIVE else None)

    def _ends_within(self, seconds: float) -> bool:
        deadline = _core.running_time() + seconds
        try:
            while not self._request.wait(min(seconds, SLICE)):
                seconds = deadline - _core.running_time()
                if not seconds > 0:
                    return False
        except BaseException as error:
            if self._kind < _abi.SEND and self._group.open and not self._request.wait(0):
                _core.abort(self._group, type(error).__name__)
                while not self._request.wait(SLICE):
                    pass
            raise
        return True

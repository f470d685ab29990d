"""Operations in progress."""

import math
import os
from collections.abc import Generator, Iterable
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

from . import _abi, _core
from ._errors import InvalidError, TimeoutError, UnsupportedError

T_co = TypeVar("T_co", covariant=True)
Issuable: TypeAlias = "_abi.Operation | _core.Prepared"


class Envelope(NamedTuple):
    """A message's sender (a task id), tag and length."""

    source: int
    tag: int
    bytes: int


class Request(Generic[T_co]):
    """An operation that progresses in the background. Thread-safe, and awaitable in asyncio.

    Its arrays stay alive until it ends, even if the request is dropped.
    """

    __slots__ = ("_cancellable", "_group", "_message", "_request")

    def __init__(
        self, group: _core.Handle, operation: Issuable, buffers: object, size: int = 0
    ) -> None:
        self._group = group
        self._message: int | None = None  # Its kind, unless it is a collective.
        self._cancellable = False
        if isinstance(operation, tuple) and operation[0] in (_abi.SEND, _abi.RECEIVE):
            self._message = operation[0]
            self._cancellable = self._message == _abi.RECEIVE and operation[9] is None  # No stream.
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
        handler raises, as for Ctrl-C, a receive is cancelled first, and a collective's group is
        aborted; a send goes on.
        """
        seconds = math.inf if timeout is None else float(timeout)  # A bad type must end nothing.
        try:
            ended = self._request.wait(seconds)
        except BaseException as error:
            self._interrupt(error)
            raise
        if not ended:
            raise TimeoutError(f"the request is still in progress after {timeout:g} s")
        envelope = self._request.result()
        return cast(T_co, Envelope(*envelope) if self._message == _abi.RECEIVE else None)

    def cancel(self) -> bool:
        """Ends a receive into host memory, whose `wait` then raises `AbortedError`.

        No message is lost. It returns False if the receive has its message already.
        """
        if not self._cancellable:
            raise UnsupportedError("only a receive into host memory can be cancelled")
        return self._request.cancel()

    def __await__(self) -> Generator[Any, None, T_co]:
        """As `wait`. To cancel the awaiting task has the effect that Ctrl-C has there."""
        import asyncio  # It is slow to import, and whoever awaits has done so.

        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        if not self._request.wait(0) and (fd := self._request.open_descriptor()) is not None:
            try:
                loop.add_reader(fd, ended.set)
                yield from ended.wait().__await__()
            except asyncio.CancelledError as error:
                self._interrupt(error)
                raise
            finally:
                loop.remove_reader(fd)
                os.close(fd)
        return self.wait()

    def _interrupt(self, cause: BaseException) -> None:
        """Ends the operation, if anything can, so that its arrays are no longer in use."""
        if self._cancellable:
            self._request.cancel()
        elif not self._message and self._group.open and not self._request.wait(0):
            _core.abort(self._group, type(cause).__name__)
            self._request.wait(math.inf)


R = TypeVar("R", bound=Request[Any])


def wait_any(requests: Iterable[R], timeout: float | None = None) -> R:
    """Returns one of `requests` that has ended, well or not: its `wait` tells which at once.

    A timeout or Ctrl-C has the effect on each of them that it has in `Request.wait`.
    """
    given = list(requests)
    if not given:
        raise InvalidError("wait_any needs at least one request")
    if not all(isinstance(each, Request) for each in given):
        raise TypeError("wait_any takes requests, as Group.start returns them")
    seconds = math.inf if timeout is None else float(timeout)
    try:
        index = _core.wait_any(tuple(each._request for each in given), seconds)
    except BaseException as error:
        for each in given:
            each._interrupt(error)
        raise
    if index < 0:
        raise TimeoutError(f"every request is still in progress after {timeout:g} s")
    return given[index]

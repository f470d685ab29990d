"""Groups: membership, and how their operations are issued."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from . import _abi, _core
from ._arrays import CUDA_DEVICES, Array
from ._collectives import Collectives, message
from ._errors import InvalidError, TimeoutError
from ._prepared import Preparer
from ._request import Envelope, Issuable, Request
from ._waiting import SLICE, abandonable, cancellable, on_main_thread, watchable

if TYPE_CHECKING:
    from ._task import Task

T = TypeVar("T")

_LONGEST_STALLED_SEND = 1.0


class Change(NamedTuple):
    """How an epoch differs from the one before. `left` and `joined` are task ids.

    `source` is the new rank of a most advanced survivor, and `step` what it gave `set_step`.
    """

    epoch: int
    left: tuple[int, ...]
    joined: tuple[int, ...]
    source: int
    step: int


class Starter(Collectives[Request[None]]):
    """A group's operations, each returning a `Request` instead of waiting."""

    def __init__(self, group: "Group") -> None:
        self._group = group

    def _issue(self, operation: Issuable, buffers: object, size: int = 0) -> Request[None]:
        group = self._group
        with group._turn:
            request = group._last_started = Request(group._handle, operation, buffers, size)
        return request

    def send(
        self,
        array: Array,
        peer: int,
        tag: int = 0,
        *,
        stream: int = 0,
        timeout: float | None = None,
    ) -> Request[None]:
        """Starts `Group.send`."""
        return Request(self._group._handle, *message(_abi.SEND, array, peer, tag, stream, timeout))

    def receive(
        self,
        array: Array,
        peer: int | None = None,
        tag: int | None = None,
        *,
        stream: int = 0,
        timeout: float | None = None,
    ) -> Request[Envelope]:
        """Starts `Group.receive`."""
        operation, buffer = message(_abi.RECEIVE, array, peer, tag, stream, timeout)
        return Request(self._group._handle, operation, buffer)


class Group(Collectives[None]):
    """Tasks that run collectives together, each in the same order. It comes from a `Task`.

    After any failure of a collective, every member's collectives raise until `update`. Threads
    take turns at collectives; messages and `abort` need no turn.
    """

    rank: int
    size: int
    local_rank: int
    """This task's place among the `local_size` members on its host."""
    local_size: int
    members: tuple[int, ...]
    """The task id of each rank."""
    change: Change
    """How the current epoch began."""
    start: Starter
    prepare: Preparer

    def __init__(self, handle: _core.Handle, task: "Task") -> None:
        self._group = self
        self._handle = handle
        self._task = task
        self._timeout = task._timeout
        self._turn = threading.Lock()
        self._door = threading.Lock()  # Held while it is freed, and by whoever asks for its name.
        self._last_started: Request[None] | None = None
        self._subgroups: list[Group] = []
        self.start = Starter(self)
        self.prepare = Preparer(self)
        self._read_epoch()

    def __repr__(self) -> str:
        return f"<groupcomm.Group: rank {self.rank} of {self.size}, epoch {self.change.epoch}>"

    @property
    def revoked(self) -> bool:
        """Whether this task knows that collectives will raise until `update`. It does not wait."""
        return _core.is_revoked(self._handle)

    def _read_epoch(self) -> None:
        epoch = _core.describe(self._handle)
        self.rank, self.local_rank, self.local_size, self.members, change = epoch
        self.size = len(self.members)
        self.change = Change(*change)

    def _abort_started(self, reason: str) -> None:
        """Ends the started collectives, if any, of this group and those split from it."""
        if self._handle.open and self._last_started and not self._last_started.test():
            self.abort(reason)
        for subgroup in self._subgroups:
            subgroup._abort_started(reason)

    def _issue(self, operation: Issuable, buffers: object, size: int = 0) -> None:
        watched = watchable()
        if watched is None:
            self.start._issue(operation, buffers, size).wait()
        else:
            with self._turn:
                _core.run(self._handle, watched, operation, size)

    def _meet(self, call: Callable[..., T], *arguments: object) -> T:
        watched = watchable()

        # The thread that calls holds the turn, since a second interrupt ends the other's wait.
        def in_turn() -> T:
            with self._turn:
                return call(self._handle, bool(watched), *arguments)

        if watched is None:
            return cancellable(in_turn, lambda: self.abort("interrupted"))
        return in_turn()

    def _update(self, handle: _core.Handle, watched: bool) -> Change:
        try:
            _core.update(handle, watched)
        finally:  # An interrupted update may have succeeded all the same.
            if handle.open:
                self._read_epoch()
        return self.change

    def update(self) -> Change:
        """Waits for every survivor, then starts the next epoch: without the lost, with joiners."""
        return self._meet(self._update)

    def agree(self, vote: bool = True) -> bool:
        """Tells every survivor whether all voted true. It works on a revoked group."""
        return self._meet(_core.agree, vote)

    def poll(self) -> bool:
        """A collective that tells all members alike whether a task waits to join."""
        return self._meet(_core.poll)

    def set_step(self, step: int) -> None:
        """Declares that this member holds the whole state of `step`, for `Change.source`."""
        _core.set_step(self._handle, step.__index__())

    def split(self, colour: int | None, *, key: int = 0) -> "Group | None":
        """A collective that makes a subgroup for each colour. None, or one below 0, gets none.

        A subgroup's ranks ascend by `key`, and equal keys keep their order.
        """
        handle = self._meet(_core.split, -1 if colour is None else colour, key)
        if not handle:
            return None
        subgroup = Group(handle, self._task)
        self._subgroups = [
            *(g for g in self._subgroups if g._handle.open or g._subgroups),
            subgroup,
        ]
        return subgroup

    def abort(self, reason: str | None = None) -> None:
        """Makes every member's collectives raise `AbortedError` until `update`."""
        _core.abort(self._handle, reason)

    def free(self) -> None:
        """Finishes started collectives and leaves the group. A second call does nothing."""
        if self._handle.open:
            abandonable(self._free)

    def _free(self) -> None:
        with self._door:
            if self._handle.open:
                _core.free_group(self._handle)

    def send(
        self,
        array: Array,
        peer: int,
        tag: int = 0,
        *,
        stream: int = 0,
        timeout: float | None = None,
    ) -> None:
        """Sends `array` to the task with the id `peer`. It rarely needs to wait for the receive."""
        operation, buffer = message(_abi.SEND, array, peer, tag, stream, timeout)
        if buffer.device in CUDA_DEVICES:
            Request[None](self._handle, operation, buffer).wait()
        elif on_main_thread():
            self._send_in_slices(operation, operation[-1] or self._timeout)
        else:
            _core.run(self._handle, False, operation)

    def _send_in_slices(self, operation: _abi.Operation, timeout: float) -> None:
        """Lets Ctrl-C end a send, which cannot be cancelled, but is withdrawn by its timeout."""
        left, patience = timeout, SLICE
        deadline = _core.running_time() + timeout
        while left > 0:
            try:
                _core.run(self._handle, False, (*operation[:-1], min(patience, left)))
                return
            except TimeoutError:
                # A long message that has begun to move loses its progress at each slice.
                patience = min(2 * patience, _LONGEST_STALLED_SEND)
                left = deadline - _core.running_time()
        _, _, _, _, _, _, peer, _, _, _, tag, _, _ = operation
        raise TimeoutError(f"a send to task {peer} with tag {tag} waited {timeout:g} s")

    def receive(
        self,
        array: Array,
        peer: int | None = None,
        tag: int | None = None,
        *,
        stream: int = 0,
        timeout: float | None = None,
    ) -> Envelope:
        """Receives the oldest message from task `peer` with `tag`. None matches any."""
        operation, buffer = message(_abi.RECEIVE, array, peer, tag, stream, timeout)
        if buffer.device in CUDA_DEVICES:
            return Request[Envelope](self._handle, operation, buffer).wait()
        if on_main_thread():
            return Envelope(*_core.receive(self._handle, operation, buffer))
        envelope = _core.run(self._handle, False, operation)
        assert envelope
        return Envelope(*envelope)

    def probe(
        self, peer: int | None = None, tag: int | None = None, *, wait: float = 0
    ) -> Envelope | None:
        """Describes the message that `receive` would take, waiting up to `wait` seconds for one."""
        if not wait >= 0:
            raise InvalidError(f"wait is {wait}, but must be 0 or more seconds")
        deadline = _core.running_time() + wait
        peer, tag = _abi.ANY if peer is None else peer, _abi.ANY if tag is None else tag
        while not (envelope := _core.probe(self._handle, peer, tag, min(wait, SLICE))):
            wait = deadline - _core.running_time()
            if wait <= 0:
                return None
        return Envelope(*envelope)

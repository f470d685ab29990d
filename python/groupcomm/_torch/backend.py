"""A backend's life: its group, subgroups, timeout and end."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .._errors import AbortedError, Error, MismatchError, TimeoutError
from .._group import Group
from .._request import wait_any
from .._waiting import SLICE
from . import DEVICES, NAME, VERSION
from .dynamo import untraced
from .job import Job, start_job
from .operations import Operations

_c10d: Any = torch._C._distributed_c10d


@dataclass
class _Options:
    backend: str
    _timeout: timedelta


class _Base:
    """In place of PyTorch's, which Python cannot subclass before 2.14."""

    Options = _Options

    def __init__(self, rank: int, size: int) -> None:
        pass


Base: Any = _c10d.Backend if VERSION >= (2, 14) else _Base


def _free(job: Job, group: Group) -> None:
    # A loss has been reported, or no longer matters. A mismatch means that results were wrong.
    try:
        job.free(group)
    except MismatchError:
        raise
    except Error:
        pass


def _free_when_idle(job: Job, group: Group) -> None:
    while group._handle.busy:
        time.sleep(0.01)
    with contextlib.suppress(MismatchError):
        _free(job, group)


@untraced
class Backend(Operations, Base):
    """It has no group until `enter`."""

    supports_splitting = True
    # PyTorch 2.14 recurses without end on any of these that a subclass leaves out.
    supports_abort_hooks = supports_coalescing = supports_reconfigure = False
    supports_shrinking = supports_time_estimate = supports_window = False

    job: Job

    def __init__(self, rank: int, size: int, timeout: timedelta) -> None:
        Base.__init__(self, rank, size)
        Operations.__init__(self, timeout.total_seconds())
        self._place = rank, size
        self._ending = threading.Lock()

    def enter(self, job: Job, name: str, members: Sequence[int]) -> None:
        group = job.create_group(name, members)
        self.job, self.members, self._place = job, group.members, (group.rank, group.size)
        self._entered = group

    def _take_group(self, reason: Error) -> Group | None:
        with self._ending:
            group, self._entered = self._entered, None
            if group:
                self._absence = reason
        return group

    def getBackendName(self) -> str:
        return NAME

    name = _get_backend_name = getBackendName

    def rank(self) -> int:
        return self._place[0]

    def size(self) -> int:
        return self._place[1]

    @property
    def options(self) -> Any:
        return Base.Options(NAME, timedelta(seconds=self._timeout))

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout.total_seconds()

    _set_default_timeout = set_timeout

    def _get_sequence_number_for_group(self) -> int:
        return self._sequence

    def supports_tensor_alloc(self, device: object) -> bool:
        return False

    def _nothing(self, *arguments: object) -> None:
        """What NCCL must do for these, a group does by itself."""

    eager_connect_single_device = perform_nocolor_split = _nothing
    _set_sequence_number_for_group = _nothing

    def subgroup(self, name: str, ranks: Sequence[int], timeout: timedelta) -> "Backend | None":
        if self.rank() not in ranks:
            return None
        backend = Backend(ranks.index(self.rank()), len(ranks), timeout)
        backend.enter(self.job, name, [self.members[rank] for rank in ranks])
        return backend

    def split(self, store: dist.Store, ranks: list[int], opts: Any) -> "Backend | None":
        return self.subgroup(opts.group_name, ranks, opts._timeout)

    def merge(self, store: dist.Store, opts: Any, rank: int, size: int) -> "Backend":
        return connect(store, rank, size, opts._timeout)

    def failure(self) -> Error | None:
        """Why collectives would fail, if this rank knows that they would."""
        group = self._entered
        try:
            if group and group.revoked:
                group.barrier()
        except Error as error:
            return error
        return None

    def _leave_unattended(self, reason: str, abort: Callable[[Group, str], None]) -> None:
        if (group := self._take_group(AbortedError(reason))) and group._handle.open:
            abort(group, reason)
            self._stop_threads(wait=False)
            # A frozen peer or driver would hold up the caller. A shared task must leave at exit.
            threading.Thread(
                target=_free_when_idle, args=(self.job, group), daemon=not self.job.shared
            ).start()

    def abort(self) -> None:
        self._leave_unattended("the process group was aborted", Group.abort)

    def release(self) -> None:
        """Gives up the group, in which the others can finish what this rank has finished."""
        self._leave_unattended("the process group was reconfigured", Group._abort_started)

    def _finish_started(self, group: Group, reason: str) -> None:
        """After a loss in the job, the other members may have given up and never join in."""
        while group._handle.open and (last := group._last_started) and not last.test():
            if self.job.world.revoked:
                group._abort_started(reason)
            with contextlib.suppress(TimeoutError):
                wait_any([last], SLICE)

    def shutdown(self) -> None:
        reason = "the process group was destroyed"
        if group := self._entered:
            self._finish_started(group, reason)
        self._stop_threads(wait=True)
        if group and group._handle.open and group._handle.busy:  # Another thread is in a call.
            self._leave_unattended(reason, Group.abort)
        elif group := self._take_group(AbortedError(reason)):
            _free(self.job, group)


def connect(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Backend:
    """A backend in a job of its own, among the ranks of `store`."""
    backend, job = Backend(rank, size, timeout), start_job(store, rank, size, timeout)
    backend.enter(job, "world", job.world.members)
    return backend


def backend_of(group: dist.ProcessGroup | None = None) -> Backend | None:
    """The process group's, or the default one's, if that has one of groupcomm's."""
    group = dist.group.WORLD if group is None else group
    if group is None:
        return None
    devices = [device for device in group._device_types if device.type in DEVICES]
    backends = [group._get_backend(device) for device in devices]
    # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps them.
    backends = [getattr(backend, "wrapped_pg", backend) for backend in backends]
    return next((backend for backend in backends if isinstance(backend, Backend)), None)

"""Which tasks fit a model together, and how a fit ends alike on all of them."""

import contextlib
import contextvars
import json
import multiprocessing
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .. import _task
from .._errors import (
    AbortedError,
    DriverError,
    EvictedError,
    InvalidError,
    MembershipError,
    TimeoutError,
)
from .._group import Group

_chosen: contextvars.ContextVar[Group | None] = contextvars.ContextVar("groupcomm.ml.fit_on")
_lock = threading.Lock()  # Guards the joining of the job, and the teams.
_teams: weakref.WeakKeyDictionary[Group, "_Team"] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def fit_on(group: Group | None) -> Iterator[None]:
    """Within it, this thread fits models with the members of `group`, or with None alone.

    A fit that loses a member updates `group`.
    """
    token = _chosen.set(group)
    try:
        yield
    finally:
        _chosen.reset(token)


def _world() -> Group | None:
    """The launcher's job, if the program has joined it or gcrun has started it."""
    task = next((task for task in _task.joined if task._launched), None)
    if not task and not os.environ.get("GC_DRIVER"):
        return None
    if not task and multiprocessing.parent_process():
        raise InvalidError(
            "a task's child process cannot fit with the other tasks: leave n_jobs out, or fit "
            "within groupcomm.ml.fit_on(None) in the child"
        )
    return (task or _task.join()).group("world")


class Fitters:
    """The tasks of one fit. Without a `group`, that is the caller alone."""

    def __init__(self, group: Group | None) -> None:
        self.group = group if group and group.size > 1 else None

    def exchange(self, describe: Callable[[], Any]) -> list[Any]:
        """What `describe` returns on each task, as JSON. If it raises on any, this does on all."""
        if not self.group:
            return [describe()]
        failure = None
        try:
            text = json.dumps([None, describe()])
        except Exception as error:  # noqa: BLE001  # It is raised once the others know.
            failure, text = error, json.dumps([f"{type(error).__name__}: {error}", None])
        lengths = np.zeros(self.group.size, np.int64)
        self.group.allgather(np.array([len(text)], np.int64), lengths)
        texts = np.zeros(lengths.sum(), np.uint8)
        self.group.allgather(text.encode(), texts, counts=lengths.tolist())
        if failure:
            raise failure
        answers = [json.loads(part.tobytes()) for part in np.split(texts, lengths.cumsum()[:-1])]
        for rank, (cause, _) in enumerate(answers):
            if cause:
                raise InvalidError(f"rank {rank} cannot fit: {cause}")
        return [answer for _, answer in answers]

    def sum(self, values: Any) -> np.ndarray:
        total = np.array(values, np.float64, order="C")
        if self.group:
            self.group.allreduce(total)
        return total

    def run(self, call: Callable[..., Any], *arguments: object) -> Any:
        """Makes a call of the extension that takes a group, and whether Ctrl-C aborts it."""
        return self.group._meet(call, *arguments) if self.group else call(None, False, *arguments)


def _attempt(group: Group, work: Callable[[Fitters], None]) -> MembershipError | None:
    """Every survivor returns None, or every one a loss, or every one raises."""
    failure = None
    try:
        work(Fitters(group))
        group.barrier()  # Another task's interrupt ends this wait, but would not end a vote.
    except (AbortedError, DriverError, EvictedError, TimeoutError):
        raise  # Some member may never vote.
    except Exception as error:  # noqa: BLE001  # It is raised after the votes.
        failure = error
    except BaseException as error:
        group.abort(type(error).__name__)
        raise
    if group.agree(failure is None):
        return None
    failure = failure or MembershipError("the fit failed on another task as it ended")
    if group.agree(isinstance(failure, MembershipError)) and isinstance(failure, MembershipError):
        return failure
    raise failure


class _Team:
    """What the fits on one group remember."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        # The epoch of the last fit, if it failed. A task that an update admits knows of none.
        self._failed_in: int | None = None
        self._survivors: Group | None = None
        self._epoch = 0  # The world's, which those are the survivors of.

    def _regroup(self, group: Group, implicit: bool) -> Group:
        # An update of the world would admit a restarted task, whose first fit is not this one.
        if implicit and group is not self._survivors:
            self._epoch = group.change.epoch
            name = f"groupcomm.ml.{self._epoch}"
            group = self._survivors = group._task.create_group(name, group.members)
        group.update()
        return group

    def fit(self, given: Group, implicit: bool, work: Callable[[Fitters], None]) -> list[int]:
        """Returns the tasks that were lost meanwhile."""
        if self._survivors and self._epoch != given.change.epoch:
            self._survivors.free()
            self._survivors = None
        group = self._survivors if implicit and self._survivors else given
        members = group.members
        try:
            if self._failed_in == given.change.epoch and not group.agree(not group.revoked):
                group = self._regroup(group, implicit)
            while loss := _attempt(group, work):
                before, group = group.members, self._regroup(group, implicit)
                if set(before) <= set(group.members):
                    raise loss
        except BaseException:
            self._failed_in = given.change.epoch
            raise
        self._failed_in = None
        return sorted(set(members) - set(group.members))


def _fit_with_others(work: Callable[[Fitters], None]) -> None:
    implicit = _chosen not in contextvars.copy_context()
    with _lock:
        group = _world() if implicit else _chosen.get()
        team = _teams.setdefault(group, _Team()) if group and group.size > 1 else None
    if not (group and team):
        return work(Fitters(None))
    if not team.turn.acquire(blocking=False):
        raise InvalidError("tasks fit one model at a time, and another thread is fitting one")
    try:
        lost = team.fit(group, implicit, work)
    finally:
        team.turn.release()
    if lost:
        text = f"the fit goes without the rows of lost tasks: {', '.join(map(str, lost))}"
        warnings.warn(text, RuntimeWarning, stacklevel=5)


def fit_together(model: object, work: Callable[[Fitters], None]) -> None:
    """Has `work` fit `model`, and anew after each loss. If that fails, the model is as it was."""
    before = dict(vars(model))

    def restore() -> None:
        vars(model).clear()
        vars(model).update(before)

    def afresh(tasks: Fitters) -> None:
        restore()
        work(tasks)

    try:
        _fit_with_others(afresh)
    except BaseException:
        restore()
        raise

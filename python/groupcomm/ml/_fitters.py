"""Which tasks fit a model together, and how a fit ends alike on all of them."""

import contextlib
import contextvars
import json
import multiprocessing
import os
import threading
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
_lock = threading.Lock()  # Guards the joining of the job, and the next two.
_fitting: weakref.WeakSet[Group] = weakref.WeakSet()
_failed: weakref.WeakSet[Group] = weakref.WeakSet()


@contextlib.contextmanager
def fit_on(group: Group | None) -> Iterator[None]:
    """Within it, this thread fits models with the members of `group`, or with None alone."""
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
        self.group = group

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


@contextlib.contextmanager
def _one_outcome(group: Group) -> Iterator[None]:
    """The block fails on every survivor, or on none."""
    if group in _failed and group.revoked:
        group.update()
    _failed.add(group)
    try:
        yield
    except (AbortedError, DriverError, EvictedError, TimeoutError):
        raise  # Some member may never vote.
    except Exception:
        group.agree(False)
        raise
    except BaseException as error:
        group.abort(type(error).__name__)
        raise
    if not group.agree(True):
        raise MembershipError("the fit failed on another task as it ended")
    _failed.discard(group)


@contextlib.contextmanager
def fitters() -> Iterator[Fitters]:
    """Surrounds a fit. After one that lost a task, the next is among the survivors."""
    with _lock:
        group = _chosen.get() if _chosen in contextvars.copy_context() else _world()
        if group in _fitting:
            raise InvalidError("tasks fit one model at a time, and another thread is fitting one")
        if group and group.size == 1:
            group = None
        if group:
            _fitting.add(group)
    if not group:
        yield Fitters(None)
        return
    try:
        with _one_outcome(group):
            yield Fitters(group)
    finally:
        with _lock:
            _fitting.discard(group)

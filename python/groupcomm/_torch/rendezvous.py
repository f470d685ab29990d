"""The default init_method, env://. Under gcrun, it gives the job's living tasks."""

import contextlib
import json
import multiprocessing
import os
import socket
import urllib.parse
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from .. import _core, _task
from .._errors import InvalidError, MembershipError, TimeoutError, TransportError
from .._group import Group
from .._waiting import ends_soon, spawn
from .job import Job, describe_host, listening_address, unprefixed

Place = tuple[dist.Store, int, int]

_RECORD = 512  # Bytes, for a host name and more.
# PyTorch would call a dead store for the whole timeout.
_CONNECTING = timedelta(seconds=1)

_job: Job | None = None  # gcrun's. A task can join only once, so it is kept until exit.
_gcrun_store: dist.Store | None = None
_gcrun_size: str | None = None  # At the last meeting.
_lone_port: int | None = None  # The store's, if the environment made this process rank 0 of 1.


def _run_id() -> str:
    return os.environ.get("TORCHELASTIC_RUN_ID", "")


def _launched_task() -> _task.Task | None:
    """The launcher's task, if the program has joined already."""
    return next((task for task in _task.joined if task._launched), None)


def _is_for_gcrun(url: str) -> bool:
    """Whether the ranks are gcrun's tasks, and not processes that one of them has started."""
    if "GC_DRIVER" not in os.environ:
        return False
    if "MASTER_PORT" not in os.environ:
        return True
    asked = dict(urllib.parse.parse_qsl(urllib.parse.urlparse(url).query))
    size = asked.get("world_size", os.environ.get("WORLD_SIZE"))
    if not _run_id():  # Something else started the driver's tasks.
        return size in (None, "1") and "world_size" not in asked
    if not _run_id().startswith("gcrun") or multiprocessing.parent_process():
        return False
    return size == os.environ.get("GC_SIZE", size) or (_job is not None and size == _gcrun_size)


def _connect(host: str, port: int, world: Group, timeout: timedelta) -> dist.Store | None:
    deadline = _core.running_time() + timeout.total_seconds()
    attempt = None
    while not world.revoked:
        # No timeout ends PyTorch's wait for the answer of a frozen store.
        attempt = attempt or spawn(lambda: dist.TCPStore(host, port, None, False, _CONNECTING))
        if ends_soon(attempt):
            with contextlib.suppress(dist.DistError):
                return attempt.result()
            attempt = None
        if _core.running_time() > deadline:
            raise TimeoutError(f"rank 0's store at {host}, port {port}, does not answer")
    return None


def _serve(host: str, timeout: timedelta) -> dist.TCPStore:
    # Left to itself, the store would listen on every interface.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, 0), family=family, backlog=socket.SOMAXCONN)
    port = listener.getsockname()[1]
    return dist.TCPStore(host, port, None, True, timeout, False, master_listen_fd=listener.detach())


def _gather(world: Group, own: object, timeout: timedelta) -> list[Any]:
    record, records = json.dumps(own).encode().ljust(_RECORD), bytearray(_RECORD * world.size)
    world.allgather(record, records, timeout=timeout.total_seconds())
    return [json.loads(records[at : at + _RECORD]) for at in range(0, len(records), _RECORD)]


def _share_store(world: Group, timeout: timedelta) -> dist.Store | None:
    """The store that PyTorch and other backends expect, or None if a task was lost meanwhile."""
    drivers = [each.rpartition(":")[0].strip(" []") for each in os.environ["GC_DRIVER"].split(",")]
    try:
        hosts = _gather(world, describe_host(drivers), timeout)
        store = _serve(listening_address(hosts), timeout) if world.rank == 0 else None
        host, port = _gather(world, store and [store.host, store.port], timeout)[0]
    except (MembershipError, TransportError):
        return None
    return store or _connect(host, port, world, timeout)


def _meet_under_gcrun(timeout: timedelta) -> Place:
    global _job, _gcrun_store, _gcrun_size
    if _job:
        _job.world.update()
    else:
        _job = Job(_launched_task() or _task.join(timeout=timeout.total_seconds()), shared=True)
    world = _job.world
    while not world.agree(bool(store := _share_store(world, timeout)) and not world.revoked):
        world.update()
    assert store
    _gcrun_store, _gcrun_size = store, str(world.size)
    if _run_id().startswith("gcrun"):
        os.environ.update(RANK=str(world.rank), WORLD_SIZE=str(world.size))
    return store, world.rank, world.size


def meet(usual: Callable[..., Iterator[Place]], url: str, options: dict[str, Any]) -> Place:
    global _lone_port
    if _is_for_gcrun(url):
        return _meet_under_gcrun(options.get("timeout") or dist.default_pg_timeout)
    store, rank, size = next(usual(url, **options))
    lone = size == 1 and not _run_id() and "GC_DRIVER" not in os.environ
    _lone_port = getattr(unprefixed(store), "port", None) if lone else None
    return store, rank, size


def job_behind(store: dist.Store) -> Job | None:
    """gcrun's job, if `store` came from its rendezvous."""
    return _job if unprefixed(store) is _gcrun_store else None


def check_alone(store: dist.Store) -> None:
    """Raises if WORLD_SIZE is 1 only because a launcher of several tasks has inherited that."""
    if _lone_port is None or getattr(unprefixed(store), "port", None) != _lone_port:
        return
    joined = _launched_task()
    task = joined or _task.join()
    size = task.group("world").size
    if not joined:
        task.leave()
    if size > 1:
        raise InvalidError(
            f"WORLD_SIZE is 1, but the launcher started {size} tasks: set RANK and WORLD_SIZE for "
            "each, or GC_LAUNCHER=none to have each run alone"
        )


def _forget_parent() -> None:
    global _job
    _job = None


os.register_at_fork(after_in_child=_forget_parent)

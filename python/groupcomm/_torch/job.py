"""The job behind process groups, and how the ranks of a store start one."""

import collections
import contextlib
import json
import os
import socket
import threading
import zlib
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch.distributed as dist

from .. import _core
from .._errors import InvalidError
from .._group import Group
from .._task import Task, join

_LOOPBACK = "127.0.0.1"


class Job:
    """A task, which leaves with its last group unless it is `shared` with the program."""

    def __init__(self, task: Task, shared: bool) -> None:
        self.task = task
        self.shared = shared
        self.world = task.group("world")
        self.came_late = task.id in self.world.change.joined
        self._lock = threading.Lock()
        self._groups = 0
        self._uses: collections.Counter[object] = collections.Counter()

    def create_group(self, name: str, members: Sequence[int]) -> Group:
        # A name may come again while a slow rank still holds the old group. Only members come
        # here, so only a count for these very members is the same on all of them.
        use = self.world.change.epoch, name, tuple(members)
        with self._lock:
            self._uses[use] += 1
            digest = zlib.crc32(repr((use, self._uses[use])).encode())
            group = self.task.create_group(f"torch {name[:24]} {digest:08x}", members)
            self._groups += 1
        return group

    def free(self, group: Group) -> None:
        try:
            group.free()
        finally:
            with self._lock:
                self._groups -= 1
                last = not self._groups
            if last and not self.shared:
                self.task.leave()


def _address_towards(host: str) -> str:
    """This machine's address on the route to `host`. Nothing is sent."""
    family, kind, _, _, address = socket.getaddrinfo(host, 9, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)
        return str(probe.getsockname()[0])


def unprefixed(store: dist.Store) -> dist.Store:
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return store


def describe_host(towards: Iterable[str]) -> dict[str, str]:
    """Ranks with the same "network" share a loopback interface. Others find this one by "name"."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    network = f"{boot} {os.stat('/proc/self/ns/net').st_ino}"
    for host in towards:
        with contextlib.suppress(OSError):
            return {"network": network, "name": _address_towards(host)}
    return {"network": network, "name": socket.gethostname()}


def listening_address(hosts: list[dict[str, str]]) -> str:
    """Loopback if it reaches every rank; otherwise rank 0's address on the route to the others."""
    remote = [host["name"] for host in hosts if host["network"] != hosts[0]["network"]]
    if not remote:
        return _LOOPBACK
    # The store's own machine may know itself by a loopback address.
    for name in (*remote, hosts[0]["name"]):
        address = _address_towards(name)
        if not address.startswith("127.") and address != "::1":
            return address
    raise InvalidError(f"rank 0 finds no route to {remote[0]}: give MASTER_ADDR as an IP address")


def start_job(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Job:
    """Rank 0 runs a driver, and the store hands round its address and token."""

    def fetch(key: str) -> Any:
        store.wait([key], timeout)
        return json.loads(store.get(key))

    # A store may outlive destroy_process_group().
    prefix = f"groupcomm/{store.add(f'groupcomm/visits/{rank}', 1)}"
    base = unprefixed(store)
    host = describe_host([base.host] if isinstance(base, dist.TCPStore) else [])
    store.set(f"{prefix}/host/{rank}", json.dumps(host))
    driver = None
    try:
        if rank == 0:
            hosts = [fetch(f"{prefix}/host/{other}") for other in range(size)]
            own = listening_address(hosts)
            driver, *contact = _core.start_driver(size, f"[{own}]" if ":" in own else own)
            store.set(f"{prefix}/driver", json.dumps(contact))
        address, token = fetch(f"{prefix}/driver")
        seconds = timeout.total_seconds()
        task = join(driver=address, token=token, rank=rank, size=size, timeout=seconds)
    except BaseException:
        if driver:
            _core.stop_driver(driver, 0)
        raise
    task._driver = driver
    return Job(task, shared=False)

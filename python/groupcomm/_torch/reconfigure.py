"""PyTorch's reconfigure interface: one process group, whose members change."""

import json
import uuid
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from .._errors import InvalidError
from . import rendezvous
from .backend import Backend
from .dynamo import untraced
from .job import start_job
from .work import Work


@untraced
class ReconfigurableBackend(Backend):
    supports_reconfigure = True

    def __init__(self, options: Any) -> None:
        super().__init__(options.group_rank, options.group_size, options.timeout)
        self._absence = InvalidError("the process group has no members until it is reconfigured")
        self._store = options.store
        self._used: set[int] = set()
        # gcrun's tasks need no store to meet, so they may lose the rank that holds it.
        self._gcrun = rendezvous.job_behind(options.store)
        self._handle = json.dumps([self._gcrun.task.id if self._gcrun else None, uuid.uuid4().hex])

    def get_reconfigure_handle(self) -> str:
        return self._handle

    def reconfigure(self, opts: Any) -> Work:
        handles = opts.handles if isinstance(opts.handles, list) else sorted(opts.handles)
        if self._handle not in handles:
            raise InvalidError("the handles do not include this rank's")
        if len(set(handles)) != len(handles):
            raise InvalidError("a handle is given twice")
        if opts.uuid in self._used:
            raise InvalidError(f"the uuid {opts.uuid} was used before")
        try:
            tasks = [json.loads(handle)[0] for handle in handles]
        except (ValueError, LookupError, TypeError):
            raise InvalidError("a handle is not one of groupcomm's") from None
        self._used.add(opts.uuid)
        self.release()

        name = f"reconfigure {opts.uuid}"
        timeout = opts.timeout or timedelta(seconds=self._timeout)
        if self._gcrun and None not in tasks:
            self.enter(self._gcrun, name, tasks)
        else:
            store = dist.PrefixStore(name, self._store)
            job = start_job(store, handles.index(self._handle), len(handles), timeout)
            self.enter(job, name, job.world.members)
        # Groups are made without waiting, but success here must mean that all have come.
        self._group.barrier(timeout=timeout.total_seconds())
        return Work([])

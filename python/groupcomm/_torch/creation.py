"""What PyTorch gets when it asks for the backend, which depends on its version."""

import os
from types import FrameType
from typing import Any

import torch.distributed as dist

from .._errors import UnsupportedError
from . import NAME, VERSION, rendezvous
from .backend import Backend, backend_of
from .job import start_job
from .process_group import ProcessGroup, ReconfigurableGroup
from .reconfigure import ReconfigurableBackend


def _connect(backend: Backend, options: Any) -> None:
    ranks, size = options.global_ranks_in_group, options.group_size
    if ranks and (default := backend_of()):
        backend.enter(default.job, options.group_id, [default.members[rank] for rank in ranks])
        return
    job = None if ranks else rendezvous.job_behind(options.store)
    if not job:
        rendezvous.check_alone(options.store)
        # torchrun's store outlives a restart. gcrun's count differs from task to task.
        counted = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") if counted else "0"
        store = dist.PrefixStore(restart, options.store)
        job = start_job(store, options.group_rank, size, options.timeout)
    backend.enter(job, options.group_id, job.world.members)


def create(options: Any, caller: FrameType) -> Backend | ProcessGroup:
    """`caller` is PyTorch's function that makes the group."""
    place = options.group_rank, options.group_size, options.timeout
    if getattr(options, "enable_reconfigure", False):
        device = options.process_group.bound_device_id
        return ReconfigurableGroup(ReconfigurableBackend(options), options.store, device)

    # No option of these versions says whether the group has other backends too.
    given = caller.f_locals if VERSION < (2, 16) else {}
    config = given.get("backend_config")
    devices = config.get_device_backend_map() if config else {}
    alone = set(devices.values()) == {NAME}
    if VERSION < (2, 14) and not alone:
        raise UnsupportedError(f'"{config}" needs PyTorch 2.14 or later; use "{NAME}" alone')
    backend = Backend(*place)
    _connect(backend, options)
    if not alone:
        return backend
    return ProcessGroup(backend, options.store, given["device_id"], list(devices))

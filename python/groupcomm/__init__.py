"""MPI-style collectives on NumPy arrays and DLPack tensors.

with groupcomm.join() as task:
    world = task.group("world")
    world.allreduce(gradient, op="avg")
"""

from . import _core
from ._collectives import Op
from ._errors import (
    AbortedError,
    CallbackError,
    DeviceError,
    DriverError,
    Error,
    EvictedError,
    InvalidError,
    MembershipError,
    MismatchError,
    NotFoundError,
    TimeoutError,
    TransportError,
    TruncatedError,
    UnsupportedError,
)
from ._events import Event, Events, TaskState
from ._group import Change, Group
from ._prepared import Prepared
from ._request import Envelope, Request, wait_any
from ._task import Task, join

__version__ = _core.version
__all__ = [
    "AbortedError",
    "CallbackError",
    "Change",
    "DeviceError",
    "DriverError",
    "Envelope",
    "Error",
    "Event",
    "Events",
    "EvictedError",
    "Group",
    "InvalidError",
    "MembershipError",
    "MismatchError",
    "NotFoundError",
    "Op",
    "Prepared",
    "Request",
    "Task",
    "TaskState",
    "TimeoutError",
    "TransportError",
    "TruncatedError",
    "UnsupportedError",
    "join",
    "register_torch_backend",
    "wait_any",
]


def register_torch_backend() -> None:
    """Makes "groupcomm" a backend of `torch.distributed`. `import torch` does this by itself."""
    import torch.distributed

    if torch.distributed.is_available():
        from ._torch import register

        register()

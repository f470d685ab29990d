"""A process group around the backend, where PyTorch's own would not do.

Before 2.14 that takes no backend written in Python. Before 2.16 it hides all of a `Work` but its
wait and its future. And none can change its rank and size.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from . import DEVICES, NAME, VERSION
from .backend import Backend
from .dynamo import untraced
from .work import latest

_DISPATCHES = VERSION >= (2, 14)
_Base: Any = dist.ProcessGroup


class ProcessGroup(_Base):
    def __init__(
        self,
        backend: Backend,
        store: dist.Store,
        device: torch.device | None,
        device_types: Sequence[str] = DEVICES,
    ) -> None:
        if _DISPATCHES:
            super().__init__(store, backend.rank(), backend.size())
            self._set_default_backend(_Base.CUSTOM)
        else:
            super().__init__(backend.rank(), backend.size())
        self._backend, self._store = backend, store
        self._name = self._description = ""
        self.bound_device_id = device
        registered = backend if _DISPATCHES else None
        for each in device_types:
            self._register_backend(torch.device(each), _Base.CUSTOM, registered)

    def getBackendName(self) -> str:
        return NAME

    def split_group(
        self,
        ranks: list[int],
        timeout: timedelta | None = None,
        opts: object = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: list[torch.device] | None = None,
    ) -> "ProcessGroup | None":
        name = group_name or f"{self.group_name}:split:{ranks}"
        backend = self._backend.subgroup(name, ranks, timeout or self._backend.options._timeout)
        if backend is None:
            return None
        store = dist.PrefixStore(f"{name}/", self.get_group_store())
        types = [device.type for device in device_types or self._device_types]
        group = ProcessGroup(backend, store, self.bound_device_id, types)
        group._set_group_name(name)
        group._set_group_desc(group_desc or f"{self.group_desc}:split")
        return group

    if not _DISPATCHES:  # The base class would ask its C++ backends for these.

        def _get_backend(self, device: torch.device) -> Backend:
            if torch.device(device.type) not in self._device_types:
                raise RuntimeError(f"No backend type associated with device type {device.type}")
            return self._backend

        def get_group_store(self) -> dist.Store:
            return self._store

        def getGroupName(self) -> str:
            return self._name

        def setGroupName(self, name: str) -> None:
            self._name = name

        def getGroupDesc(self) -> str:
            return self._description

        def setGroupDesc(self, description: str) -> None:
            self._description = description


@untraced
class ReconfigurableGroup(ProcessGroup):
    def getRank(self) -> int:
        return self._backend.rank()

    def getSize(self) -> int:
        return self._backend.size()


def _dispatched(name: str) -> Callable[..., Any]:
    """The base class's method, which runs PyTorch's hooks, but with the backend's own `Work`."""
    inherited = getattr(_Base, name)

    def method(self: ProcessGroup, *arguments: Any, **keywords: Any) -> Any:
        latest.work = None
        hidden = inherited(self, *arguments, **keywords)
        return (latest.work and latest.work()) or hidden

    # pybind11 knows by the running function's name that it must not call it again.
    method.__code__ = method.__code__.replace(co_name=name)
    return method


def _direct(name: str) -> Callable[..., Any]:
    own = getattr(Backend, name)

    def method(self: ProcessGroup, *arguments: Any, **keywords: Any) -> Any:
        return own(self._backend, *arguments, **keywords)

    return method


def _direct_with_short_forms(name: str) -> Callable[..., Any]:
    """The base class expands a form such as `allreduce(tensor, op)`, and then calls this again."""
    own, inherited = getattr(Backend, name), getattr(_Base, name)

    def method(self: ProcessGroup, *arguments: Any, **keywords: Any) -> Any:
        last = keywords.get("opts", arguments[-1] if arguments else None)
        if hasattr(last, "asyncOp"):
            return own(self._backend, *arguments, **keywords)
        return inherited(self, *arguments, **keywords)

    return method


_WITH_SHORT_FORMS = ("allgather", "allreduce", "barrier", "broadcast", "reduce_scatter")
_OPERATIONS = (
    *_WITH_SHORT_FORMS,
    *("all_gather_single", "all_gather_single_coalesced", "allgather_coalesced"),
    *("reduce_scatter_single", "reduce_scatter_single_coalesced", "allreduce_coalesced"),
    *("all_to_all_single", "alltoall", "gather", "gather_single", "reduce", "scatter"),
    *("send", "recv", "recv_anysource"),
)
_OLDER = (
    *("_allgather_base", "allgather_into_tensor_coalesced", "alltoall_base"),
    *("_reduce_scatter_base", "reduce_scatter_tensor_coalesced"),
    *("abort", "shutdown", "set_timeout", "monitored_barrier"),
    *("_get_sequence_number_for_group", "_set_sequence_number_for_group"),
)

if _DISPATCHES:
    for _name in _OPERATIONS:
        setattr(ProcessGroup, _name, _dispatched(_name))
else:
    for _name in (*_OPERATIONS, *_OLDER):
        _make = _direct_with_short_forms if _name in _WITH_SHORT_FORMS else _direct
        setattr(ProcessGroup, _name, _make(_name))
untraced(ProcessGroup)

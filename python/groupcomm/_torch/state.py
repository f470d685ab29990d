"""Broadcasts a state dictionary, whose tensors are not pickled but sent one by one."""

import io
import pickle
from typing import Any

import torch
from torch import Tensor

from .._group import Group


def _broadcast(group: Group, tensor: Tensor, root: int) -> None:
    if tensor.numel():
        group.broadcast(tensor.reshape(-1).view(torch.uint8), root)


def send(group: Group, state: object) -> None:
    tensors: list[Tensor] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if type(value) is not Tensor or value.layout is not torch.strided:
                return None
            tensors.append(value)
            return len(tensors) - 1

    rest = io.BytesIO()
    Pickler(rest).dump(state)
    outline = pickle.dumps(([(tensor.shape, tensor.dtype) for tensor in tensors], rest.getvalue()))
    _broadcast(group, torch.tensor(len(outline), device="cpu"), group.rank)
    group.broadcast(bytearray(outline), group.rank)
    for tensor in tensors:
        _broadcast(group, tensor.detach().resolve_conj().cpu().contiguous(), group.rank)


def receive(group: Group, root: int, keep: bool) -> Any:
    """The state, in new host memory; or None, with one tensor's memory, if it is not to `keep`."""
    _broadcast(group, length := torch.tensor(0, device="cpu"), root)
    group.broadcast(outline := bytearray(int(length)), root)
    descriptions, rest = pickle.loads(outline)
    tensors = []
    for shape, dtype in descriptions:
        _broadcast(group, tensor := torch.empty(shape, dtype=dtype, device="cpu"), root)
        if keep:
            tensors.append(tensor)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Tensor:
            return tensors[index]

    return Unpickler(io.BytesIO(rest)).load() if keep else None

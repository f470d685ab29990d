"""Arrays on their way into the library and out of it, without copies."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _abi, _ml
from .._arrays import CUDA_DEVICES, Array, borrow
from .._elements import element_of
from .._errors import InvalidError

HOST = -1
_DLPACK_CPU, _DLPACK_CUDA = 1, 2
# DLPack's code and bits for each of the library's types.
_DLPACK_TYPES = {
    _abi.INT8: (0, 8),
    _abi.INT16: (0, 16),
    _abi.INT32: (0, 32),
    _abi.INT64: (0, 64),
    _abi.UINT8: (1, 8),
    _abi.UINT16: (1, 16),
    _abi.UINT32: (1, 32),
    _abi.UINT64: (1, 64),
    _abi.FLOAT16: (2, 16),
    _abi.FLOAT32: (2, 32),
    _abi.FLOAT64: (2, 64),
    _abi.BFLOAT16: (4, 16),
}
LIBRARY_TYPES = {dlpack: number for number, dlpack in _DLPACK_TYPES.items()}

Streams: TypeAlias = Callable[[int], int]
"""Gives the stream on a GPU whose work the library waits for."""


class View(NamedTuple):
    """An array's memory, which lasts as long as `owner`."""

    owner: object
    address: int
    type: tuple[int, int]
    shape: tuple[int, ...]
    device: int


class Rows(NamedTuple):
    """A row-sparse array: `values[i]` is its row `ids[i]`, and the other rows are zero."""

    ids: Array
    values: Array


class Tensor:
    """Memory that NumPy cannot describe: on a GPU, or of bfloat16. Take it with `from_dlpack`."""

    dtype: str
    shape: tuple[int, ...]

    def __init__(self, tensor: _ml.Tensor) -> None:
        self._tensor = tensor
        self.dtype, self.shape, self._device = tensor.describe()

    def __repr__(self) -> str:
        place = "the host" if self._device == HOST else f"GPU {self._device}"
        return f"<groupcomm.ml.Tensor of {self.dtype} {self.shape} on {place}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_CPU, 0) if self._device == HOST else (_DLPACK_CUDA, self._device)

    def __dlpack__(
        self,
        *,
        stream: object = None,  # The library's work on it has ended.
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a groupcomm.ml.Tensor can only be shared where it is")
        return self._tensor.to_dlpack()


def as_array(tensor: _ml.Tensor) -> Array:
    dtype, shape, device = tensor.describe()
    if device != HOST or dtype == "bfloat16":
        return Tensor(tensor)
    memory: Any = tensor
    return np.ndarray(shape, dtype, memory)


def view_of(array: Array, name: str, written: bool, streams: Streams) -> View:
    stream = 0
    if not isinstance(array, np.ndarray) and hasattr(array, "__dlpack_device__"):
        kind, number = array.__dlpack_device__()
        stream = streams(number) if kind in CUDA_DEVICES else 0
    buffer = borrow(array, name, written, stream)
    number, other = element_of(buffer.format, buffer.item_size).type
    if other is not None:
        raise InvalidError(f"{name} must hold integers or real numbers, not {other}")
    device = buffer.device_id if buffer.device in CUDA_DEVICES else HOST
    return View(buffer, buffer.address, _DLPACK_TYPES[number], buffer.shape, device)


def _on_host(array: Array) -> np.ndarray | None:
    """The array as NumPy's, if it can be that."""
    try:
        if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
            return np.asarray(array)
        return np.from_dlpack(array)
    except (BufferError, RuntimeError):
        return None


def read_ids(ids: Array) -> Array:
    """Ids in the form that the library takes. Only on the host can they be put into it."""
    found = _on_host(ids)
    if found is None:
        return ids
    return np.ascontiguousarray(found.ravel(), None if found.size else np.int64)


def read_rows(value: Array) -> Rows | None:
    """A row-sparse value with rising ids of int64, or None for a dense one."""
    if getattr(value, "is_sparse", None) is True:  # One of PyTorch's, such as a gradient.
        if value.sparse_dim() != 1:
            raise InvalidError("a sparse tensor must be sparse in its first dimension alone")
        value = value.coalesce()
        return Rows(value.indices()[0].contiguous(), value.values().contiguous())
    if not isinstance(value, Rows):
        return None
    if value.ids is None or value.values is None:
        raise TypeError("the ids and values of Rows must be arrays, not None")
    ids = _on_host(value.ids)
    if ids is None:
        return value
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise InvalidError(f"the ids of rows are a vector of integers, not {ids.dtype} {ids.shape}")
    ids = np.ascontiguousarray(ids, np.int64)
    values = None if (ids[1:] > ids[:-1]).all() else _on_host(value.values)
    if values is None or values.shape[:1] != ids.shape:
        return Rows(ids, value.values)
    order = ids.argsort(kind="stable")
    distinct, starts = np.unique(ids[order], return_index=True)
    return Rows(distinct, np.add.reduceat(values[order], starts, dtype=values.dtype))

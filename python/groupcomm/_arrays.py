"""Finds an array's memory, without a copy."""

from typing import Any, TypeAlias

from . import _core
from ._errors import InvalidError

Array: TypeAlias = Any
"""Anything with the buffer protocol or `__dlpack__`. Python 3.11 has no type for the first."""

CUDA_DEVICES = (2, 13)  # In DLPack's numbering: device memory and managed memory.
_HOST_DEVICES = (1, 3)  # Ordinary and pinned.
_LEGACY_STREAM = 1


def _export(array: Array, name: str, stream: int) -> _core.Buffer:
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{name} must be an array or a DLPack tensor, not {type(array).__name__}")
    device = array.__dlpack_device__()[0]
    if device in CUDA_DEVICES:
        return _core.Buffer(array.__dlpack__(stream=stream or _LEGACY_STREAM))
    if device not in _HOST_DEVICES:
        raise InvalidError(f"{name} is in neither host nor CUDA memory")
    return _core.Buffer(array.__dlpack__())


def borrow(array: Array, name: str, written: bool, stream: int) -> _core.Buffer:
    """The memory of the argument `name`, which stays valid while the result lives."""
    try:
        buffer: _core.Buffer | None = _core.Buffer(array)
    except (TypeError, BufferError):
        buffer = None
    buffer = buffer or _export(array, name, stream)
    if not buffer.contiguous:
        raise InvalidError(f"{name} is not C-contiguous")
    if written and not buffer.writable:
        raise InvalidError(f"{name} is read-only")
    return buffer

"""The ML layer's C API. Every function that may wait releases the GIL; none checks an address."""

from collections.abc import Callable
from typing import Any, TypeAlias, final

from ._core import Handle

# What owns the memory, its address, DLPack's type code and bits, the shape, and the GPU or -1.
_View: TypeAlias = tuple[object, int, tuple[int, int], tuple[int, ...], int]
# It is given an array, what that is for, its key, and whether it is written.
_Viewer: TypeAlias = Callable[[Any, str, str | int, bool], _View]
# key, priority, value, ids, total rows, and an output or a Slot. With total rows of 0 or more, the
# value is row-sparse: those ids' rows, or without ids the rows that are not zero.
_Item: TypeAlias = tuple[str | int, int, Any, Any, int, Any]
_Sum: TypeAlias = Tensor | tuple[Tensor, Tensor]
# kind, lazy, and the numbers of gc_optimiser_spec in order.
_Spec: TypeAlias = tuple[int, bool, float, float, float, float, float, float, float, float]
# These return None, or an error's text. The caller keeps them alive while they may be called.
_Updater: TypeAlias = Callable[[str | None, int, _Sum, Tensor, int], bytes | None]
_Controller: TypeAlias = Callable[[int, bytes], bytes | None]

@final
class Tensor:
    def describe(self) -> tuple[str, tuple[int, ...], int]: ...  # type, shape, GPU or -1
    def to_dlpack(self) -> object: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Slot:  # It must outlive the wait for the pull that fills it.
    def rows(self) -> tuple[Tensor, Tensor]: ...

@final
class Store:  # For one thread at a time, until it is freed.
    def __init__(
        self,
        type: str,
        group: Handle | None,
        device: int,
        role: int,
        shard_bound: int,
        timeout: float,
        copies: int,
        /,
    ) -> None: ...
    def free(self, barrier: bool, /) -> None: ...
    def describe(self) -> tuple[str, int, bool]: ...  # type, role, whether it joined late
    def position(self) -> tuple[int, int, int]: ...  # rank, size, step
    def set_step(self, step: int, /) -> None: ...
    def stream(self, device: int, /) -> int: ...  # Data calls wait for its work.
    def zeros(self, type: int, packed_shape: bytes, /) -> Tensor: ...
    def submit(self, call: int, items: tuple[_Item, ...], view_of: _Viewer, /) -> None: ...
    def wait(self) -> None: ...
    def barrier(self) -> None: ...
    def set_updater(self, updater: _Updater | None, /) -> None: ...
    def set_optimiser(self, spec: _Spec | None, /) -> None: ...
    def set_compression(self, type: str, threshold: float, /) -> None: ...
    def transfer_file(self, path: bytes, saves: bool, /) -> None: ...
    def count_lost(self, roles: int, /) -> int: ...  # With 0, the missing servers.
    def serve(self, controller: _Controller | None, /) -> None: ...
    def send_command(self, head: int, body: bytes, /) -> None: ...

def stop_callbacks() -> None: ...  # At exit: a thread that would start one stops for good.

# rows: the fields of gc_dataset_arrays, with addresses for pointers.
# options: loss, lambda, l1_ratio, tolerance, iterations, intercept, flags, folds, lambdas' address
# and count.
# start: a model's features, outputs, weights' and classes' addresses, and number of classes.
# It returns packed weights and classes, iterations, objective, gap and whether it is unfinished; or
# with folds, the packed score of each fold and lambda, and how many fits are unfinished.
def fit_linear(
    group: Handle | None,
    watched: bool,
    rows: tuple[int, ...],
    options: tuple[float, ...],
    start: tuple[int, ...] | None,
    /,
) -> tuple[Any, ...]: ...

"""The C API. Every function that may wait releases the GIL; none checks an address."""

from typing import TypeAlias, final, type_check_only

_Type: TypeAlias = tuple[int, str | None]  # With its type_name.
# A pair is the address of received_counts, and recv_capacity.
_RecvCounts: TypeAlias = bytes | tuple[int, int] | None
# kind, send, recv, count, type, op, root or peer, send counts, recv counts, stream, tag, residual,
# timeout. Counts are packed as size_t. With a stream, the addresses are of CUDA memory.
_Operation: TypeAlias = tuple[
    int, int, int, int, _Type, int, int, bytes | None, _RecvCounts, int | None, int, int, float
]
_Envelope: TypeAlias = tuple[int, int, int]
_Ids: TypeAlias = tuple[int, ...]

version: str

@final
class Handle:
    @property
    def open(self) -> bool: ...
    @property
    def busy(self) -> bool: ...  # A thread is in a call on it, so it cannot be closed.

@final
class Buffer:
    address: int
    count: int
    item_size: int
    format: str
    device: int
    device_id: int
    shape: tuple[int, ...]
    contiguous: bool
    writable: bool
    def __init__(self, buffer_or_capsule: object, /) -> None: ...

@final
class Memory:  # From gc_alloc().
    def __init__(self, task: Handle, size: int, /) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
@type_check_only
class Prepared: ...  # A capsule, for use only with the group that it was prepared on.

@final
class Request:
    def wait(self, seconds: float, /) -> bool: ...
    def cancel(self) -> bool: ...
    def open_descriptor(self) -> int | None: ...  # None if it has ended. The caller closes it.
    def result(self) -> _Envelope: ...

def wait_any(requests: tuple[Request, ...], seconds: float, /) -> int: ...  # -1 if none ended.
def running_time() -> float: ...
def join(
    driver: str | None,
    token: str | None,
    rank: int,
    size: int,
    timeout: float,
    transport: str | None,
    host: str | None,
    host_driver: bool,
    failover: bool,
    /,
) -> tuple[Handle, int]: ...
def leave(task: Handle, /) -> None: ...
def peer_state(task: Handle, peer: int, /) -> int: ...
def subscribe(task: Handle, /) -> int: ...
def take_event(task: Handle, /) -> tuple[int, int] | None: ...
def enter_group(
    task: Handle, name: str, members: bytes | None, topology: int, fanout: int, /
) -> Handle: ...
def start_driver(size: int, listen: str | None, /) -> tuple[Handle, str, str]: ...
def stop_driver(driver: Handle, wait: float, /) -> None: ...
def describe(group: Handle, /) -> tuple[int, int, int, _Ids, tuple[int, _Ids, _Ids, int, int]]: ...
def is_revoked(group: Handle, /) -> bool: ...
def set_step(group: Handle, step: int, /) -> None: ...
def abort(group: Handle, reason: str | None, /) -> None: ...
def free_group(group: Handle, /) -> None: ...
def probe(group: Handle, peer: int, tag: int, wait: float, /) -> _Envelope | None: ...
def prepare(group: Handle, operation: _Operation, /) -> Prepared: ...

# Unless `size` is 0, the operation is refused if the group has another.
def start(
    group: Handle, operation: _Operation | Prepared, buffers: object, size: int, /
) -> Request: ...

# Into host memory. If a signal's handler raises, it is cancelled.
def receive(group: Handle, operation: _Operation, buffers: object, /) -> _Envelope: ...

# If `watched`, which is for the main thread only, SIGINT aborts the group.
def run(
    group: Handle, watched: bool, operation: _Operation | Prepared, size: int = 0, /
) -> _Envelope | None: ...
def update(group: Handle, watched: bool, /) -> bool: ...
def poll(group: Handle, watched: bool, /) -> bool: ...
def agree(group: Handle, watched: bool, vote: bool, /) -> bool: ...
def split(group: Handle, watched: bool, colour: int, key: int, /) -> Handle | None: ...

"""From arrays to the operation that the C library takes, with every length checked."""

from collections.abc import Sequence
from operator import index
from typing import TYPE_CHECKING, Generic, Literal, TypeAlias, TypeVar

from . import _abi, _core
from ._arrays import CUDA_DEVICES, Array, borrow
from ._elements import element_of
from ._errors import InvalidError

if TYPE_CHECKING:
    from ._group import Group

Op: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"]
Counts: TypeAlias = Sequence[int] | None
R = TypeVar("R")

_OPS = {
    "sum": _abi.SUM,
    "prod": _abi.PROD,
    "min": _abi.MIN,
    "max": _abi.MAX,
    "avg": _abi.AVG,
    "and": _abi.AND,
    "or": _abi.OR,
    "xor": _abi.XOR,
}
# Stands for an argument that this rank does not use; None is a user's mistake.
_UNUSED = object()
_BARRIER = _abi.barrier(0.0)
_FLOAT32 = _abi.number(_abi.FLOAT32)
_SIZES = (_abi.number(_abi.INT64), _abi.number(_abi.UINT64))


def _blocks(name: str, total: int, counts: Counts, size: int) -> Sequence[int]:
    """The length of each rank's block in an array that has one for each."""
    if counts is None:
        if total % size:
            raise InvalidError(
                f"{name} has {total} elements, which {size} ranks cannot share evenly"
            )
        return [total // size] * size
    if len(counts) != size or min(counts) < 0:
        raise InvalidError(f"{name} needs a count of 0 or more for each of {size} ranks")
    if sum(counts) != total:
        raise InvalidError(f"{name} has {total} elements, but its counts add up to {sum(counts)}")
    return counts


def _count(
    rank: int,
    size: int,
    kind: int,
    send: _core.Buffer | None,
    recv: _core.Buffer | None,
    send_counts: Counts,
    recv_counts: Counts,
) -> int:
    """The length of this rank's own block, once both arrays agree on it."""
    sent, received = send and send.count, recv and recv.count
    if send and kind in (_abi.REDUCE_SCATTER, _abi.SCATTER, _abi.ALLTOALL):
        sent = _blocks("send", send.count, send_counts, size)[rank]
    if recv and kind in (_abi.ALLGATHER, _abi.GATHER, _abi.ALLTOALL):
        received = _blocks("recv", recv.count, recv_counts, size)[rank]
    if send and recv and sent != received:
        raise InvalidError(f"send has {sent} elements for this rank, but recv has {received}")
    return sent or received or 0


def _borrow_counts(array: Array, size: int, stream: int) -> _core.Buffer:
    """The array in which an alltoall leaves its counts, as C's size_t."""
    counts = borrow(array, "received_counts", True, stream)
    if element_of(counts.format, counts.item_size) not in _SIZES or counts.count != size:
        raise InvalidError(f"received_counts needs a 64-bit integer for each of {size} ranks")
    if counts.device in CUDA_DEVICES or counts.address % counts.item_size:
        raise InvalidError("received_counts must be aligned, and in host memory")
    return counts


def _borrow_residual(array: Array, count: int, stream: int) -> _core.Buffer:
    residual = borrow(array, "residual", True, stream)
    if element_of(residual.format, residual.item_size) != _FLOAT32 or residual.count != count:
        raise InvalidError(f"residual needs {count} float32 elements, as the array has")
    if residual.device in CUDA_DEVICES:
        raise InvalidError("residual must be in host memory")
    return residual


class Collectives(Generic[R]):
    """The collectives, which a group runs, `Group.start` starts and `Group.prepare` prepares.

    Arrays are C-contiguous, of one element type, and never copied; their shapes do not matter.
    Counts are in elements, one for each rank, where blocks are unequal. CUDA memory is used on
    `stream`, a `cudaStream_t`. `timeout` replaces the task's.
    """

    _group: "Group"

    def _issue(self, operation: _abi.Operation, buffers: object, size: int = 0) -> R:
        """`size`, unless it is 0, is that of the group for which the arrays were checked."""
        raise NotImplementedError

    def _refuse(self, error: Exception) -> None:
        """This rank skips a collective, so its next must not pair with the others' current one."""
        group = self._group
        if group.size > 1 and group._handle.open:
            group.abort(f"rank {group.rank} gave a bad argument: {error}")

    def _collective(
        self,
        kind: int,
        send: Array,
        recv: Array,
        stream: int,
        timeout: float | None,
        op: str | None = None,
        root: int = 0,
        send_counts: Counts = None,
        recv_counts: Counts = None,
        received_counts: Array | None = None,
        residual: Array | None = None,
    ) -> R:
        group = self._group
        size = group.size
        try:
            source = None if send is _UNUSED else borrow(send, "send", False, stream)
            target = None if recv is _UNUSED else borrow(recv, "recv", True, stream)
            either = source or target
            assert either
            element = element_of(either.format, either.item_size)
            on_gpu = either.device in CUDA_DEVICES
            if source and target:
                if element_of(target.format, target.item_size) != element:
                    raise InvalidError("send and recv have different element types")
                if (target.device in CUDA_DEVICES) != on_gpu:
                    raise InvalidError("one of send and recv is on a GPU, and the other is not")
            if op is not None and op not in _OPS:
                raise InvalidError(f"op is {op!r}, but must be one of {', '.join(_OPS)}")
            if not (hasattr(root, "__index__") and 0 <= root < size):
                raise InvalidError(f"root is {root}, but the group has {size} ranks")
            # As Python's integers, since NumPy's wrap in sums and products.
            send_counts = None if send_counts is None else list(map(index, send_counts))
            recv_counts = None if recv_counts is None else list(map(index, recv_counts))
            learned = None
            incoming: _abi.RecvCounts
            if received_counts is None:
                count = _count(group.rank, size, kind, source, target, send_counts, recv_counts)
                if kind == _abi.ALLTOALL and (send_counts is None) != (recv_counts is None):
                    raise InvalidError("give both send_counts and recv_counts, or neither")
                incoming = None if recv_counts is None else element.pack(recv_counts)
            else:
                if recv_counts is not None:
                    raise InvalidError("give recv_counts or received_counts, but not both")
                assert target
                count = _count(group.rank, size, kind, source, None, send_counts, None)
                learned = _borrow_counts(received_counts, size, stream)
                incoming = (learned.address, target.count)
                element = element.whole(target.item_size)  # The library writes the counts.
            carried = None
            if residual is not None:
                carried = _borrow_residual(residual, count * element.parts, stream)
            reads = source or (target if kind != _abi.SCATTER else None)
            writes = target or (source if kind == _abi.BROADCAST else None)
            operation = (
                kind,
                reads.address if reads else 0,
                writes.address if writes else 0,
                count * element.parts,
                element.type,
                0 if op is None else element.translate(_OPS[op]),
                root.__index__(),
                None if send_counts is None else element.pack(send_counts),
                incoming,
                stream if on_gpu else None,
                0,
                carried.address if carried else 0,
                0.0 if timeout is None else seconds(timeout),
            )
        except Exception as error:
            self._refuse(error)
            raise
        return self._issue(operation, (source, target, learned, carried), size)

    def barrier(self, *, timeout: float | None = None) -> R:
        """Ends once every rank has reached it."""
        return self._issue(_BARRIER if timeout is None else _abi.barrier(seconds(timeout)), None)

    def broadcast(
        self, array: Array, root: int = 0, *, stream: int = 0, timeout: float | None = None
    ) -> R:
        """Copies the root's `array` into every other rank's."""
        if root == self._group.rank:
            return self._collective(_abi.BROADCAST, array, _UNUSED, stream, timeout, None, root)
        return self._collective(_abi.BROADCAST, _UNUSED, array, stream, timeout, None, root)

    def allreduce(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        op: Op = "sum",
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """Reduces every rank's `send` into every rank's `recv`; without one, in place."""
        send, recv = (_UNUSED, send) if recv is None else (send, recv)
        return self._collective(_abi.ALLREDUCE, send, recv, stream, timeout, op)

    def quantised_allreduce(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        op: Literal["sum", "avg"] = "sum",
        residual: Array | None = None,
        timeout: float | None = None,
    ) -> R:
        """As `allreduce`, for slow links: float32 in host memory, which travels as 8 bits.

        `residual`, a float32 array as long as `send` that starts as zeros, carries the error over
        to the next call. A call that fails leaves it as it was.
        """
        send, recv = (_UNUSED, send) if recv is None else (send, recv)
        kind = _abi.QUANTISED_ALLREDUCE
        return self._collective(kind, send, recv, 0, timeout, op, residual=residual)

    def reduce(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        op: Op = "sum",
        root: int = 0,
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """Reduces every rank's `send` into the root's `recv`; without one, in place."""
        if root != self._group.rank:
            recv = _UNUSED
        elif recv is None:
            send, recv = _UNUSED, send
        return self._collective(_abi.REDUCE, send, recv, stream, timeout, op, root)

    def scan(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        op: Op = "sum",
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """Reduces the `send` of ranks 0 to r into rank r's `recv`; without one, in place."""
        send, recv = (_UNUSED, send) if recv is None else (send, recv)
        return self._collective(_abi.SCAN, send, recv, stream, timeout, op)

    def exclusive_scan(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        op: Op = "sum",
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """As `scan`, over ranks 0 to r - 1. Rank 0's arrays stay as they are."""
        send, recv = (_UNUSED, send) if recv is None else (send, recv)
        return self._collective(_abi.EXCLUSIVE_SCAN, send, recv, stream, timeout, op)

    def reduce_scatter(
        self,
        send: Array,
        recv: Array,
        *,
        op: Op = "sum",
        counts: Counts = None,
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """Reduces block r of every rank's `send` into rank r's `recv`."""
        return self._collective(_abi.REDUCE_SCATTER, send, recv, stream, timeout, op, 0, counts)

    def allgather(
        self,
        send: Array,
        recv: Array,
        *,
        counts: Counts = None,
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """Copies rank r's `send` into block r of every rank's `recv`."""
        return self._collective(_abi.ALLGATHER, send, recv, stream, timeout, recv_counts=counts)

    def gather(
        self,
        send: Array,
        recv: Array | None = None,
        *,
        root: int = 0,
        counts: Counts = None,
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """Copies rank r's `send` into block r of `recv`. Only the root reads `recv` and `counts`."""
        if root != self._group.rank:
            recv, counts = _UNUSED, None
        return self._collective(_abi.GATHER, send, recv, stream, timeout, None, root, None, counts)

    def scatter(
        self,
        send: Array | None,
        recv: Array,
        *,
        root: int = 0,
        counts: Counts = None,
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """Copies block r of `send` into rank r's `recv`. Only the root reads `send` and `counts`."""
        if root != self._group.rank:
            send, counts = _UNUSED, None
        return self._collective(_abi.SCATTER, send, recv, stream, timeout, None, root, counts)

    def alltoall(
        self,
        send: Array,
        recv: Array,
        *,
        send_counts: Counts = None,
        recv_counts: Counts = None,
        received_counts: Array | None = None,
        stream: int = 0,
        timeout: float | None = None,
    ) -> R:
        """Copies block r of rank s's `send` into block s of rank r's `recv`.

        In place of `recv_counts`, all ranks may give `received_counts`: an array with a 64-bit
        integer for each rank, which the call fills. The blocks then lie packed at the start of
        `recv`, which need only be long enough.
        """
        return self._collective(
            _abi.ALLTOALL,
            send,
            recv,
            stream,
            timeout,
            None,
            0,
            send_counts,
            recv_counts,
            received_counts,
        )


def seconds(timeout: float | None) -> float:
    """A timeout as the C library takes it, where 0 stands for the default."""
    if timeout is None:
        return 0.0
    if not timeout > 0:
        raise InvalidError(f"the timeout is {timeout}, but must be a positive number of seconds")
    return timeout


def message(
    kind: int, array: Array, peer: int | None, tag: int | None, stream: int, timeout: float | None
) -> tuple[_abi.Operation, _core.Buffer]:
    """A send or receive, and what keeps its memory valid."""
    buffer = borrow(array, "array", kind == _abi.RECEIVE, stream)
    element = element_of(buffer.format, buffer.item_size)
    operation = (
        kind,
        buffer.address,
        buffer.address,
        buffer.count * element.parts,
        element.type,
        0,
        _abi.ANY if peer is None else peer,
        None,
        None,
        stream if buffer.device in CUDA_DEVICES else None,
        _abi.ANY if tag is None else tag,
        0,
        seconds(timeout),
    )
    return operation, buffer

"""A `torch.distributed.ProcessGroup` on a group."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _abi
from .._errors import InvalidError
from .._group import Group
from .._request import Request
from .._task import Task
from .call import Call, concatenated, readable
from .work import Completer, CudaWork, Reception, Work, unstage

Tensors = list[Tensor]


def _collective(defaults: Callable[[], Any]) -> Callable[[Callable[..., None]], Any]:
    """Makes a method that takes PyTorch's arguments out of one that describes a `Call`."""

    def decorate(describe: Callable[..., None]) -> Callable[..., Work]:
        arity = describe.__code__.co_argcount - 3  # Without self, the call and the options.

        @functools.wraps(describe)
        def method(self: "ProcessGroup", *arguments: Any, opts: Any = None) -> Work:
            try:
                if len(arguments) > arity:
                    opts = arguments[arity]
                elif opts is None:
                    opts = defaults()
                limit = opts.timeout.total_seconds()
                call = Call(limit if limit > 0 else self._timeout)
                describe(self, call, *arguments[:arity], opts)
            except Exception as error:
                self._group._refuse(error)
                raise
            return self._launch(call, opts.asyncOp)

        return method

    return decorate


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise InvalidError(f"groupcomm takes one tensor from each rank, not {len(items)}")
    return items[0]


def _expect(what: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise InvalidError(f"{what} is {found}, but must be {wanted}")


_c10d = torch._C._distributed_c10d


class ProcessGroup(dist.ProcessGroup):
    def __init__(self, task: Task, group: Group, name: str, timeout: float, owns_task: bool):
        super().__init__(group.rank, group.size)  # type: ignore[call-arg,arg-type]
        self.task = task
        self.members = group.members
        self._group = group
        self._name = name
        self._description = ""
        self._timeout = timeout
        self._owns_task = owns_task
        self._completer = Completer()

    # The base class asks its C++ backends for these, and has none.

    def getBackendName(self) -> str:
        return "groupcomm"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    def abort(self) -> None:
        if self._group._handle.open:
            self._group.abort("the process group was aborted")

    def shutdown(self) -> None:
        self._completer.stop()
        if self._owns_task:
            self.task.leave()
        else:
            self._group.free()

    def _start(self, call: Call) -> list[Request[None]]:
        memory = call.memory()
        return [self._group.start._issue(each, memory) for each in call.operations]

    def _launch(self, call: Call, asynchronous: bool) -> Work:
        if call.device is not None:
            with torch.cuda.device(call.device):
                requests = self._start(call)
                unstage(call.staged)
                return CudaWork(call.outputs, requests, call.device)
        if asynchronous:
            return Work(call.outputs, self._start(call), call.staged, self._completer)
        for operation in call.operations:
            self._group._issue(operation, call.tensors)
        if call.staged:
            unstage(call.staged)
        return Work(call.outputs)

    def _counts(self, tensors: Tensors, own: Tensor) -> list[int]:
        """The lengths of a list with a tensor for each rank, of which `own` is this rank's."""
        _expect("the length of the tensor list", len(tensors), self._group.size)
        counts = [tensor.numel() for tensor in tensors]
        _expect("the size of this rank's tensor in the list", counts[self._group.rank], own.numel())
        return counts

    def _split(self, tensor: Tensor, rows: list[int]) -> list[int]:
        size, height = self._group.size, len(tensor)
        rows = rows or [height // size] * size
        _expect("the number of split sizes", len(rows), size)
        _expect("the sum of the split sizes", sum(rows), height)
        if min(rows) < 0:
            raise InvalidError("a split size is negative")
        return [count * tensor.shape[1:].numel() for count in rows]

    @_collective(_c10d.BarrierOptions)
    def barrier(self, call: Call, opts: Any) -> None:
        call.operations.append(_abi.barrier(call.timeout))

    @_collective(_c10d.BroadcastOptions)
    def broadcast(self, call: Call, tensors: Tensors, opts: Any) -> None:
        tensor = _only(tensors)
        if opts.rootRank == self._group.rank:
            call.outputs.append(tensor)
            buffer = readable(tensor)
        else:
            buffer = call.writable(tensor)
        call.add(_abi.BROADCAST, buffer, buffer, buffer.numel(), root=opts.rootRank)

    @_collective(_c10d.AllreduceOptions)
    def allreduce(self, call: Call, tensors: Tensors, opts: Any) -> None:
        buffer = call.writable(_only(tensors), read=True)
        call.add(_abi.ALLREDUCE, buffer, buffer, buffer.numel(), opts.reduceOp)

    @_collective(_c10d.AllreduceCoalescedOptions)
    def allreduce_coalesced(self, call: Call, tensors: Tensors, opts: Any) -> None:
        for tensor in tensors:
            buffer = call.writable(tensor, read=True)
            call.add(_abi.ALLREDUCE, buffer, buffer, buffer.numel(), opts.reduceOp)

    @_collective(_c10d.ReduceOptions)
    def reduce(self, call: Call, tensors: Tensors, opts: Any) -> None:
        tensor = _only(tensors)
        if opts.rootRank == self._group.rank:
            send = recv = call.writable(tensor, read=True)
        else:
            call.outputs.append(tensor)
            send, recv = readable(tensor), cast(Tensor, None)
        call.add(_abi.REDUCE, send, recv, tensor.numel(), opts.reduceOp, opts.rootRank)

    def _allgather(self, call: Call, outputs: Tensors, tensor: Tensor) -> None:
        counts = self._counts(outputs, tensor)
        recv = call.writable_blocks(outputs)
        call.add(_abi.ALLGATHER, readable(tensor), recv, tensor.numel(), recv_counts=counts)

    @_collective(_c10d.AllgatherOptions)
    def allgather(self, call: Call, outputs: list[Tensors], inputs: Tensors, opts: Any) -> None:
        self._allgather(call, _only(outputs), _only(inputs))

    @_collective(_c10d.AllgatherOptions)
    def allgather_coalesced(
        self, call: Call, outputs: list[Tensors], inputs: Tensors, opts: Any
    ) -> None:
        for blocks, tensor in zip(zip(*outputs, strict=True), inputs, strict=True):
            self._allgather(call, list(blocks), tensor)

    def _allgather_single(self, call: Call, output: Tensor, tensor: Tensor) -> None:
        _expect("the output's size", output.numel(), tensor.numel() * self._group.size)
        call.add(_abi.ALLGATHER, readable(tensor), call.writable(output), tensor.numel())

    @_collective(_c10d.AllgatherOptions)
    def all_gather_single(self, call: Call, output: Tensor, tensor: Tensor, opts: Any) -> None:
        self._allgather_single(call, output, tensor)

    @_collective(_c10d.AllgatherOptions)
    def all_gather_single_coalesced(
        self, call: Call, outputs: Tensors, inputs: Tensors, opts: Any
    ) -> None:
        for output, tensor in zip(outputs, inputs, strict=True):
            self._allgather_single(call, output, tensor)

    @_collective(_c10d.ReduceScatterOptions)
    def reduce_scatter(
        self, call: Call, outputs: Tensors, inputs: list[Tensors], opts: Any
    ) -> None:
        output, blocks = _only(outputs), _only(inputs)
        counts = self._counts(blocks, output)
        send, recv = concatenated(blocks), call.writable(output)
        call.add(_abi.REDUCE_SCATTER, send, recv, output.numel(), opts.reduceOp, 0, counts)

    def _reduce_scatter_single(self, call: Call, output: Tensor, tensor: Tensor, op: Any) -> None:
        _expect("the input's size", tensor.numel(), output.numel() * self._group.size)
        call.add(_abi.REDUCE_SCATTER, readable(tensor), call.writable(output), output.numel(), op)

    @_collective(_c10d.ReduceScatterOptions)
    def reduce_scatter_single(self, call: Call, output: Tensor, tensor: Tensor, opts: Any) -> None:
        self._reduce_scatter_single(call, output, tensor, opts.reduceOp)

    @_collective(_c10d.ReduceScatterOptions)
    def reduce_scatter_single_coalesced(
        self, call: Call, outputs: Tensors, inputs: Tensors, opts: Any
    ) -> None:
        for output, tensor in zip(outputs, inputs, strict=True):
            self._reduce_scatter_single(call, output, tensor, opts.reduceOp)

    @_collective(_c10d.GatherOptions)
    def gather(self, call: Call, outputs: list[Tensors], inputs: Tensors, opts: Any) -> None:
        tensor, root, recv, counts = _only(inputs), opts.rootRank, None, None
        if root == self._group.rank:
            counts = self._counts(_only(outputs), tensor)
            recv = call.writable_blocks(outputs[0])
        call.add(_abi.GATHER, readable(tensor), recv, tensor.numel(), None, root, None, counts)

    @_collective(_c10d.ScatterOptions)
    def scatter(self, call: Call, outputs: Tensors, inputs: list[Tensors], opts: Any) -> None:
        output, root, send, counts = _only(outputs), opts.rootRank, None, None
        if root == self._group.rank:
            counts = self._counts(_only(inputs), output)
            send = concatenated(inputs[0])
        call.add(_abi.SCATTER, send, call.writable(output), output.numel(), None, root, counts)

    @_collective(_c10d.AllToAllOptions)
    def all_to_all_single(
        self,
        call: Call,
        output: Tensor,
        tensor: Tensor,
        output_rows: list[int],
        input_rows: list[int],
        opts: Any,
    ) -> None:
        sent, received = self._split(tensor, input_rows), self._split(output, output_rows)
        call.add(_abi.ALLTOALL, readable(tensor), call.writable(output), 0, None, 0, sent, received)

    @_collective(_c10d.AllToAllOptions)
    def alltoall(self, call: Call, outputs: Tensors, inputs: Tensors, opts: Any) -> None:
        _expect("the length of the input list", len(inputs), self._group.size)
        sent = [tensor.numel() for tensor in inputs]
        received = self._counts(outputs, inputs[self._group.rank])
        send, recv = concatenated(inputs), call.writable_blocks(outputs)
        call.add(_abi.ALLTOALL, send, recv, 0, None, 0, sent, received)

    # The older names, which other libraries call directly.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    def _message(self, kind: int, tensors: Tensors, rank: int | None, tag: int) -> Work:
        if rank is not None and not 0 <= rank < self._group.size:
            raise InvalidError(f"there is no rank {rank} in a group of {self._group.size}")
        call, tensor = Call(self._timeout), _only(tensors)
        buffer = readable(tensor) if kind == _abi.SEND else call.writable(tensor, read=True)
        peer = _abi.ANY if rank is None else self.members[rank]
        call.add(kind, buffer, buffer, buffer.numel(), root=peer, tag=tag)
        operation, memory = call.operations[0], call.memory()
        if call.device is not None:
            with torch.cuda.device(call.device):
                request: Request[Any] = Request(self._group._handle, operation, memory)
                unstage(call.staged)
                return CudaWork(tensors, [request], call.device)
        request = Request(self._group._handle, operation, memory)
        if kind == _abi.SEND:
            return Work(tensors, [request])
        work = Reception(tensors, [request], call.staged)
        work.members = self.members
        return work

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> Work:
        return self._message(_abi.SEND, tensors, dstRank, tag)

    def recv(self, tensors: Tensors, srcRank: int, tag: int) -> Work:
        return self._message(_abi.RECEIVE, tensors, srcRank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self._message(_abi.RECEIVE, tensors, None, tag)

"""PyTorch's collectives and messages, as calls on a group."""

import functools
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _abi
from .._errors import Error, InvalidError, UnsupportedError
from .._group import Group
from .._request import Request
from . import NAME, cuda, sparse
from .call import Call, concatenated, readable
from .dynamo import untraced
from .work import Completers, Reception, Started, Work

Tensors = list[Tensor]

_c10d: Any = torch._C._distributed_c10d
_profiling = torch.autograd._profiler_enabled


def _profiled(title: str, call: Call, launch: Callable[[], Work]) -> Work:
    """An event in `torch.profiler` that lasts until the call has ended."""
    event = torch.autograd._record_function_with_args_enter(f"{NAME}:{title}", *call.tensors[:1])
    try:
        work = launch()
    except BaseException:
        torch.autograd._record_function_with_args_exit(event)
        raise
    torch.ops.profiler._call_end_callbacks_on_jit_fut(event, work.get_future())
    return work


def _collective(title: str, defaults: Callable[[], Any]) -> Callable[[Callable[..., None]], Any]:
    """Makes a method that takes PyTorch's arguments out of one that describes a `Call`."""

    def decorate(describe: Callable[..., None]) -> Callable[..., Work]:
        arity = describe.__code__.co_argcount - 3  # Without self, the call and the options.

        @functools.wraps(describe)
        def method(self: "Operations", *arguments: Any, opts: Any = None) -> Work:
            group = self._group
            try:
                if len(arguments) > arity:
                    opts = arguments[arity]
                elif opts is None:
                    opts = defaults()
                limit, started = opts.timeout.total_seconds(), opts.asyncOp
                stream = self._streams.follow if started else cuda.current_stream
                call = Call(limit if limit > 0 else self._timeout, stream)
                describe(self, call, *arguments[:arity], opts)
            except Exception as error:
                if not group.revoked:
                    group._refuse(error)
                raise
            self._sequence += 1
            launch = self._start if started else self._run
            if _profiling():
                return _profiled(title, call, lambda: launch(group, call))
            return launch(group, call)

        return method

    return decorate


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise InvalidError(f"groupcomm takes one tensor from each rank, not {len(items)}")
    return items[0]


def _expect(what: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise InvalidError(f"{what} is {found}, but must be {wanted}")


@untraced
class Operations:
    """The backend's methods that communicate."""

    members: tuple[int, ...]

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._entered: Group | None = None
        self._absence: Error = InvalidError("the process group has no members")
        self._sequence = 0
        self._completers = Completers()
        self._streams = cuda.SideStreams()

    @property
    def _group(self) -> Group:
        if not (group := self._entered):
            raise type(self._absence)(*self._absence.args)
        return group

    def _stop_threads(self, wait: bool) -> None:
        self._completers.futures.stop(wait)
        self._completers.results.stop(wait)

    def _run(self, group: Group, call: Call) -> Work:
        for operation in call.operations:
            group._issue(operation, call.tensors)
        if call.staging:
            call.staging.copy_back()
        return Work(call.outputs)

    def _start(self, group: Group, call: Call) -> Work:
        memory = call.memory()
        if call.staging:
            call.staging.defer()
        requests = [group.start._issue(each, memory) for each in call.operations]
        return Started(call, requests, self._completers)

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

    @_collective("barrier", _c10d.BarrierOptions)
    def barrier(self, call: Call, opts: Any) -> None:
        call.operations.append(_abi.barrier(call.timeout))

    @_collective("broadcast", _c10d.BroadcastOptions)
    def broadcast(self, call: Call, tensors: Tensors, opts: Any) -> None:
        tensor = _only(tensors)
        if opts.rootRank == self._group.rank:
            call.outputs.append(tensor)
            buffer = readable(tensor)
        else:
            buffer = call.writable(tensor)
        call.add(_abi.BROADCAST, buffer, buffer, buffer.numel(), root=opts.rootRank)

    def monitored_barrier(self, opts: Any = None, wait_all_ranks: bool = False) -> None:
        """Any barrier that times out names the absent ranks."""
        limit = opts if isinstance(opts, timedelta) else opts and opts.timeout
        seconds = -1 if limit is None else limit.total_seconds()
        self._group.barrier(timeout=self._timeout if seconds < 0 else max(seconds, 0.001))

    def _allreduce_sparse(self, call: Call, tensor: Tensor, op: Any) -> None:
        """It runs at once, even if asked to start, since its lengths must be learned first."""
        if op.op != dist.ReduceOp.SUM:
            raise UnsupportedError(f"sparse tensors can only be summed, and have no {op.op}")

        def allgather(own: Tensor, rows: list[int]) -> Tensor:
            part = Call(call.timeout, call.stream)
            whole = own.new_empty(sum(rows), *own.shape[1:])
            counts = [count * own.shape[1:].numel() for count in rows]
            part.add(_abi.ALLGATHER, own, whole, own.numel(), recv_counts=counts)
            self._run(self._group, part)
            return whole

        total = sparse.allreduce(tensor, self._group.size, allgather)
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            tensor.copy_(total)
        call.outputs.append(tensor)

    def _allreduce(self, call: Call, tensor: Tensor, op: Any) -> None:
        if tensor.is_sparse:
            self._allreduce_sparse(call, tensor, op)
        else:
            buffer = call.writable(tensor, read=True)
            call.add(_abi.ALLREDUCE, buffer, buffer, buffer.numel(), op)

    @_collective("all_reduce", _c10d.AllreduceOptions)
    def allreduce(self, call: Call, tensors: Tensors, opts: Any) -> None:
        self._allreduce(call, _only(tensors), opts.reduceOp)

    allreduce_sparse = allreduce

    @_collective("quantised_all_reduce", _c10d.AllreduceOptions)
    def quantised_average(
        self, call: Call, tensor: Tensor, residual: Tensor | None, opts: Any
    ) -> None:
        """For the hook in `groupcomm.ddp`. PyTorch has no such collective."""
        buffer = call.writable_as(tensor, torch.float32)
        kind, op = _abi.QUANTISED_ALLREDUCE, dist.ReduceOp(dist.ReduceOp.AVG)
        call.add(kind, buffer, buffer, buffer.numel(), op, residual=residual)

    @_collective("all_reduce", _c10d.AllreduceCoalescedOptions)
    def allreduce_coalesced(self, call: Call, tensors: Tensors, opts: Any) -> None:
        for tensor in tensors:
            self._allreduce(call, tensor, opts.reduceOp)

    @_collective("reduce", _c10d.ReduceOptions)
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

    @_collective("all_gather", _c10d.AllgatherOptions)
    def allgather(self, call: Call, outputs: list[Tensors], inputs: Tensors, opts: Any) -> None:
        self._allgather(call, _only(outputs), _only(inputs))

    @_collective("all_gather", _c10d.AllgatherOptions)
    def allgather_coalesced(
        self, call: Call, outputs: list[Tensors], inputs: Tensors, opts: Any
    ) -> None:
        for blocks, tensor in zip(zip(*outputs, strict=True), inputs, strict=True):
            self._allgather(call, list(blocks), tensor)

    def _allgather_single(self, call: Call, output: Tensor, tensor: Tensor) -> None:
        _expect("the output's size", output.numel(), tensor.numel() * self._group.size)
        call.add(_abi.ALLGATHER, readable(tensor), call.writable(output), tensor.numel())

    @_collective("all_gather", _c10d.AllgatherOptions)
    def all_gather_single(self, call: Call, output: Tensor, tensor: Tensor, opts: Any) -> None:
        self._allgather_single(call, output, tensor)

    @_collective("all_gather", _c10d.AllgatherOptions)
    def all_gather_single_coalesced(
        self, call: Call, outputs: Tensors, inputs: Tensors, opts: Any
    ) -> None:
        for output, tensor in zip(outputs, inputs, strict=True):
            self._allgather_single(call, output, tensor)

    @_collective("reduce_scatter", _c10d.ReduceScatterOptions)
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

    @_collective("reduce_scatter", _c10d.ReduceScatterOptions)
    def reduce_scatter_single(self, call: Call, output: Tensor, tensor: Tensor, opts: Any) -> None:
        self._reduce_scatter_single(call, output, tensor, opts.reduceOp)

    @_collective("reduce_scatter", _c10d.ReduceScatterOptions)
    def reduce_scatter_single_coalesced(
        self, call: Call, outputs: Tensors, inputs: Tensors, opts: Any
    ) -> None:
        for output, tensor in zip(outputs, inputs, strict=True):
            self._reduce_scatter_single(call, output, tensor, opts.reduceOp)

    @_collective("gather", _c10d.GatherOptions)
    def gather(self, call: Call, outputs: list[Tensors], inputs: Tensors, opts: Any) -> None:
        tensor, root, recv, counts = _only(inputs), opts.rootRank, None, None
        if root == self._group.rank:
            counts = self._counts(_only(outputs), tensor)
            recv = call.writable_blocks(outputs[0])
        call.add(_abi.GATHER, readable(tensor), recv, tensor.numel(), None, root, None, counts)

    @_collective("gather", _c10d.GatherOptions)
    def gather_single(self, call: Call, output: Tensor, tensor: Tensor, opts: Any) -> None:
        recv = None
        if opts.rootRank == self._group.rank:
            _expect("the output's size", output.numel(), tensor.numel() * self._group.size)
            recv = call.writable(output)
        call.add(_abi.GATHER, readable(tensor), recv, tensor.numel(), root=opts.rootRank)

    @_collective("scatter", _c10d.ScatterOptions)
    def scatter(self, call: Call, outputs: Tensors, inputs: list[Tensors], opts: Any) -> None:
        output, root, send, counts = _only(outputs), opts.rootRank, None, None
        if root == self._group.rank:
            counts = self._counts(_only(inputs), output)
            send = concatenated(inputs[0])
        call.add(_abi.SCATTER, send, call.writable(output), output.numel(), None, root, counts)

    @_collective("all_to_all", _c10d.AllToAllOptions)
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

    @_collective("all_to_all", _c10d.AllToAllOptions)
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
        group = self._group
        if rank is not None and not 0 <= rank < group.size:
            raise InvalidError(f"there is no rank {rank} in a group of {group.size}")
        call, tensor = Call(self._timeout, cuda.current_stream), _only(tensors)
        if kind == _abi.SEND:
            call.outputs.append(tensor)
            # On its stream, it could be overtaken by a later message from elsewhere.
            buffer = readable(tensor).detach().cpu() if tensor.is_cuda else readable(tensor)
        else:
            buffer = call.writable_on_host(tensor)
        peer = _abi.ANY if rank is None else self.members[rank]
        call.add(kind, buffer, buffer, buffer.numel(), root=peer, tag=tag)

        def launch() -> Work:
            if call.staging:
                call.staging.defer()
            request: Request[Any] = Request(group._handle, call.operations[0], call.memory())
            if kind == _abi.SEND:
                return Started(call, [request], None)
            work = Reception(call, [request], None)
            work.members = self.members
            return work

        if not _profiling():
            return launch()
        title = "send" if kind == _abi.SEND else "recvAnySource" if rank is None else "recv"
        return _profiled(title, call, launch)

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> Work:
        return self._message(_abi.SEND, tensors, dstRank, tag)

    def recv(self, tensors: Tensors, srcRank: int, tag: int) -> Work:
        return self._message(_abi.RECEIVE, tensors, srcRank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self._message(_abi.RECEIVE, tensors, None, tag)

"""One call of PyTorch's, as operations on contiguous memory."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _abi
from .._errors import InvalidError, UnsupportedError
from . import cuda

_ELEMENTS = {
    torch.int8: _abi.number(_abi.INT8),
    torch.uint8: _abi.number(_abi.UINT8),
    torch.int16: _abi.number(_abi.INT16),
    torch.uint16: _abi.number(_abi.UINT16),
    torch.int32: _abi.number(_abi.INT32),
    torch.uint32: _abi.number(_abi.UINT32),
    torch.int64: _abi.number(_abi.INT64),
    torch.uint64: _abi.number(_abi.UINT64),
    torch.float16: _abi.number(_abi.FLOAT16),
    torch.bfloat16: _abi.number(_abi.BFLOAT16),
    torch.float32: _abi.number(_abi.FLOAT32),
    torch.float64: _abi.number(_abi.FLOAT64),
    torch.bool: _abi.BOOLEAN,
    torch.complex32: _abi.complex_number(_abi.FLOAT16, 4),
    torch.complex64: _abi.complex_number(_abi.FLOAT32, 8),
    torch.complex128: _abi.complex_number(_abi.FLOAT64, 16),
}
_OPS = {
    dist.ReduceOp.SUM: _abi.SUM,
    dist.ReduceOp.PRODUCT: _abi.PROD,
    dist.ReduceOp.MIN: _abi.MIN,
    dist.ReduceOp.MAX: _abi.MAX,
    dist.ReduceOp.AVG: _abi.AVG,
    dist.ReduceOp.BAND: _abi.AND,
    dist.ReduceOp.BOR: _abi.OR,
    dist.ReduceOp.BXOR: _abi.XOR,
}
_PREMUL_SUM = dist.ReduceOp.RedOpType.PREMUL_SUM


def _is_plain(tensor: Tensor) -> bool:
    """Whether the tensor's memory holds just its values, in order."""
    if tensor.layout is not torch.strided:
        raise UnsupportedError(f"this call takes dense tensors, not {tensor.layout}")
    return tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()


def readable(tensor: Tensor) -> Tensor:
    if _is_plain(tensor):
        return tensor
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def _check_alike(tensors: Sequence[Tensor]) -> None:
    first = tensors[0]
    for other in tensors[1:]:
        if other.dtype != first.dtype or other.device != first.device:
            raise InvalidError(
                f"one call has both {first.dtype} on {first.device} and "
                f"{other.dtype} on {other.device}"
            )


def concatenated(tensors: Sequence[Tensor]) -> Tensor:
    _check_alike(tensors)
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def _premultiplied(tensor: Tensor, op: Any) -> Tensor:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        raise InvalidError(f"PREMUL_SUM takes floating-point tensors, not {tensor.dtype}")
    factor = op.__getstate__()[1]
    if isinstance(factor, Tensor):
        factor = factor.detach().reshape(()).to(tensor.device)
    return tensor.detach() * factor


class Staging:
    """The caller's tensors that a call cannot write directly, each with its stand-in."""

    def __init__(self) -> None:
        self.pairs: list[tuple[Tensor, Tensor]] = []
        self._after: Any = None

    def defer(self) -> None:
        """Prepares for `copy_back` from any thread and stream."""
        tensor = self.pairs[0][0]
        if tensor.is_cuda:
            self._after = cuda.mark(tensor.device)

    def copy_back(self) -> None:
        device = self.pairs[0][0].device
        # Inference mode writes to parameters and inference tensors alike.
        with (
            cuda.completed(device, self._after) if self._after else contextlib.nullcontext(),
            torch.inference_mode(),
        ):
            for tensor, stand_in in self.pairs:
                tensor.copy_(stand_in.view(tensor.shape))


class Call:
    """Collects operations. A tensor that is not contiguous gets a stand-in that is."""

    __slots__ = ("operations", "outputs", "staging", "stream", "tensors", "timeout")

    def __init__(self, timeout: float, stream: Callable[[torch.device], int]) -> None:
        """`stream` gives the stream for a GPU, behind the program's work so far."""
        self.timeout = timeout
        self.stream = stream
        self.operations: list[_abi.Operation] = []
        self.tensors: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.staging: Staging | None = None

    def memory(self) -> list[torch.UntypedStorage]:
        """What a request must hold. A tensor would not do, since it can be given other memory."""
        return [tensor.untyped_storage() for tensor in self.tensors]

    def _stage(self, tensor: Tensor, stand_in: Tensor) -> Tensor:
        self.outputs.append(tensor)
        self.staging = self.staging or Staging()
        self.staging.pairs.append((tensor, stand_in))
        return stand_in

    def writable(self, tensor: Tensor, read: bool = False) -> Tensor:
        if _is_plain(tensor):
            self.outputs.append(tensor)
            return tensor
        return self._stage(tensor, readable(tensor) if read else tensor.new_empty(tensor.shape))

    def writable_on_host(self, tensor: Tensor) -> Tensor:
        """For a receive, which on a stream would hold up a later send."""
        if not tensor.is_cuda:
            return self.writable(tensor, read=True)
        return self._stage(tensor, readable(tensor).detach().cpu())

    def writable_as(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        """The tensor's values in `dtype`, to read and write."""
        if tensor.dtype == dtype:
            return self.writable(tensor, read=True)
        return self._stage(tensor, readable(tensor).to(dtype))

    def writable_blocks(self, tensors: Sequence[Tensor]) -> Tensor:
        """One tensor whose consecutive blocks end up in `tensors`."""
        _check_alike(tensors)
        counts = [tensor.numel() for tensor in tensors]
        whole = tensors[0].new_empty(sum(counts))
        for tensor, block in zip(tensors, whole.split(counts), strict=True):
            self._stage(tensor, block)
        return whole

    def add(
        self,
        kind: int,
        send: Tensor | None,
        recv: Tensor | None,
        count: int,
        op: Any = None,
        root: int = 0,
        send_counts: Sequence[int] | None = None,
        recv_counts: Sequence[int] | None = None,
        tag: int = 0,
        residual: Tensor | None = None,
    ) -> None:
        code = 0
        if op is not None and not (code := _OPS.get(op.op, 0)):
            if op.op != _PREMUL_SUM or send is None:
                raise UnsupportedError(f"groupcomm has no {op.op}")
            code, send = _abi.SUM, _premultiplied(send, op)
        if send is recv and send is not None:
            tensors = [send]
        else:
            tensors = [tensor for tensor in (send, recv) if tensor is not None]
            _check_alike(tensors)
        tensor = tensors[0]
        element = _ELEMENTS.get(tensor.dtype) or _abi.opaque(
            tensor.element_size(), str(tensor.dtype).removeprefix("torch.")
        )
        stream = None
        if not tensor.is_cpu:
            if not tensor.is_cuda:
                raise UnsupportedError(f"groupcomm takes CPU and CUDA tensors, not {tensor.device}")
            stream = self.stream(tensor.device)
        self.tensors += tensors
        if residual is not None:
            self.tensors.append(residual)
        self.operations.append(
            (
                kind,
                0 if send is None else send.data_ptr(),
                0 if recv is None else recv.data_ptr(),
                count * element.parts,
                element.type,
                code and element.translate(code),
                root,
                None if send_counts is None else element.pack(send_counts),
                None if recv_counts is None else element.pack(recv_counts),
                stream,
                tag,
                0 if residual is None else residual.data_ptr(),
                self.timeout,
            )
        )

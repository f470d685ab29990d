"""One call of PyTorch's, as operations on contiguous memory."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _abi
from .._errors import InvalidError, UnsupportedError
from .work import Staged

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


def _is_plain(tensor: Tensor) -> bool:
    """Whether the tensor's memory holds just its values, in order."""
    if tensor.layout is not torch.strided:
        raise UnsupportedError(f"groupcomm takes dense tensors, not {tensor.layout}")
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


class Call:
    """Collects operations. A tensor that is not contiguous gets a stand-in that is."""

    __slots__ = ("device", "operations", "outputs", "staged", "tensors", "timeout")

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.device: torch.device | None = None  # Unless it is the CPU.
        self.operations: list[_abi.Operation] = []
        self.tensors: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.staged: Staged = []

    def memory(self) -> list[torch.UntypedStorage]:
        """What a request must hold. A tensor would not do, since it can be given other memory."""
        return [tensor.untyped_storage() for tensor in self.tensors]

    def writable(self, tensor: Tensor, read: bool = False) -> Tensor:
        self.outputs.append(tensor)
        if _is_plain(tensor):
            return tensor
        stand_in = readable(tensor) if read else tensor.new_empty(tensor.shape)
        self.staged.append((tensor, stand_in))
        return stand_in

    def writable_blocks(self, tensors: Sequence[Tensor]) -> Tensor:
        """One tensor whose consecutive blocks end up in `tensors`."""
        _check_alike(tensors)
        counts = [tensor.numel() for tensor in tensors]
        whole = tensors[0].new_empty(sum(counts))
        self.outputs += tensors
        self.staged += zip(tensors, whole.split(counts), strict=True)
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
    ) -> None:
        tensors = [tensor for tensor in (send, recv) if tensor is not None]
        if send is not recv:
            _check_alike(tensors)
        tensor = tensors[0]
        element = _ELEMENTS.get(tensor.dtype) or _abi.opaque(
            tensor.element_size(), str(tensor.dtype).removeprefix("torch.")
        )
        stream = None
        if not tensor.is_cpu:
            if not tensor.is_cuda:
                raise UnsupportedError(f"groupcomm takes CPU and CUDA tensors, not {tensor.device}")
            self.device = tensor.device
            stream = torch.cuda.current_stream(self.device).cuda_stream
        code = 0
        if op is not None:
            if not (code := _OPS.get(op.op, 0)):
                raise UnsupportedError(f"groupcomm has no {op.op}")
            code = element.translate(code)
        self.tensors += tensors
        self.operations.append(
            (
                kind,
                0 if send is None else send.data_ptr(),
                0 if recv is None else recv.data_ptr(),
                count * element.parts,
                element.type,
                code,
                root,
                None if send_counts is None else element.pack(send_counts),
                None if recv_counts is None else element.pack(recv_counts),
                stream,
                tag,
                self.timeout,
            )
        )

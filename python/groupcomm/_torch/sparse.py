"""The sum of sparse tensors, such as an embedding's gradients."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._errors import MismatchError

Allgather = Callable[[Tensor, list[int]], Tensor]
"""Joins the ranks' tensors, which have the given numbers of rows."""


def allreduce(tensor: Tensor, size: int, allgather: Allgather) -> Tensor:
    """The sum, which is added up on the host, so that every rank gets the same bits."""
    own = tensor.detach().coalesce().cpu()
    shape = own.sparse_dim(), *own.shape
    headers = allgather(torch.tensor([[own._nnz(), hash(shape)]], device="cpu"), [1] * size)
    rows, shapes = headers.t().tolist()
    for rank, other in enumerate(shapes):
        if other != hash(shape):
            raise MismatchError(
                f"rank {rank}'s sparse tensor differs from this one, which has the shape "
                f"{tuple(own.shape)} and {own.sparse_dim()} sparse dimensions"
            )
    indices = allgather(own.indices().t().contiguous(), rows).t()
    values = allgather(own.values().contiguous(), rows)
    whole = torch.sparse_coo_tensor(indices, values, own.shape, device="cpu", check_invariants=True)
    return whole.coalesce().to(tensor.device)

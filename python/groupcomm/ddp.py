"""A communication hook for `DistributedDataParallel` on slow links.

model = DistributedDataParallel(network)
model.register_comm_hook(QuantisedState(), quantised_hook)
"""

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

from ._errors import InvalidError
from ._torch import NAME
from ._torch.backend import backend_of

__all__ = ["QuantisedState", "quantised_hook"]


class QuantisedState:
    """What `quantised_hook` keeps for one model on one rank.

    `process_group` is the one that DDP was given. Without it, each step uses the default one.
    """

    residuals: dict[Tensor, Tensor]
    """By parameter: what rounding has held back from its gradients, flat and in float32."""

    def __init__(
        self, process_group: dist.ProcessGroup | None = None, *, error_feedback: bool = True
    ) -> None:
        self.process_group, self.error_feedback = process_group, error_feedback
        self.residuals = {}
        # By bucket: its residual, and the views of it that its parameters were given.
        self._buckets: dict[int, tuple[Tensor, tuple[Tensor, ...]]] = {}

    def _residual_of(self, bucket: dist.GradBucket) -> Tensor:
        parameters = bucket.parameters()
        if known := self._buckets.get(bucket.index()):
            whole, views = known
            if list(map(id, views)) == [id(self.residuals.get(each)) for each in parameters]:
                return whole
        # DDP regroups the parameters after its first step. Each takes its residual along.
        whole = torch.zeros_like(bucket.buffer(), dtype=torch.float32)
        views = whole.split([each.numel() * (1 + each.is_complex()) for each in parameters])
        for parameter, view in zip(parameters, views, strict=True):
            if parameter in self.residuals:
                view.copy_(self.residuals[parameter])
            self.residuals[parameter] = view
        self._buckets[bucket.index()] = whole, views
        return whole


def quantised_hook(state: QuantisedState, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """Averages a bucket of CPU gradients with the quantised allreduce; a sparse one, exactly."""
    gradients = bucket.buffer()
    if gradients.is_sparse:
        return allreduce_hook(state.process_group, bucket)  # type: ignore[arg-type]
    if not (backend := backend_of(state.process_group)):
        raise InvalidError(f'quantised_hook needs a process group with the backend "{NAME}"')
    residual = state._residual_of(bucket) if state.error_feedback else None
    future: torch.futures.Future[list[Tensor]] = backend.quantised_average(
        gradients, residual
    ).get_future()
    return future.then(lambda ended: ended.value()[0])

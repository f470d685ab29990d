"""A process group for torchft, in place of its `ProcessGroupGloo` or `ProcessGroupNCCL`."""

import logging
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torchft.process_group import ProcessGroupWrapper

from ._errors import (
    AbortedError,
    DriverError,
    Error,
    EvictedError,
    MembershipError,
    TimeoutError,
    TransportError,
)
from ._torch import NAME, check_version
from ._torch.backend import Backend, connect
from ._torch.process_group import ProcessGroup
from ._torch.work import Future, Work

__all__ = ["ProcessGroupGroupcomm"]

# What a new quorum can mend.
_LOSSES = (AbortedError, DriverError, EvictedError, MembershipError, TimeoutError, TransportError)


class _Verdict:
    """One quorum's first loss. An operation that ends late cannot spoil the next quorum's."""

    error: Error | None = None

    def record(self, cause: Exception) -> None:
        if not self.error:
            self.error = AbortedError(f"the process group was aborted: {cause}")
            self.error.__cause__ = cause
            logging.getLogger(__name__).warning("%s", self.error)


class _Allreduce(Work):
    """Records a loss instead of raising it. Without `work`, the loss came before the start."""

    def __init__(self, work: Any, tensors: list[torch.Tensor], verdict: _Verdict) -> None:
        super().__init__(tensors)
        self._work, self._verdict = work, verdict

    def wait(self, timeout: timedelta | None = None) -> bool:
        try:
            return self._work is not None and self._work.wait(timeout)
        except _LOSSES as error:
            self._verdict.record(error)
            return False

    def is_completed(self) -> bool:
        return self._work is None or self._work.is_completed()

    def exception(self) -> Error | None:  # type: ignore[override]
        return self._verdict.error if self._work is None else self._work.exception()

    def get_future(self) -> Future:
        if self._work is None:
            return super().get_future()
        future: Future = self._work.get_future().then(lambda _: self.result())
        return future


class ProcessGroupGroupcomm(ProcessGroupWrapper):
    """Each quorum becomes a job of its own, whose driver runs in its rank 0.

    A lost replica makes neither `configure` nor `allreduce` raise, since torchft's
    `DistributedDataParallel` would not survive that. The tensor is then undefined, `wait` gives
    False, and `errored` has the manager drop the step. Other operations and other failures raise.
    """

    def __init__(self, timeout: timedelta = timedelta(seconds=60)) -> None:
        check_version()
        super().__init__(timeout)
        self._backend: Backend | None = None
        self._verdict = _Verdict()

    def _create_pg(self, store: dist.Store, rank: int, world_size: int) -> Any:
        self._backend = connect(store, rank, world_size, self._timeout)
        return ProcessGroup(self._backend, store, None)

    def configure(self, *arguments: Any, **keywords: Any) -> None:
        self._verdict = _Verdict()
        try:
            super().configure(*arguments, **keywords)
        except (dist.DistError, *_LOSSES) as error:
            self._verdict.record(error)

    def getBackendName(self) -> str:
        return f"torchft-{NAME}"

    def allreduce(self, tensors: list[torch.Tensor], opts: Any) -> dist.Work:
        if not hasattr(opts, "reduceOp"):  # Older PyTorch would hide the short form's error type.
            op, opts = opts, dist.AllreduceOptions()
            opts.reduceOp = op
        verdict, work = self._verdict, None
        try:
            if not verdict.error:
                work = super().allreduce(tensors, opts)
        except _LOSSES as error:
            verdict.record(error)
        return _Allreduce(work, tensors, verdict)

    def abort(self, errored: bool = True) -> None:
        if errored:
            self._verdict.error = AbortedError("the process group was aborted")
        elif self._backend:  # A slower replica may still be in the last collective.
            self._backend.release()
        super().abort(errored)

    def shutdown(self) -> None:
        if self._backend:
            self._backend.release()
        super().shutdown()

    def set_timeout(self, timeout: timedelta) -> None:
        super().set_timeout(timeout)
        if self._backend:
            self._backend.set_timeout(timeout)

    def errored(self) -> Error | None:
        """Why this rank's results since `configure` may be wrong.

        A loss after its last allreduce does not count: the others may have applied that step.
        """
        return self._verdict.error

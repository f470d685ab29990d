"""A process group for torchft, in place of its `ProcessGroupGloo` or `ProcessGroupNCCL`."""

from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torchft.process_group import ProcessGroupWrapper

from ._errors import Error
from ._torch import NAME, check_version
from ._torch.backend import Backend, connect
from ._torch.process_group import ProcessGroup

__all__ = ["ProcessGroupGroupcomm"]


class ProcessGroupGroupcomm(ProcessGroupWrapper):
    """Each quorum becomes a job of its own, whose driver runs in its rank 0."""

    def __init__(self, timeout: timedelta = timedelta(seconds=60)) -> None:
        check_version()
        super().__init__(timeout)
        self._backend: Backend | None = None

    def _create_pg(self, store: dist.Store, rank: int, world_size: int) -> Any:
        self._backend = connect(store, rank, world_size, self._timeout)
        return ProcessGroup(self._backend, store, None)

    def getBackendName(self) -> str:
        return f"torchft-{NAME}"

    def abort(self, errored: bool = True) -> None:
        if self._backend and not errored:  # A slower replica may still be in the last collective.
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
        """The failure of a collective, which makes the manager ask for a new quorum."""
        return self._backend.failure() if self._backend else None

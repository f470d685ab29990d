"""What an operation returns to PyTorch."""

import queue
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from .._errors import Error
from .._request import Request, wait_any

# Each pair is a tensor of the caller's, and the contiguous one that stands in for it.
Staged = list[tuple[torch.Tensor, torch.Tensor]]


def unstage(staged: Staged) -> None:
    with torch.inference_mode():  # It writes to parameters and inference tensors alike.
        for tensor, stand_in in staged:
            tensor.copy_(stand_in.view(tensor.shape))


class Completer:
    """Completes futures, in order, on a thread of its own, where their callbacks may wait."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def submit(self, job: Callable[[], None]) -> None:
        if threading.current_thread() is self._thread:
            job()  # A callback that waits for a queued job would wait for itself.
            return
        with self._lock:
            if not self._thread:
                self._thread = threading.Thread(target=self._serve, name="groupcomm", daemon=True)
                self._thread.start()
            self._jobs.put(job)

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # It holds tensors.

    def stop(self) -> None:
        thread = self._thread
        if thread and thread is not threading.current_thread():
            self._jobs.put(None)
            thread.join()
            self._thread = None


class Work(dist.Work):
    """Host operations, which progress without Python; or none, if they have ended already."""

    def __init__(
        self,
        outputs: list[torch.Tensor],
        requests: Sequence[Request[Any]] = (),
        staged: Staged | None = None,
        completer: Completer | None = None,
    ) -> None:
        super().__init__()
        self._outputs = outputs
        self._requests = requests
        self._staged = staged
        self._completer = completer
        self._future: torch.futures.Future[Any] | None = None
        self._lock = threading.Lock()

    def wait(self, timeout: timedelta | None = None) -> bool:
        for request in self._requests:
            request.wait(timeout.total_seconds() if timeout else None)
        if self._staged:
            with self._lock:
                unstage(self._staged)
                self._staged.clear()
        return True

    def exception(self) -> Error | None:  # type: ignore[override]
        try:
            if all(request.test() for request in self._requests):
                self.wait()
        except Error as error:
            return error
        return None

    def is_completed(self) -> bool:
        ended = all(request.test() for request in self._requests)
        if ended:
            self.exception()  # Whoever sees the end may read the outputs.
        return ended

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def get_future(self) -> torch.futures.Future[Any]:
        if self._future is not None:
            return self._future
        # Only a callback can fail a future in a way that C++ callers such as DDP understand.
        ended: torch.futures.Future[None] = torch.futures.Future()
        future = self._future = ended.then(lambda _: self.result())

        def complete() -> None:
            for request in self._requests:
                wait_any([request])  # Unlike wait(), it leaves a failure for the future to report.
            ended.set_result(None)

        if self._completer:
            self._completer.submit(complete)
        else:
            # Messages end in any order, and one's callback may wait for another's future.
            runs_here = all(request.test() for request in self._requests)
            complete() if runs_here else threading.Thread(target=complete, daemon=True).start()
        return future


class Reception(Work):
    """A receive, which knows its sender."""

    members: tuple[int, ...]

    def _source_rank(self) -> int:
        return self.members.index(self._requests[0].wait().source)

    source_rank = _source_rank


class CudaWork(Work):
    """Operations on a CUDA stream. As with NCCL, to wait is to order the current stream."""

    def __init__(
        self, outputs: list[torch.Tensor], requests: Sequence[Request[Any]], device: torch.device
    ) -> None:
        super().__init__(outputs, requests)
        self._device = device
        self._event = torch.cuda.current_stream(device).record_event()

    def wait(self, timeout: timedelta | None = None) -> bool:
        torch.cuda.current_stream(self._device).wait_event(self._event)
        # A failure that is not known yet has revoked the group, so a later call raises it.
        if timeout or all(request.test() for request in self._requests):
            super().wait(timeout)
        return True

    def get_future(self) -> torch.futures.Future[Any]:
        future: torch.futures.Future[Any] = torch.futures.Future(devices=[self._device])
        future.set_result(self.result())
        return future

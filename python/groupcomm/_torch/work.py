"""What an operation returns to PyTorch."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeAlias

import torch
import torch.distributed as dist

from .._errors import Error, TimeoutError
from .._request import Request, wait_any
from .call import Call
from .completer import Completer
from .dynamo import untraced

Future: TypeAlias = "torch.futures.Future[Any]"

_SUCCESS, _TIMEOUT, _COMM_ERROR = range(3)  # PyTorch's WorkResult.


class _ThisThread(threading.local):
    work: "Callable[[], Work | None] | None" = None  # The last that it made.
    completing = False  # It is in a future's callback.


latest = _ThisThread()


class Completers:
    """One group's threads."""

    def __init__(self) -> None:
        self.futures = Completer()
        # The flight recorder asks for every result, and the program's own wait mostly gives it.
        self.results = Completer(delay=0.01)


@untraced
class Work(dist.Work):
    """A call that has succeeded already."""

    def __init__(self, outputs: list[torch.Tensor]) -> None:
        super().__init__()
        self._outputs = outputs
        latest.work = weakref.ref(self)

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def exception(self) -> Error | None:  # type: ignore[override]
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def _new_future(self) -> Future:
        devices = {tensor.device for tensor in self._outputs if tensor.is_cuda}
        return torch.futures.Future(devices=list(devices))

    def get_future(self) -> Future:
        future = self._new_future()
        future.set_result(self._outputs)
        return future

    def get_future_result(self) -> Future:
        return _SUCCEEDED


_SUCCEEDED: Future = torch.futures.Future()
_SUCCEEDED.set_result(_SUCCESS)


class _Outcome:
    """The future of `get_future_result`. It holds no tensors, since its thread may be late."""

    def __init__(self, requests: Sequence[Request[Any]]) -> None:
        self.future: Future = torch.futures.Future()
        self._requests = requests
        self._lock = threading.RLock()  # A callback may wait for the work.
        self._claimed = False

    def complete(self) -> None:
        result = _SUCCESS
        try:
            for request in self._requests:
                request.wait()
        except Error as error:
            result = _TIMEOUT if isinstance(error, TimeoutError) else _COMM_ERROR
        with self._lock:
            if not self._claimed:
                self._claimed = True
                self.future.set_result(result)


@untraced
class Started(Work):
    """Operations in progress, which need no Python to get on."""

    _future: "Future | None" = None
    _ended: "Future | None" = None  # The future's parent, until a thread takes it to complete.
    _delivered: threading.Event | None = None  # Set after the future's callbacks.
    _outcome: _Outcome | None = None
    _seen_to_end = False

    def __init__(
        self, call: Call, requests: Sequence[Request[Any]], completers: Completers | None
    ) -> None:
        """Without `completers`, it may end before what was started earlier."""
        super().__init__(call.outputs)
        self._requests = requests
        self._staging = call.staging
        self._completers = completers
        self._lock = threading.Lock()

    def _has_ended(self) -> bool:
        return all(request.test() for request in self._requests)

    def _collect(self, seconds: float | None = None) -> list[torch.Tensor]:
        for request in self._requests:
            request.wait(seconds)
        if self._staging:
            with self._lock:
                if self._staging:
                    self._staging.copy_back()
                    self._staging = None
        return self._outputs

    def _deliver(self) -> None:
        for request in self._requests:
            wait_any([request])  # Unlike wait(), it leaves a failure for the future to report.
        with self._lock:
            ended, self._ended = self._ended, None
        if ended is not None and self._delivered:
            nested, latest.completing = latest.completing, True
            # Callbacks run on the GPU that is current here, which on a new thread is GPU 0.
            gpu = next((tensor.device for tensor in self._outputs if tensor.is_cuda), None)
            try:
                with torch.cuda.device(gpu) if gpu else contextlib.nullcontext():
                    ended.set_result(None)
            finally:
                latest.completing = nested
                self._delivered.set()

    def _catch_up(self, seconds: float | None) -> None:
        """Has the futures tell what the caller is about to learn."""
        self._seen_to_end = True
        if self._outcome:
            self._outcome.complete()
        if not self._delivered:
            return
        # Callbacks may start collectives, so they run in order, on the completer.
        if latest.completing:
            self._deliver()
        elif not self._delivered.wait(seconds):
            raise TimeoutError(f"a future's callback is still in progress after {seconds:g} s")

    def wait(self, timeout: timedelta | None = None) -> bool:
        seconds = timeout.total_seconds() if timeout else None
        try:
            self._collect(seconds)
        except Error:
            if self._has_ended():
                self._catch_up(seconds)
            raise
        self._catch_up(seconds)
        return True

    def exception(self) -> Error | None:  # type: ignore[override]
        try:
            if self._has_ended():
                self._collect()
        except Error as error:
            return error
        return None

    def is_completed(self) -> bool:
        if not self._has_ended() or (self._future is not None and not self._future.done()):
            return False
        self.exception()  # Whoever sees the end may read the outputs.
        self._seen_to_end = True
        return True

    def _attend(self, job: Callable[[], None], completer: Completer | None) -> None:
        if self._seen_to_end or (not completer and self._has_ended()):
            job()
        elif completer:
            completer.submit(job)
        else:
            own = Completer()
            own.submit(job)
            own.stop(wait=False)

    def get_future(self) -> Future:
        with self._lock:
            if self._future is not None:
                return self._future
            # Only a callback can fail a future in a way that C++ callers such as DDP understand.
            self._ended = self._new_future()
            future = self._future = self._ended.then(lambda _: self._collect())
            self._delivered = threading.Event()
        self._attend(self._deliver, self._completers.futures if self._completers else None)
        return future

    def get_future_result(self) -> Future:
        if not self._outcome:
            self._outcome = _Outcome(self._requests)
            completer = self._completers.results if self._completers else None
            self._attend(self._outcome.complete, completer)
        return self._outcome.future


@untraced
class Reception(Started):
    """A receive, which knows its sender."""

    members: tuple[int, ...]

    def _source_rank(self) -> int:
        return self.members.index(self._requests[0].wait().source)

    source_rank = _source_rank

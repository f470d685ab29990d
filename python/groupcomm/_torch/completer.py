"""The threads that complete futures."""

import queue
import threading
import time
import weakref
from collections.abc import Callable

from .._task import after_leaving

Jobs = queue.SimpleQueue[Callable[[], None] | None]

_threads: "weakref.WeakSet[_Thread]" = weakref.WeakSet()


class _Thread(threading.Thread):
    def __init__(self, owner: "Completer", delay: float) -> None:
        super().__init__(name="groupcomm", daemon=True)
        self.owner, self.jobs, self._delay = owner, Jobs(), delay
        _threads.add(self)

    def run(self) -> None:
        while job := self.jobs.get():
            job()
            del job  # It holds tensors.
            if self._delay and self.jobs.empty():
                time.sleep(self._delay)


class Completer:
    """Runs jobs in order, on a thread of its own, where they may wait.

    With a `delay`, the thread wakes at most that often, which spares a stream of jobs the cost.
    """

    def __init__(self, delay: float = 0) -> None:
        self._delay = delay
        self._thread: _Thread | None = None
        self._lock = threading.Lock()

    def submit(self, job: Callable[[], None]) -> None:
        if getattr(threading.current_thread(), "owner", None) is self:
            job()  # A callback that waits for a queued job would wait for itself.
            return
        with self._lock:
            if not self._thread:
                self._thread = _Thread(self, self._delay)
                self._thread.start()
            self._thread.jobs.put(job)

    def stop(self, wait: bool) -> None:
        """Ends the thread after the jobs so far. A later job starts another."""
        with self._lock:
            thread, self._thread = self._thread, None
        if thread:
            thread.jobs.put(None)
            if wait and thread is not threading.current_thread():
                thread.join()


def _finish_all() -> None:
    """A thread that is inside PyTorch when the interpreter ends would abort the process."""
    for thread in list(_threads):
        thread.owner.stop(wait=False)
        if thread.is_alive():
            thread.join()


after_leaving.append(_finish_all)

"""The threads that complete futures."""

import queue
import threading
import time
from collections.abc import Callable


class Completer:
    """Runs jobs in order, on a thread of its own, where they may wait.

    With a `delay`, the thread wakes at most that often, which spares a stream of jobs the cost.
    """

    def __init__(self, delay: float = 0) -> None:
        self._delay = delay
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def submit(self, job: Callable[[], None]) -> None:
        if threading.current_thread() is self._thread:
            job()  # A callback that waits for a queued job would wait for itself.
            return
        with self._lock:
            if not self._thread:
                self._thread = threading.Thread(
                    target=self._serve, args=(self._jobs,), name="groupcomm", daemon=True
                )
                self._thread.start()
            self._jobs.put(job)

    def _serve(self, jobs: "queue.SimpleQueue[Callable[[], None] | None]") -> None:
        while job := jobs.get():
            job()
            del job  # It holds tensors.
            if self._delay and jobs.empty():
                time.sleep(self._delay)

    def stop(self, wait: bool) -> None:
        """Ends the thread after the jobs so far. A later job starts another."""
        with self._lock:
            thread, self._thread = self._thread, None
            self._jobs.put(None)
            self._jobs = queue.SimpleQueue()
        if wait and thread and thread is not threading.current_thread():
            thread.join()

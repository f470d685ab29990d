"""One thread at a time in a store, and waits that Ctrl-C can end."""

import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from .._waiting import SLICE, on_main_thread

T = TypeVar("T")


class _Errand:
    def __init__(self, call: Callable[[], Any]) -> None:
        self.call = call
        self.result: Any = None
        self.error: BaseException | None = None
        self.ended = False
        self.bell = threading.Lock()
        self.bell.acquire()


class Turns:
    """Nothing ends a store's wait, so the main thread has a helper wait in its place.

    If a signal's handler raises meanwhile, the call goes on, and the main thread's next turn comes
    after it. Unlike `abandonable`'s, the helper stays: a step of training cannot afford to start a
    thread, and from Python 3.12 on none can start at exit.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._main_has_turn = False  # If so, a further call of its own is a signal handler's.
        self._errands: queue.SimpleQueue[_Errand | None] = queue.SimpleQueue()
        self._unattended: _Errand | None = None
        self._helper = threading.Thread(target=self._help, name="groupcomm-kvstore", daemon=True)
        self._helper.start()

    def _run(self, errand: _Errand) -> None:
        try:
            with self._lock:
                errand.result = errand.call()
        except BaseException as error:  # noqa: BLE001  # The waiter raises it.
            errand.error = error
        errand.ended = True
        errand.bell.release()

    def _help(self) -> None:
        while errand := self._errands.get():
            self._run(errand)
            del errand

    def _await(self, errand: _Errand) -> None:
        while not errand.ended:
            errand.bell.acquire(timeout=SLICE)
            # Another thread's `finish` may have come first.
            if not self._helper.is_alive() and not errand.ended:
                self._run(errand)

    @property
    def busy(self) -> bool:
        if not self._lock.acquire(blocking=False):
            return True
        self._lock.release()
        return bool(self._unattended and not self._unattended.ended)

    def _catch_up(self, errand: _Errand | None) -> Any:
        """Waits for `errand`, if any. Its failure is raised even if its own caller has gone."""
        if not errand:
            return None
        self._await(errand)
        self._unattended = None
        if errand.error:
            raise errand.error
        return errand.result

    def take(self, call: Callable[[], T]) -> T:
        """Makes a `call` that does not wait for other nodes."""
        if self._needs_no_helper():
            with self._lock:
                return call()
        self._catch_up(self._unattended)
        try:
            self._main_has_turn = True
            with self._lock:
                return call()
        finally:
            self._main_has_turn = False

    def _needs_no_helper(self) -> bool:
        """The helper could not get a turn that the main thread has."""
        return self._main_has_turn or not on_main_thread()

    def wait(self, call: Callable[[], T]) -> T:
        if self._needs_no_helper():
            return self.take(call)
        self._catch_up(self._unattended)
        errand = _Errand(call)
        # In this order, an interrupt between the two cannot leave an errand that nobody runs.
        self._errands.put(errand)
        self._unattended = errand
        return self._catch_up(errand)  # A handler or `finish` may have cleared `_unattended`.

    def finish(self, call: Callable[[], None], patience: float | None) -> None:
        """Makes the last `call`. With `patience`, waits only that long, and raises no failure."""
        if self._main_has_turn and on_main_thread():
            self._errands.put(None)
            return self.take(call)
        errand, earlier = _Errand(call), self._unattended
        self._errands.put(errand)
        self._errands.put(None)
        self._unattended = None
        if patience is not None:
            errand.bell.acquire(timeout=patience)
            return
        self._await(errand)
        if error := (earlier and earlier.error) or errand.error:
            raise error

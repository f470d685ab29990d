"""Waits that Ctrl-C can end."""

import _signal  # type: ignore[import-not-found]  # signal.getsignal() takes microseconds.
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

SLICE = 0.05
"""Seconds between looks at pending signals."""


def on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def watchable() -> bool | None:
    """How a blocking call on a group can serve SIGINT.

    True: it will raise KeyboardInterrupt, so the extension may abort the group. False: Python does
    nothing about it on this thread. None: the program's own handler must run, to decide.
    """
    if not on_main_thread():
        return False
    handler = _signal.getsignal(_signal.SIGINT)
    if handler is signal.default_int_handler:
        return True
    return None if callable(handler) else False


def spawn(call: Callable[[], T]) -> Future[T]:
    """Runs `call` on a thread that does not hold up the program's exit."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # noqa: BLE001  # The waiter raises it.
            future.set_exception(error)

    threading.Thread(target=work, name="groupcomm-wait", daemon=True).start()
    return future


def ends_soon(future: Future[T]) -> bool:
    try:
        future.exception(SLICE)
    except TimeoutError:
        return False
    return True


def cancellable(call: Callable[[], T], cancel: Callable[[], None]) -> T:
    """Runs `call` on another thread. If a signal's handler raises, `cancel` ends it first."""
    future = spawn(call)
    try:
        while not ends_soon(future):
            pass
    except BaseException:
        cancel()
        while not ends_soon(future):
            cancel()
        raise
    return future.result()


def abandonable(call: Callable[[], T], discard: Callable[[T], object] | None = None) -> T:
    """Runs a `call` that nothing can end. If a signal's handler raises, it goes on unattended."""
    if not on_main_thread():
        return call()
    try:
        future = spawn(call)
    except RuntimeError:  # From Python 3.12 on, no thread can start at exit.
        return call()
    try:
        while not ends_soon(future):
            pass
    except BaseException:
        if discard:
            future.add_done_callback(lambda done: done.exception() or discard(done.result()))
        raise
    return future.result()

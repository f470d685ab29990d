"""A program's updater and controller, as the library calls them."""

import threading
import traceback
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .. import _ml
from .._arrays import Array
from ._items import Key
from ._tensors import Rows, as_array

Updater: TypeAlias = Callable[["Update"], object]
Controller: TypeAlias = Callable[[int, bytes], object]

_MOST_TEXT = 700  # Characters of an exception's message, so that its place is not cut off.


class Update:
    """What an updater is given."""

    __slots__ = ("_stored", "key", "offset", "sum")

    key: Key
    sum: Array | Rows
    """Of the round's pushes; `Rows` if all were row-sparse. Only a NumPy array may be kept."""
    offset: int
    """Where `stored` starts in the key's value, in elements."""

    def __init__(self, key: Key, sum: Array | Rows, stored: Array, offset: int) -> None:
        self.key, self.sum, self._stored, self.offset = key, sum, stored, offset

    @property
    def stored(self) -> Array:
        """To change or assign to, during the call. On a server it may be a shard."""
        return self._stored

    @stored.setter
    def stored(self, value: Array) -> None:
        if value is not self._stored:
            self._stored[...] = value


def _copied(tensor: _ml.Tensor) -> Array:
    """A sum lies in a buffer that is used again, or in the pusher's own array."""
    array = as_array(tensor)
    return array.copy() if isinstance(array, np.ndarray) else array


class Callbacks:
    """One store's functions, and the first exception of theirs that no wait has reported."""

    def __init__(self) -> None:
        self.updater: Updater | None = None
        self.controller: Controller | None = None
        self._raised: BaseException | None = None
        self._thread: int | None = None
        # The library borrows these two, and a bound method is otherwise made anew at each use.
        self.update, self.control = self._update, self._control

    def is_calling(self) -> bool:
        """Whether this thread is inside one of them."""
        return self._thread == threading.get_ident()

    def take_exception(self) -> BaseException | None:
        raised, self._raised = self._raised, None
        return raised

    def _guard(self, call: Callable[[], object]) -> bytes | None:
        self._thread = threading.get_ident()
        try:
            call()
        except BaseException as error:  # noqa: BLE001  # The wait for the push raises it.
            place = traceback.extract_tb(error.__traceback__)[-1]
            text = traceback.format_exception_only(error)[0].strip()[:_MOST_TEXT]
            traceback.clear_frames(error.__traceback__)  # They hold the library's memory.
            self._raised = self._raised or error
            text = f"{text} ({place.filename}:{place.lineno})".replace("\0", " ")
            return text.encode(errors="backslashreplace")
        finally:
            self._thread = None
        return None

    def _update(
        self,
        name: str | None,
        key: int,
        sum: _ml.Tensor | tuple[_ml.Tensor, _ml.Tensor],
        stored: _ml.Tensor,
        offset: int,
    ) -> bytes | None:
        def call() -> None:
            assert self.updater
            total = Rows(*map(_copied, sum)) if isinstance(sum, tuple) else _copied(sum)
            self.updater(Update(key if name is None else name, total, as_array(stored), offset))

        return self._guard(call)

    def _control(self, head: int, body: bytes) -> bytes | None:
        return self._guard(lambda: self.controller and self.controller(head, body))

"""Collectives whose arrays are checked once, and that then run any number of times."""

from typing import TYPE_CHECKING

from . import _abi, _core
from ._collectives import Collectives
from ._errors import InvalidError
from ._request import Request

if TYPE_CHECKING:
    from ._group import Group


class Prepared:
    """A collective from `Group.prepare`. It keeps its arrays, and reads them anew each time.

    It stays good across `Group.update`, unless it has a block for each rank and the size changed,
    it has counts and the members changed, or its root or its own block in `recv` has moved. Then it
    raises `InvalidError`.
    """

    __slots__ = ("_buffers", "_group", "_prepared")

    def __init__(self, group: "Group", prepared: "_core.Prepared", buffers: object) -> None:
        self._group = group
        self._prepared = prepared
        self._buffers = buffers

    def run(self) -> None:
        """Runs it, as the group's method of the same name would."""
        self._group._issue(self._prepared, self._buffers)

    def start(self) -> Request[None]:
        """Starts it, as `Group.start` would. Several starts may be in progress."""
        return self._group.start._issue(self._prepared, self._buffers)


class Preparer(Collectives[Prepared]):
    """A group's collectives, each returning a `Prepared`. Other ranks take no part in that."""

    def __init__(self, group: "Group") -> None:
        self._group = group

    def _refuse(self, error: Exception) -> None:
        """No collective is skipped, so the group stays in step."""

    def _issue(self, operation: _abi.Operation, buffers: object, size: int = 0) -> Prepared:
        group = self._group
        with group._turn:
            if size not in (0, group.size):
                raise InvalidError(f"the group has {group.size} ranks now, but had {size}")
            return Prepared(group, _core.prepare(group._handle, operation), buffers)

"""The numbers in the C headers, and the operation that the extension takes."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from ._errors import InvalidError

BARRIER, BROADCAST, REDUCE, ALLREDUCE, REDUCE_SCATTER, ALLGATHER = range(1, 7)
GATHER, SCATTER, ALLTOALL, SEND, RECEIVE, SCAN, EXCLUSIVE_SCAN, QUANTISED_ALLREDUCE = range(7, 15)
INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64 = range(1, 9)
FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = range(9, 13)
SUM, PROD, MIN, MAX, AVG, AND, OR, XOR = range(1, 9)
ANY = -1

# _core.pyi names the fields.
ElementType: TypeAlias = tuple[int, str | None]
RecvCounts: TypeAlias = bytes | tuple[int, int] | None
Operation: TypeAlias = tuple[
    int, int, int, int, ElementType, int, int, bytes | None, RecvCounts, int | None, int, int, float
]

_ON_BOOLEANS = {SUM: OR, MAX: OR, PROD: AND, MIN: AND, AND: AND, OR: OR, XOR: XOR}


class Element(NamedTuple):
    """An array's element, as `parts` of the library's type.

    Where that does not identify the element, `type` also has a name, which ranks must agree on.
    """

    type: ElementType
    parts: int = 1

    def translate(self, op: int) -> int:
        """The operation on the parts that has the effect of `op` on whole elements."""
        if self is BOOLEAN:
            if op == AVG:
                raise InvalidError("booleans have no average")
            return _ON_BOOLEANS[op]
        if self.parts > 1 and op not in (SUM, AVG):
            raise InvalidError("complex numbers can only be summed or averaged")
        return op

    def whole(self, size: int) -> "Element":
        """The same element, of `size` bytes, in one part. It can then be moved but not reduced."""
        return self if self.parts == 1 else opaque(size, self.type[1] or "")

    def pack(self, counts: Iterable[int]) -> bytes:
        return array("L", [n * self.parts for n in counts]).tobytes()


BOOLEAN = Element((UINT8, "bool"))


def barrier(timeout: float) -> Operation:
    return (BARRIER, 0, 0, 0, (0, None), 0, 0, None, None, None, 0, 0, timeout)


def number(type: int) -> Element:
    return Element((type, None))


def complex_number(part: int, size: int) -> Element:
    return Element((part, f"complex{8 * size}"), 2)


def opaque(size: int, name: str) -> Element:
    return Element((size << 8 | 0xFF, name))

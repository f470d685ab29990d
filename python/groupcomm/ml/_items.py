"""A data call's keys and operands, as the items that the extension takes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._arrays import Array
from .._errors import InvalidError
from ._tensors import Rows, read_rows

Key: TypeAlias = int | str
Keys: TypeAlias = Key | Sequence[Key]
Item: TypeAlias = tuple[Key, int, Array, Array, int, Array]

DENSE = -1
"""In place of a row-sparse value's number of rows."""


def item(
    key: Key,
    priority: int = 0,
    value: Array = None,
    ids: Array = None,
    total_rows: int = DENSE,
    out: Array = None,
) -> Item:
    return key, priority, value, ids, total_rows, out


def is_list(operands: object) -> bool:
    return isinstance(operands, (list, tuple, range)) and not isinstance(operands, Rows)


def pair_up(keys: Any, operands: Any, name: str) -> Iterable[tuple[Key, Any]]:
    """Each key, with what is given for it."""
    if not is_list(keys):
        return [(keys, operands)]
    if operands is None:
        operands = [None] * len(keys)
    if not is_list(operands) or len(operands) != len(keys):
        raise InvalidError(f"{len(keys)} keys need a list of as many {name}s")
    return zip(keys, operands, strict=True)


def _each_operand(keys: Keys, operands: Any, name: str) -> list[tuple[Key, Array]]:
    """A key may have a list of operands."""
    found = []
    for key, given in pair_up(keys, operands, name):
        if type(given) is np.ndarray:
            found.append((key, given))
            continue
        several = given if is_list(given) else [given]
        if not several or any(operand is None for operand in several):
            raise TypeError(f"the {name} of key {key} must be an array, not {given}")
        found += [(key, operand) for operand in several]
    return found


def pushed(keys: Keys, values: Any, priority: int, count_rows: Callable[[Key], int]) -> list[Item]:
    return [
        (key, priority, value, None, DENSE, None)
        if type(value) is np.ndarray or not (rows := read_rows(value))
        else (key, priority, rows.values, rows.ids, count_rows(key), None)
        for key, value in _each_operand(keys, values, "value")
    ]


def pulled(keys: Keys, outs: Any, priority: int) -> list[Item]:
    return [
        (key, priority, None, None, DENSE, out) for key, out in _each_operand(keys, outs, "output")
    ]

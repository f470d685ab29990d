"""An array's element type, from a buffer's format (PEP 3118) or a DLPack type code."""

import re
import struct
import sys
from functools import lru_cache

from . import _abi
from ._abi import Element
from ._errors import InvalidError

_FLOATS = {2: _abi.FLOAT16, 4: _abi.FLOAT32, 8: _abi.FLOAT64}
_SIGNED = {1: _abi.INT8, 2: _abi.INT16, 4: _abi.INT32, 8: _abi.INT64}
_UNSIGNED = {1: _abi.UINT8, 2: _abi.UINT16, 4: _abi.UINT32, 8: _abi.UINT64}
_NATIVE_ORDER = "@=^" + ("<" if sys.byteorder == "little" else ">!")
_FOREIGN = ">" if sys.byteorder == "little" else "<"
_ELEMENTS = (
    {
        (code, size): _abi.number(number)
        for codes, numbers in (
            ((*"bhilqn", "dlpack 0x1"), _SIGNED),
            ((*"BHILQN", "dlpack 1x1"), _UNSIGNED),
            ((*"efd", "dlpack 2x1"), _FLOATS),
            (("dlpack 4x1",), {2: _abi.BFLOAT16}),
        )
        for code in codes
        for size, number in numbers.items()
    }
    | {
        (code, 2 * size): _abi.complex_number(part, 2 * size)
        for code in ("Zf", "Zd", "dlpack 5x1")
        for size, part in _FLOATS.items()
    }
    | {(code, 1): _abi.BOOLEAN for code in ("?", "dlpack 6x1")}
)
# As PyTorch calls them, so that its backend matches a DLPack tensor of the same type.
_DLPACK_NAMES = {
    "dlpack 10x1": "float8_e4m3fn",
    "dlpack 11x1": "float8_e4m3fnuz",
    "dlpack 12x1": "float8_e5m2",
    "dlpack 13x1": "float8_e5m2fnuz",
    "dlpack 14x1": "float8_e8m0fnu",
}

# A field's name or shape, a byte order, a record's bracket, or a code with its repeat count.
_TOKEN = re.compile(r"(:[^:]*:|\([^)]*\))|([@=^<>!])|(T\{|\})|(\d*)(Z?\S)")
_KINDS = {
    code: kind for codes, kind in (("bhilqn", "i"), ("BHILQN", "u"), ("efd", "f")) for code in codes
}


def _scalar(order: str, repeat: int, code: str) -> tuple[str, int]:
    """Its name, as NumPy would have it where it can, and its alignment."""
    if code in "cs":
        return f"S{repeat}", 1
    if code in _KINDS:
        size = struct.calcsize(code if order in "@^" or code in "nN" else "=" + code)
        name = f"{_KINDS[code]}{size}" if repeat == 1 else f"({repeat}){_KINDS[code]}{size}"
    elif code in "uw":
        name, size = f"U{repeat}", 4
    else:
        name, size = f"{repeat}{code}" if repeat > 1 else code, 1 if code in "?x" else 16
    return (name if order in _NATIVE_ORDER or size == 1 else _FOREIGN + name), size


def _canonical(code: str) -> str:
    """One name for all the formats of a type, which vary with its exporter and its address.

    Exporters differ on whether they spell out the padding that aligns a field, so that is left out.
    """
    name, order, padding = "", "@", 0
    for token in _TOKEN.finditer(code):
        text, new_order, bracket, repeat, letter = token.groups()
        if new_order:
            order = new_order
        elif bracket:
            name, padding = name + bracket, 0
        elif text:
            name += text
        elif letter == "x" and code[token.end() :][:1] not in ("", ":"):
            padding += int(repeat or 1)
        else:
            scalar, alignment = _scalar(order, int(repeat or 1), letter)
            name += f"{padding}x{scalar}" if padding >= alignment else scalar
            padding = 0
    return name


@lru_cache(maxsize=256)
def element_of(code: str, size: int) -> Element:
    """What is no native number can be moved, but not reduced."""
    if "O" in re.sub(":[^:]*:", "", code):  # A record's field names stand between colons.
        raise InvalidError("an array of Python objects cannot be sent")
    # One byte has no order.
    if known := _ELEMENTS.get((code.lstrip("@=^<>!" if size == 1 else _NATIVE_ORDER), size)):
        return known
    from_dlpack = code.startswith("dlpack")
    return _abi.opaque(size, _DLPACK_NAMES.get(code, code) if from_dlpack else _canonical(code))

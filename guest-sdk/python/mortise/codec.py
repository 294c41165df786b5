"""How values become the bytes that the host stores and sends."""

import dataclasses
import json
from _json import encode_basestring, make_encoder, make_scanner
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, slots=True)
class Codec(Generic[T]):
    """Turns a stored value into bytes, and back."""

    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]

    @staticmethod
    def json(build: Callable[[Any], T]) -> "Codec[T]":
        """Stores JSON, and rebuilds what it reads: `Codec.json(lambda row: Visit(**row))`."""
        return Codec(encode_json, lambda data: build(decode_json(data)))


def _simplify(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


# json's own methods wrap these two in several Python calls, and make a new encoder for each value.
_DECODER = json.JSONDecoder()
_scan = make_scanner(_DECODER)  # type: ignore[arg-type]
_entered: dict[int, Any] = {}
_write = make_encoder(
    markers=_entered,
    default=_simplify,
    encoder=encode_basestring,
    indent=None,
    key_separator=":",
    item_separator=",",
    sort_keys=False,
    skipkeys=False,
    allow_nan=False,
)


def write_json(value: object) -> str:
    """Has no control characters and is valid UTF-8, so a packed effect can always carry it."""
    try:
        text = "".join(_write(value, 0))
    except BaseException:
        # Otherwise the containers that it was in would later be taken for cycles.
        _entered.clear()
        raise
    # Only a lone surrogate needs replacing, and its backslash form is JSON's too.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def read_json(text: str) -> Any:
    try:
        value, end = _scan(text, 0)
        if end == len(text):
            return value
    except StopIteration:
        pass
    # For spaces around the value, or for the error.
    return _DECODER.decode(text)


def encode_json(value: object) -> bytes:
    return write_json(value).encode()


def decode_json(data: bytes) -> Any:
    return read_json(data.decode())


def to_bytes(value: bytes | str) -> bytes:
    """Refuses other types, on which the bindings would trap without a line number."""
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


JSON: Codec[Any] = Codec(encode_json, decode_json)
"""Compact JSON, the default. Integers keep every digit."""

BYTES: Codec[bytes] = Codec(to_bytes, bytes)
"""Bytes as they are."""

_SIGN_BIT = 2**63

KEY_CODECS: dict[type, Codec[Any]] = {
    str: Codec(str.encode, bytes.decode),
    bytes: BYTES,
    # Offset so that byte order is numeric order.
    int: Codec(
        lambda number: int.to_bytes(number + _SIGN_BIT, 8),
        lambda data: int.from_bytes(data) - _SIGN_BIT,
    ),
}

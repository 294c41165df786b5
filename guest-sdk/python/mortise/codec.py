"""How values become the bytes that the host stores and sends."""

import dataclasses
import json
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


_ENCODER = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_simplify
)
_DECODER = json.JSONDecoder()


def encode_json(value: object) -> bytes:
    # Only a lone surrogate needs replacing, and its backslash form is JSON's too.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def decode_json(data: bytes) -> Any:
    return _DECODER.decode(data.decode())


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

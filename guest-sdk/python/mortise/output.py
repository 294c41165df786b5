"""Where results go."""

from collections.abc import Iterable, Mapping

from _mortise_wit.imports import output

from ._call import EMIT, END, apply_pending, call, defer, defers
from .codec import encode_json, to_bytes, write_json

Data = bytes | str
Headers = Mapping[str, Data | None] | Iterable[tuple[str, Data | None]]


class Output:
    """`main`, `late` or a side output. A row's key defaults to the current key."""

    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._effect = f"{EMIT}{handle}{END}"

    def emit(self, value: object, *, key: Data | None = None, headers: Headers = ()) -> None:
        """Emits a value as JSON, or `bytes` as they are."""
        is_plain = key is None and not headers
        if is_plain and call.is_packed and not isinstance(value, bytes):
            defer(f"{self._effect}{write_json(value)}{END}")
            return
        data = value if isinstance(value, bytes) else encode_json(value)
        if not is_plain:
            self._send(key, data, headers)
        elif not defers(self._effect, data):
            output.emit(self._handle, data)

    def tombstone(self, *, key: Data | None = None, headers: Headers = ()) -> None:
        """Emits a row with no value, which deletes its key from a compacted topic."""
        self._send(key, None, headers)

    def forward(self) -> None:
        """Emits the record being processed, unchanged."""
        apply_pending()
        output.forward(self._handle)

    def _send(self, key: Data | None, data: bytes | None, headers: Headers) -> None:
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        encoded = [(str(name), _optional_bytes(value)) for name, value in pairs]
        apply_pending()
        output.emit_message(self._handle, _optional_bytes(key), data, encoded)


def _optional_bytes(value: Data | None) -> bytes | None:
    return None if value is None else to_bytes(value)

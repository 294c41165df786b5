"""Where results go."""

from collections.abc import Iterable, Mapping

from _mortise_wit.imports import output

from .codec import encode_json, to_bytes

Data = bytes | str
Headers = Mapping[str, Data | None] | Iterable[tuple[str, Data | None]]


class Output:
    """`main`, `late` or a side output. A row's key defaults to the current key."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def emit(self, value: object, *, key: Data | None = None, headers: Headers = ()) -> None:
        """Emits a value as JSON, or `bytes` as they are."""
        data = value if isinstance(value, bytes) else encode_json(value)
        if key is None and not headers:
            output.emit(self._handle, data)
        else:
            self._send(key, data, headers)

    def tombstone(self, *, key: Data | None = None, headers: Headers = ()) -> None:
        """Emits a row with no value, which deletes its key from a compacted topic."""
        self._send(key, None, headers)

    def forward(self) -> None:
        """Emits the record being processed, unchanged."""
        output.forward(self._handle)

    def _send(self, key: Data | None, data: bytes | None, headers: Headers) -> None:
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        encoded = [(str(name), _optional_bytes(value)) for name, value in pairs]
        output.emit_message(self._handle, _optional_bytes(key), data, encoded)


def _optional_bytes(value: Data | None) -> bytes | None:
    return None if value is None else to_bytes(value)

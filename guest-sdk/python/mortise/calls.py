"""What a plugin's methods are handed. None of it may be kept beyond the call."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from _mortise_wit.imports import context, element, join, output, timers

from ._call import (
    CANCEL_AT,
    CANCEL_NAMED,
    END,
    SET_AT,
    SET_NAMED,
    apply_pending,
    call,
    defer,
    defers,
)
from .clock import MAX_TIME, MIN_TIME, Clock, to_domain, to_timestamp
from .codec import decode_json, read_json

_UNREAD = object()
_PROCESSING = Clock.PROCESSING


class Operation(Enum):
    """What a change did to its row.

    A row that moves to another key is a `DELETE` under the old key, and an `UPDATE` under the new.
    """

    INSERT = 0

    UPDATE = 1
    """An `upsert` input reports its inserts as updates too."""

    DELETE = 2

    SNAPSHOT = 3
    """The row was read from the table, and not from its log."""


class Row:
    """One input's record."""

    __slots__ = ("_value", "input", "raw", "timestamp")

    def __init__(self, input_name: str, timestamp: int, raw: bytes | None) -> None:
        self.input = input_name
        """The input's name in the job file."""
        self.timestamp = timestamp
        """Its event time, in epoch milliseconds."""
        self.raw = raw
        """Its bytes; `None` for a tombstone or a deleted row."""
        self._value: Any = _UNREAD

    @property
    def value(self) -> Any:
        """Its JSON, parsed on first use; `None` for a tombstone or a deleted row."""
        if self._value is _UNREAD:
            self._value = None if self.raw is None else read_json(self.raw.decode())
        return self._value


class Record(Row):
    """The record that `process_element` is handling."""

    __slots__ = ()

    @property
    def headers(self) -> list[tuple[str, bytes | None]]:
        return element.headers()

    @property
    def message_key(self) -> bytes | None:
        """Its Kafka key, which need not be the current key."""
        return element.message_key()

    @property
    def partition(self) -> int:
        return element.partition()

    @property
    def offset(self) -> int:
        """Its offset in the partition, or its line in a file."""
        return element.offset()

    @property
    def before(self) -> Any:
        """The row that it updates or deletes, if its change stream says."""
        row = element.before()
        return None if row is None else decode_json(row)

    @property
    def operation(self) -> Operation | None:
        """What it did to its row; `None` if its input is not a change stream."""
        if call.is_packed and call.fields[0] == "0" and call.fields[5] == "0":
            return None
        operation = element.change_operation()
        return None if operation is None else Operation(operation.value)

    @property
    def row_id(self) -> bytes | None:
        """Which row of its table it is, written like a key; `None` if its input has no `id`."""
        return element.row_id()


@dataclass(slots=True)
class Timer:
    """The timer that `on_timer` is handling."""

    timestamp: int
    clock: Clock
    name: str | None


class Match:
    """A join's match: `match["orders"]`, `match[0]`, or `order, payment = match`.

    The missing side of an outer row is `None`.
    """

    def __init__(self, inputs: list[str], rows: list[Row | None]) -> None:
        self._inputs = inputs
        self._rows = rows

    def __getitem__(self, which: str | int) -> Row | None:
        if isinstance(which, int):
            return self._rows[which]
        if which not in self._inputs:
            raise LookupError(f"the job has no input {which!r}, only {', '.join(self._inputs)}")
        return self._rows[self._inputs.index(which)]

    def __iter__(self) -> Iterator[Row | None]:
        return iter(self._rows)

    @property
    def window(self) -> tuple[int, int] | None:
        """In a window join, the start (inclusive) and the end (exclusive)."""
        if call.is_packed and call.fields[0] == "3":
            has_window, start, end = call.fields[3:6]
            return (int(start), int(end)) if has_window == "1" else None
        return join.window_bounds()

    @property
    def is_correction(self) -> bool:
        """Whether a record within the allowed lateness made this match after its window fired."""
        return join.is_correction()

    @property
    def version(self) -> int | None:
        """In a `latest` join, a number that rises with every change under the current key."""
        return join.row_version()


class Context:
    """The current key, both clocks, and the key's timers."""

    @property
    def key(self) -> str:
        return call.fields[2] if call.is_packed else context.key().decode(errors="replace")

    @property
    def key_bytes(self) -> bytes:
        return call.fields[2].encode() if call.is_packed else context.key()

    @property
    def watermark(self) -> int:
        """A record at or below this time is late."""
        return int(call.fields[1]) if call.is_packed else context.watermark()

    @property
    def processing_time(self) -> int:
        return context.processing_time()

    def set_timer(self, at: int, *, clock: Clock = Clock.EVENT, name: str | None = None) -> None:
        """Sets a timer. A key has one per name, which this moves, and one unnamed per time."""
        if type(at) is not int or not MIN_TIME <= at <= MAX_TIME:
            at = to_timestamp(at)
        domain = "1" if clock is _PROCESSING else "0"
        if name is not None:
            if not defers(SET_NAMED, str(name).encode(), rest=f"{domain}{END}{at}{END}"):
                timers.set_named(str(name), to_domain(clock), at)
        elif call.is_packed:
            defer(f"{SET_AT}{domain}{END}{at}{END}")
        else:
            timers.set_at(to_domain(clock), at)

    def cancel_timer(self, which: int | str, *, clock: Clock = Clock.EVENT) -> None:
        """Cancels the unnamed timer at this time, or the timer of this name, if it is set."""
        if isinstance(which, str):
            if not defers(CANCEL_NAMED, which.encode()):
                timers.cancel_named(which)
        elif call.is_packed:
            domain = "1" if clock is _PROCESSING else "0"
            defer(f"{CANCEL_AT}{domain}{END}{to_timestamp(which)}{END}")
        else:
            timers.cancel_at(to_domain(clock), to_timestamp(which))

    def set_row_time(self, at: int) -> None:
        """Sets the event time, which a later stage sees, of the rows that this call emits next.

        For `process_element`, `on_timer` and `revisit`.
        """
        apply_pending()
        output.set_row_time(to_timestamp(at))

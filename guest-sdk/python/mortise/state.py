"""The current key's state. `Setup` declares it.

What is read is a copy: after changing it, write it back.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar, overload

from _mortise_wit.imports import state

from ._call import (
    ASK,
    CLEAR,
    END,
    MAP_APPEND,
    MAP_PUT,
    MAP_REMOVE,
    PUT,
    apply_pending,
    call,
    defer,
    defers,
)
from .clock import Clock
from .codec import JSON, Codec, read_json, write_json

T = TypeVar("T")
K = TypeVar("K")
Accumulator = TypeVar("Accumulator")
Default = TypeVar("Default")

# A loop that stops at its first entry should not pay for many.
_FIRST_PAGE_ENTRIES = 8
_MAX_PAGE_ENTRIES = 512


@dataclass(frozen=True, slots=True)
class Ttl:
    """Makes a value, or each entry of a list or map, expire this long after its last write."""

    millis: int
    clock: Clock = Clock.EVENT


class _Missing(Enum):
    """A default that no codec gives, since `None` may be stored."""

    VALUE = 0


class _State:
    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._id = str(handle)

    def clear(self) -> None:
        """Removes everything that this state holds for the current key."""
        if call.is_packed:
            call.values[self._id] = None
            defer(f"{CLEAR}{self._id}{END}")
        else:
            state.clear(self._handle)


class _Readable(_State, Generic[T]):
    def __init__(self, handle: int, codec: Codec[T]) -> None:
        super().__init__(handle)
        self._codec = codec

    @overload
    def get(self) -> T | None: ...
    @overload
    def get(self, default: Default) -> T | Default: ...
    def get(self, default: object = None) -> object:
        """The value, or `default` if there is none."""
        told = call.values.get(self._id, call.unlisted)
        if told is None:
            return default
        if told is not ASK:
            return read_json(told) if self._codec is JSON else self._codec.decode(told.encode())
        apply_pending()
        data = state.get(self._handle)
        return default if data is None else self._codec.decode(data)

    def _put(self, value: T) -> None:
        data = self._codec.encode(value)
        if not defers(f"{PUT}{self._id}{END}", data):
            state.put(self._handle, data)
        if call.is_packed:
            # Only the host knows whether a time-to-live lets this call see the value.
            call.values[self._id] = ASK


class ValueState(_Readable[T]):
    """One value per key."""

    def set(self, value: T) -> None:
        if call.is_packed and self._codec is JSON:
            # JSON needs none of the checks that other bytes do.
            defer(f"{PUT}{self._id}{END}{write_json(value)}{END}")
            call.values[self._id] = ASK
        else:
            self._put(value)


class ReducingState(_Readable[T]):
    """One value per key, into which others of its type are folded."""

    def __init__(self, handle: int, codec: Codec[T], reduce: Callable[[T, T], T]) -> None:
        super().__init__(handle, codec)
        self._reduce = reduce

    def add(self, value: T) -> T:
        """Folds a value in, and returns the result."""
        stored = self.get(_Missing.VALUE)
        reduced = value if stored is _Missing.VALUE else self._reduce(stored, value)
        self._put(reduced)
        return reduced


class AggregatingState(_Readable[Accumulator], Generic[T, Accumulator]):
    """One accumulator per key, into which values of another type are folded."""

    def __init__(
        self,
        handle: int,
        codec: Codec[Accumulator],
        initial: Callable[[], Accumulator],
        add: Callable[[Accumulator, T], Accumulator],
    ) -> None:
        super().__init__(handle, codec)
        self._initial = initial
        self._add = add

    def add(self, value: T) -> Accumulator:
        """Folds a value in, and returns the accumulator."""
        stored = self.get(_Missing.VALUE)
        before = self._initial() if stored is _Missing.VALUE else stored
        after = self._add(before, value)
        self._put(after)
        return after


class _Collection(_State):
    def __bool__(self) -> bool:
        apply_pending()
        return bool(state.map_scan(self._handle, None, None, False, 1).entries)

    def _scan(
        self, lower: bytes | None, upper: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, bytes]]:
        limit = _FIRST_PAGE_ENTRIES
        while True:
            apply_pending()
            page = state.map_scan(self._handle, lower, upper, reverse, limit)
            yield from page.entries
            if not page.more:
                return
            last = page.entries[-1][0]
            lower, upper = (lower, last) if reverse else (last + b"\0", upper)
            limit = min(limit * 4, _MAX_PAGE_ENTRIES)


class ListState(_Collection, Generic[T]):
    """A list per key. Appending costs the same however long it is. False when empty."""

    def __init__(self, handle: int, codec: Codec[T]) -> None:
        super().__init__(handle)
        self._codec = codec

    def append(self, value: T) -> None:
        data = self._codec.encode(value)
        if not defers(f"{MAP_APPEND}{self._id}{END}", data):
            state.map_append(self._handle, data)

    def __iter__(self) -> Iterator[T]:
        return (self._codec.decode(data) for _, data in self._scan(None, None, reverse=False))

    def __reversed__(self) -> Iterator[T]:
        return (self._codec.decode(data) for _, data in self._scan(None, None, reverse=True))


class MapState(_Collection, Generic[K, T]):
    """A map per key, in the order of its keys. False when empty."""

    def __init__(self, handle: int, keys: Codec[K], values: Codec[T]) -> None:
        super().__init__(handle)
        self._keys = keys
        self._values = values

    @overload
    def get(self, key: K) -> T | None: ...
    @overload
    def get(self, key: K, default: Default) -> T | Default: ...
    def get(self, key: K, default: object = None) -> object:
        data = self._read(key)
        return default if data is None else self._values.decode(data)

    def __getitem__(self, key: K) -> T:
        data = self._read(key)
        if data is None:
            raise KeyError(key)
        return self._values.decode(data)

    def __setitem__(self, key: K, value: T) -> None:
        name, data = self._keys.encode(key), self._values.encode(value)
        if not defers(f"{MAP_PUT}{self._id}{END}", name, data):
            state.map_put(self._handle, name, data)

    def __delitem__(self, key: K) -> None:
        """Removes an entry. Unlike in a `dict`, an absent one is no error."""
        name = self._keys.encode(key)
        if not defers(f"{MAP_REMOVE}{self._id}{END}", name):
            state.map_remove(self._handle, name)

    def __contains__(self, key: K) -> bool:
        return self._read(key) is not None

    def __iter__(self) -> Iterator[K]:
        return (self._keys.decode(key) for key, _ in self._scan(None, None, reverse=False))

    def items(
        self, start: K | None = None, stop: K | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[K, T]]:
        """The entries with `start` <= key < `stop`, read as needed. The loop may remove them."""
        lower = None if start is None else self._keys.encode(start)
        upper = None if stop is None else self._keys.encode(stop)
        for key, data in self._scan(lower, upper, reverse):
            yield self._keys.decode(key), self._values.decode(data)

    def _read(self, key: K) -> bytes | None:
        apply_pending()
        return state.map_get(self._handle, self._keys.encode(key))

"""The current key's state. `Setup` declares it.

What is read is a copy: after changing it, write it back.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar, overload

from _mortise_wit.imports import state

from .clock import Clock
from .codec import Codec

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


class _State:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def clear(self) -> None:
        """Removes everything that this state holds for the current key."""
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
        data = state.get(self._handle)
        return default if data is None else self._codec.decode(data)

    def _put(self, value: T) -> None:
        state.put(self._handle, self._codec.encode(value))


class ValueState(_Readable[T]):
    """One value per key."""

    def set(self, value: T) -> None:
        self._put(value)


class ReducingState(_Readable[T]):
    """One value per key, into which others of its type are folded."""

    def __init__(self, handle: int, codec: Codec[T], reduce: Callable[[T, T], T]) -> None:
        super().__init__(handle, codec)
        self._reduce = reduce

    def add(self, value: T) -> T:
        """Folds a value in, and returns the result."""
        data = state.get(self._handle)
        reduced = value if data is None else self._reduce(self._codec.decode(data), value)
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
        data = state.get(self._handle)
        before = self._initial() if data is None else self._codec.decode(data)
        after = self._add(before, value)
        self._put(after)
        return after


class _Collection(_State):
    def __bool__(self) -> bool:
        return bool(state.map_scan(self._handle, None, None, False, 1).entries)

    def _scan(
        self, lower: bytes | None, upper: bytes | None, reverse: bool
    ) -> Iterator[tuple[bytes, bytes]]:
        limit = _FIRST_PAGE_ENTRIES
        while True:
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
        state.map_append(self._handle, self._codec.encode(value))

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
        data = state.map_get(self._handle, self._keys.encode(key))
        return default if data is None else self._values.decode(data)

    def __getitem__(self, key: K) -> T:
        data = state.map_get(self._handle, self._keys.encode(key))
        if data is None:
            raise KeyError(key)
        return self._values.decode(data)

    def __setitem__(self, key: K, value: T) -> None:
        state.map_put(self._handle, self._keys.encode(key), self._values.encode(value))

    def __delitem__(self, key: K) -> None:
        """Removes an entry. Unlike in a `dict`, an absent one is no error."""
        state.map_remove(self._handle, self._keys.encode(key))

    def __contains__(self, key: K) -> bool:
        return state.map_get(self._handle, self._keys.encode(key)) is not None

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

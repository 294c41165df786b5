"""What a plugin learns and declares when it opens."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

from _mortise_wit.imports import metrics, setup

from .clock import to_domain, to_timestamp
from .codec import JSON, KEY_CODECS, Codec
from .lookup import Lookup
from .metrics import Counter, Gauge, Histogram, to_finite
from .output import Output
from .state import AggregatingState, ListState, MapState, ReducingState, Ttl, ValueState

T = TypeVar("T")
K = TypeVar("K", str, int, bytes)
Accumulator = TypeVar("Accumulator")


class _Config(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise LookupError(f"set `{name}` under [plugin.config] in the job file")


class Setup:
    """Handed to a plugin's `__init__`, and valid only there.

    Names are 1 to 64 ASCII letters, digits, `-` or `_`.
    """

    def __init__(self, config: dict[str, Any], inputs: list[str]) -> None:
        self.config: dict[str, Any] = _Config(config)
        """The job's `[plugin.config]` table."""
        self.inputs = tuple(inputs)
        """The inputs' names, in the job's order."""
        self.join_kind: str | None = setup.join_kind()
        """The job's `join.kind`, if it is a join."""

    def output(self, name: str = "main") -> Output:
        return Output(setup.declare_output(name))

    def lookup(self, name: str) -> Lookup:
        """The job's lookup of this name. Raises `LookupError` if it has none."""
        handle = setup.find_lookup(name)
        if handle is None:
            raise LookupError(f"the job file declares no lookup named {name!r}")
        return Lookup(handle)

    def value_state(
        self, name: str, *, codec: Codec[T] = JSON, ttl: Ttl | None = None
    ) -> ValueState[T]:
        return ValueState(_expiring(setup.declare_value(name), ttl), codec)

    def list_state(
        self, name: str, *, codec: Codec[T] = JSON, ttl: Ttl | None = None
    ) -> ListState[T]:
        return ListState(_expiring(setup.declare_map(name), ttl), codec)

    def map_state(
        self, name: str, key: type[K], *, codec: Codec[T] = JSON, ttl: Ttl | None = None
    ) -> MapState[K, T]:
        """`key` is `str`, `bytes` or `int` (signed, 64 bits)."""
        if key not in KEY_CODECS:
            raise TypeError(f"a map's keys are str, int or bytes, not {key!r}")
        return MapState(_expiring(setup.declare_map(name), ttl), KEY_CODECS[key], codec)

    def reducing_state(
        self,
        name: str,
        reduce: Callable[[T, T], T],
        *,
        codec: Codec[T] = JSON,
        ttl: Ttl | None = None,
    ) -> ReducingState[T]:
        return ReducingState(_expiring(setup.declare_value(name), ttl), codec, reduce)

    def aggregating_state(
        self,
        name: str,
        initial: Callable[[], Accumulator],
        add: Callable[[Accumulator, T], Accumulator],
        *,
        codec: Codec[Accumulator] = JSON,
        ttl: Ttl | None = None,
    ) -> AggregatingState[T, Accumulator]:
        return AggregatingState(_expiring(setup.declare_value(name), ttl), codec, initial, add)

    def counter(self, name: str) -> Counter:
        return Counter(metrics.declare_counter(name))

    def gauge(self, name: str) -> Gauge:
        return Gauge(metrics.declare_gauge(name))

    def histogram(self, name: str, bounds: Iterable[float]) -> Histogram:
        """`bounds` are 1 to 32 rising numbers."""
        return Histogram(metrics.declare_histogram(name, [to_finite(bound) for bound in bounds]))

    def state_version(self, current: int, *, oldest: int = 1) -> None:
        """The version of the state that this plugin writes, and the oldest that it can migrate."""
        if not 0 <= operator.index(oldest) <= operator.index(current) < 2**32:
            raise ValueError(f"state versions {oldest} to {current} are not a range")
        setup.declare_state_version(current, oldest)


def _expiring(handle: int, ttl: Ttl | None) -> int:
    if ttl is not None:
        if ttl.millis < 0:
            raise ValueError(f"a time-to-live cannot be negative, but is {ttl.millis} ms")
        setup.declare_ttl(handle, to_domain(ttl.clock), to_timestamp(ttl.millis))
    return handle

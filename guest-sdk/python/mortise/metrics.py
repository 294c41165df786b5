"""The plugin's own metrics. A value counts once its call is committed."""

import math

from _mortise_wit.imports import metrics


class Counter:
    """A sum over all keys."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def add(self, amount: float = 1) -> None:
        if amount < 0:
            raise ValueError(f"a counter cannot go down, but was given {amount}")
        metrics.observe(self._handle, to_finite(amount))


class Gauge:
    """The value that was set last, under whichever key."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def set(self, value: float) -> None:
        metrics.observe(self._handle, to_finite(value))


class Histogram:
    """How many values were at or below each of its bounds."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def observe(self, value: float) -> None:
        metrics.observe(self._handle, to_finite(value))


def to_finite(value: float) -> float:
    """Raises where the bindings or the host would trap without a line number."""
    if not math.isfinite(value):
        raise ValueError(f"a metric takes finite numbers, not {value}")
    return float(value)

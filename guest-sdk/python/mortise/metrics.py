"""The plugin's own metrics. A value counts once its call is committed."""

import math

from _mortise_wit.imports import metrics

from ._call import END, OBSERVE, call, defer

_MAX_EXACT = 2**53


class _Metric:
    def __init__(self, handle: int) -> None:
        self._handle = handle
        self._effect = f"{OBSERVE}{handle}{END}"

    def _observe(self, value: float) -> None:
        if not call.is_packed:
            metrics.observe(self._handle, to_finite(value))
        elif type(value) is int and -_MAX_EXACT <= value <= _MAX_EXACT:
            # Quicker to print than a float.
            defer(f"{self._effect}{value}{END}")
        else:
            defer(f"{self._effect}{to_finite(value)}{END}")


class Counter(_Metric):
    """A sum over all keys."""

    def add(self, amount: float = 1) -> None:
        if amount < 0:
            raise ValueError(f"a counter cannot go down, but was given {amount}")
        self._observe(amount)


class Gauge(_Metric):
    """The value that was set last, under whichever key."""

    def set(self, value: float) -> None:
        self._observe(value)


class Histogram(_Metric):
    """How many values were at or below each of its bounds."""

    def observe(self, value: float) -> None:
        self._observe(value)


def to_finite(value: float) -> float:
    """Raises where the bindings or the host would trap without a line number."""
    if not math.isfinite(value):
        raise ValueError(f"a metric takes finite numbers, not {value}")
    return float(value)

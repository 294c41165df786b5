"""Times and durations. Both are whole milliseconds."""

import operator
import re
from enum import Enum
from fractions import Fraction

from _mortise_wit.imports.types import TimeDomain

MIN_TIME = -(2**63)
"""The watermark before any record."""

MAX_TIME = 2**63 - 1
"""The watermark once every input has ended."""

_UNIT_MILLIS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?) *(ms|s|m|h|d)")


class Clock(Enum):
    """What a timer or a time-to-live follows."""

    EVENT = 0
    """The records' timestamps, as the watermark tracks them."""

    PROCESSING = 1
    """The host's wall clock."""


def duration(text: str) -> int:
    """The milliseconds in a duration as job files write it, such as `"30m"`."""
    parts = _DURATION.fullmatch(text.strip()) if isinstance(text, str) else None
    if parts is None:
        raise ValueError(f'{text!r} is not a duration: give a number and a unit, as in "30m"')
    return int(Fraction(parts[1]) * _UNIT_MILLIS[parts[2]])


def to_domain(clock: Clock) -> TimeDomain:
    return TimeDomain.PROCESSING_TIME if clock is Clock.PROCESSING else TimeDomain.EVENT_TIME


def to_timestamp(at: int) -> int:
    """Saturates, and refuses a float, on which the bindings would trap without a line number."""
    return max(MIN_TIME, min(operator.index(at), MAX_TIME))

"""Write Mortise rules and merges in Python.

Put a subclass of `Plugin` in `plugin.py`, and mark it with `@export`.
"""

from .calls import Context, Match, Operation, Record, Row, Timer
from .clock import MAX_TIME, MIN_TIME, Clock, duration
from .codec import BYTES, JSON, Codec
from .lookup import Lookup, LookupFailedError
from .metrics import Counter, Gauge, Histogram
from .output import Output
from .plugin import Plugin, export
from .setup import Setup
from .state import AggregatingState, ListState, MapState, ReducingState, Ttl, ValueState

__all__ = [
    "BYTES",
    "JSON",
    "MAX_TIME",
    "MIN_TIME",
    "AggregatingState",
    "Clock",
    "Codec",
    "Context",
    "Counter",
    "Gauge",
    "Histogram",
    "ListState",
    "Lookup",
    "LookupFailedError",
    "MapState",
    "Match",
    "Operation",
    "Output",
    "Plugin",
    "Record",
    "ReducingState",
    "Row",
    "Setup",
    "Timer",
    "Ttl",
    "ValueState",
    "duration",
    "export",
]

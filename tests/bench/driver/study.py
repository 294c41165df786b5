"""What a file in studies/ declares: its experiments, its targets and its table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .lab import Lab
from .results import Results
from .workloads import Workload

Step = Callable[[Lab], Any]
"""Measures, checks the output, and only then returns its figures, which must fit JSON."""


@dataclass(frozen=True)
class Experiment:
    name: str
    steps: Mapping[str, Step]
    """By label. Each is saved as it ends."""
    minutes: float
    """An estimate, for two quiet cores."""
    rank: int
    """Lower runs first: it tells more for its time."""
    inputs: Sequence[Workload] = ()
    plugins: Sequence[Path] = ()
    """With `inputs`, what `--prepare` makes."""


@dataclass(frozen=True)
class Reading:
    value: float
    note: str = ""
    is_partial: bool = False
    """More measurements could still turn a met target into a missed one."""


@dataclass(frozen=True)
class Target:
    claim: str
    form: str
    """Formats the bound and the reading."""
    read: Callable[[Results], float | Reading]
    """May raise NotMeasuredError, as `Results` does for a step that has not run."""
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Study:
    title: str
    experiments: Sequence[Experiment]
    targets: Sequence[Target]
    header: Sequence[str]
    rows: Mapping[str, Callable[[Results], Sequence[str]]]
    """By its first cell, what gives the rest of each row. It too may raise NotMeasuredError."""

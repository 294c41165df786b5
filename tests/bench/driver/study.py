"""What a file in studies/ declares: its experiments, its targets and its table."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .lab import Lab, Settings
from .results import Results
from .workloads import Workload

Step = Callable[[Lab], Any]
"""Measures, checks the output, and only then returns its figures, which must fit JSON."""
Turns = Generator[None, None, Any]
"""What a step gives instead if it takes turns with the others. It yields after each turn, and returns its figures."""


@dataclass(frozen=True)
class Experiment:
    name: str
    steps: Mapping[str, Step]
    """By label. Each is saved as it ends."""
    minutes: float
    """An estimate for two quiet cores: of one run if there are `rerun_minutes`, and otherwise of three."""
    rank: int
    """Lower runs first: it tells more for its time."""
    inputs: Sequence[Workload] = ()
    plugins: Sequence[Path] = ()
    """`--prepare` builds these, and the plugins of `inputs`."""
    rerun_minutes: float = 0
    """What each run after the first adds."""
    takes_turns: bool = False
    """Its steps give `Turns`, and run side by side."""
    set_up: Callable[[Settings], object] = lambda _: None
    """Builds what else the steps need. It has no time limit."""

    def estimate(self, runs: int) -> float:
        return self.minutes + (runs - 1) * self.rerun_minutes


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

"""Two workers against one, where the rule is most of the work."""

from dataclasses import replace
from functools import partial
from typing import Any

from ..lab import Lab
from ..results import Results, Series
from ..study import Experiment, Study, Target
from .languages import LANGUAGES

PROJECT, WORKLOAD = LANGUAGES["Python"]
COUNTS = {"one": 1, "two": 2}


def measure(workers: int, lab: Lab) -> dict[str, Any]:
    return lab.measure(replace(lab.settings.mortise, project=PROJECT, workers=workers), WORKLOAD)


def rate(results: Results, label: str) -> float:
    return Series.of(results["workers", label]).events_per_second


def row(label: str, results: Results) -> list[str]:
    return [f"{rate(results, label):,.0f}"]


STUDY = Study(
    "Workers",
    [
        Experiment(
            "workers", {label: partial(measure, it) for label, it in COUNTS.items()}, 1, 22, [WORKLOAD], [PROJECT]
        )
    ],
    [Target("Two workers against one, Python rule", "{:.2f}×", lambda it: rate(it, "two") / rate(it, "one"), 1.7)],
    ["workers", "events/s, Python rule"],
    {label: partial(row, label) for label in COUNTS},
)

"""Ten times the input, at the same live state."""

from dataclasses import replace
from functools import partial
from typing import Any

from ..lab import Lab
from ..results import Results, Series
from ..study import Experiment, Study, Target
from ..workloads import SPARSE_ORDERS, Workload

INPUTS = {"1x": SPARSE_ORDERS, "10x": replace(SPARSE_ORDERS, events=10 * SPARSE_ORDERS.events)}


def measure(workload: Workload, lab: Lab) -> dict[str, Any]:
    return lab.measure(lab.settings.mortise, workload)


def change(figure: str, results: Results) -> float:
    small, large = (float(getattr(Series.of(results["growth", label]), figure)) for label in INPUTS)
    return large / small


def row(label: str, results: Results) -> list[str]:
    it = Series.of(results["growth", label])
    return [f"{figure:,.0f}" for figure in (it.events, it.events_per_second, it.peak_memory_mib, it.peak_disk_mib)]


STUDY = Study(
    "Ten times the input",
    [Experiment("growth", {label: partial(measure, it) for label, it in INPUTS.items()}, 2, 55, [*INPUTS.values()])],
    [
        Target("Ten times the input: events per second", "{:.2f}×", partial(change, "events_per_second"), 0.85),
        Target("Ten times the input: memory", "{:.2f}×", partial(change, "peak_memory_mib"), at_most=1.15),
        Target("Ten times the input: disk", "{:.2f}×", partial(change, "peak_disk_mib"), at_most=1.15),
    ],
    ["input", "events", "events/s", "peak MiB", "peak MiB on disk"],
    {label: partial(row, label) for label in INPUTS},
)

"""The same backlog in a few Kafka partitions and in a thousand."""

from dataclasses import replace
from functools import partial
from typing import Any

from ..lab import Lab
from ..results import Results, Series
from ..study import Experiment, Study, Target
from ..workloads import ORDERS

USUAL = replace(ORDERS, events=5_000_000, on_kafka=True)
# Order timeout reads two topics.
SIDES = {"usual": USUAL, "1,000": replace(USUAL, input_partitions=500)}


def measure(lab: Lab) -> dict[str, Any]:
    # Both are loaded first, so that neither run has the colder broker.
    for workload in SIDES.values():
        lab.load(workload)
    return lab.measure_in_turns({side: (lab.settings.mortise, workload) for side, workload in SIDES.items()})


def series(side: str, results: Results) -> Series:
    return Series.of(results["partitions", "both"][side])


def share(results: Results) -> float:
    usual, many = (series(side, results).events_per_cpu_second for side in SIDES)
    return many / usual


def row(side: str, results: Results) -> list[str]:
    it = series(side, results)
    figures = it.events, it.events_per_second, it.events_per_cpu_second, it.peak_memory_mib
    return [*(f"{figure:,.0f}" for figure in figures), it.durations]


STUDY = Study(
    "Many partitions",
    [Experiment("partitions", {"both": measure}, 2.5, 51, [USUAL], rerun_minutes=1)],
    [Target("Events per CPU second with 1,000 Kafka partitions, of the usual", "{:.0%}", share, at_least=0.9)],
    ["input partitions", "events", "events/s", "events per CPU second", "peak MiB", "seconds"],
    {side: partial(row, side) for side in SIDES},
)

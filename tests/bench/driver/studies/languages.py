"""The same rule in each language."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from ..environment import MIB
from ..jobfile import on_files
from ..lab import Lab
from ..mortise import ORDER_RULE, build_plugin
from ..results import Results, Series
from ..study import Experiment, Study
from ..workloads import SPARSE_ORDERS, Workload

MANY = replace(SPARSE_ORDERS, events=500_000)
FEW = replace(SPARSE_ORDERS, events=60_000)
LANGUAGES = {
    "Rust": (ORDER_RULE, MANY),
    "C": (ORDER_RULE.with_name("order-timeout-c"), MANY),
    "Go": (ORDER_RULE.with_name("order-timeout-go"), FEW),
    "Python": (ORDER_RULE.with_name("order-timeout-python"), FEW),
    "TypeScript": (ORDER_RULE.with_name("order-timeout-ts"), FEW),
}


def measure(project: Path, workload: Workload, lab: Lab) -> dict[str, Any]:
    with lab.scratch() as folder:
        mortise = replace(lab.settings.mortise, project=project, workers=1, cache_folder=folder / "cache")
        job = on_files(workload.job, lab.dataset(workload).folder)
        first = mortise.check(job, folder)
        return lab.measure(mortise, workload) | {
            "bytes": build_plugin(mortise.binary, project).stat().st_size,
            "first_load": first,
            "later_load": median(mortise.check(job, folder) for _ in range(lab.settings.runs)),
        }


def row(language: str, results: Results) -> list[str]:
    it = results["languages", language]
    costs = it["bytes"] / MIB, it["first_load"], it["later_load"]
    return [f"{Series.of(it).events_per_second:,.0f}", *(f"{cost:.2f}" for cost in costs)]


STUDY = Study(
    "Languages",
    [
        Experiment(
            "languages",
            {language: partial(measure, *it) for language, it in LANGUAGES.items()},
            minutes=2,
            rank=35,
            inputs=[MANY, FEW],
            plugins=[project for project, _ in LANGUAGES.values()],
        )
    ],
    [],
    ["order timeout in", "events/s, one worker", "component, MiB", "first load, s", "later loads, s"],
    {language: partial(row, language) for language in LANGUAGES},
)

"""What stages cost: CPU against a job for each stage, and latency against a job of one stage."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from ..environment import ROOT, progress
from ..jobfile import Job, job_for
from ..lab import Lab
from ..mortise import ORDER_RULE, Mortise
from ..results import Results
from ..study import Experiment, Study, Target
from ..workloads import SPARSE_ORDERS, Engine, Task, Usage
from .latency import BACKLOG, WARM_UP_RUNS, full_load, paced_run

CHAIN = replace(SPARSE_ORDERS, job="stages", events=2_000_000)
STAGED_BACKLOG = replace(BACKLOG, job="staged-order-timeout", events=500_000)
LOADS = {"quarter": 0.25, "half": 0.5}


def count_lines(file: str) -> int:
    with Path(file).open("rb") as lines:
        return sum(1 for _ in lines)


def sort_by_time(file: Path) -> None:
    """A job's shards write their rows in no common order, so no fixed `out-of-order` suits the file as it is."""
    rows = file.read_text().splitlines(keepends=True)
    file.write_text("".join(sorted(rows, key=lambda row: json.loads(row)["ts"])))


def run_separately(mortise: Mortise, task: Task) -> Usage:
    """Runs each stage as a job without stages, which reads the files of the jobs before it."""
    whole, parts = job_for(task), []
    sources: dict[str, Job] = {source["name"]: source for source in whole["input"]}
    for stage in whole["stage"]:
        name = stage.pop("name")
        inputs = [sources[it["from"]] | {"key": it["key"]} for it in stage["input"]]
        is_last = stage is whole["stage"][-1]
        folder = task.folder if is_last else task.folder / name
        folder.mkdir(exist_ok=True)
        events = sum(count_lines(source["file"]) for source in inputs)
        parts.append(mortise.run(stage | {"input": inputs}, folder, events, "--out", "out"))
        if not is_last:
            file = folder / "out/main.jsonl"
            sort_by_time(file)
            sources[name] = {"name": name, "file": str(file), "timestamp": "ts", "out-of-order": "0s"}
    return Usage(
        seconds=sum(part.seconds for part in parts),
        cpu_seconds=sum(part.cpu_seconds for part in parts),
        peak_memory_bytes=max(part.peak_memory_bytes for part in parts),
    )


def measure_cpu(lab: Lab) -> dict[str, Any]:
    mortise = lab.settings.mortise
    sides: dict[str, Engine] = {"staged": mortise, "baseline": partial(run_separately, mortise)}
    found = lab.measure_in_turns({side: (engine, CHAIN) for side, engine in sides.items()}, is_known=False)
    staged, baseline = found.values()
    return {
        "events": staged["events"],
        "output": staged["output"],
        "staged": staged["runs"],
        "baseline": baseline["runs"],
    }


def measure_latency(load: float, lab: Lab) -> dict[str, Any]:
    sides = {"staged": STAGED_BACKLOG, "baseline": BACKLOG}
    runs: dict[str, list[Any]] = {side: [] for side in sides}
    rate = full_load(lab, STAGED_BACKLOG) * load
    progress("  warming up")
    for workload in [*sides.values()] * WARM_UP_RUNS:
        paced_run(lab, workload.job, rate)
    for number in range(1, lab.settings.runs + 1):
        for side, workload in sides.items():
            progress(f"  run {number}, {side}")
            runs[side].append(paced_run(lab, workload.job, rate))
    return {"rate": rate, **runs}


def medians(step: tuple[str, str], figure: str, results: Results) -> tuple[float, float]:
    """Of the job with three stages, and of its baseline."""
    runs = results[step]
    return median(run[figure] for run in runs["staged"]), median(run[figure] for run in runs["baseline"])


def ratio(step: tuple[str, str], figure: str, results: Results) -> float:
    staged, baseline = medians(step, figure, results)
    return staged / baseline


def cpu_row(results: Results) -> list[str]:
    step = "stages", "both"
    return [f"{results[step]['events']:,} events", *(f"{it:.1f} s" for it in medians(step, "cpu_seconds", results))]


def latency_row(load: str, results: Results) -> list[str]:
    step = "stage-latency", load
    return [f"{results[step]['rate']:,.0f} events/s", *(f"{it:,.0f} ms" for it in medians(step, "p99_ms", results))]


def latency_target(load: str) -> Target:
    read = partial(ratio, ("stage-latency", load), "p99_ms")
    return Target(f"Three stages against one: p99 latency at {load} load", "{:.2f}×", read, at_most=1.5)


LATENCY_STEPS = {name: partial(measure_latency, load) for name, load in LOADS.items()}
CPU_RATIO = partial(ratio, ("stages", "both"), "cpu_seconds")
STUDY = Study(
    "Stages",
    [
        Experiment("stages", {"both": measure_cpu}, 3, 57, [CHAIN], [ROOT / "plugins/sessionize"]),
        Experiment("stage-latency", dict(LATENCY_STEPS), 5, 58, [STAGED_BACKLOG], [ORDER_RULE]),
    ],
    [
        Target("Three stages against three jobs: CPU", "{:.2f}×", CPU_RATIO, at_most=1.25),
        *map(latency_target, LOADS),
    ],
    ["figure", "input", "three stages", "baseline"],
    {
        "CPU, against three jobs": cpu_row,
        **{f"p99 latency at {load} load, against one stage": partial(latency_row, load) for load in LOADS},
    },
)

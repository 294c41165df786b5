"""From input to committed output, at half of the load that the job can take."""

from dataclasses import replace
from statistics import median
from typing import Any

from ..jobfile import input_names, on_topics
from ..lab import Lab, check_output
from ..results import Results
from ..study import Experiment, Study, Target
from ..workloads import OUTPUTS, SPARSE_ORDERS

BACKLOG = replace(SPARSE_ORDERS, on_kafka=True)
SECONDS = 9


def measure(lab: Lab) -> dict[str, Any]:
    mortise = lab.settings.mortise.with_options({"commit-interval": "100ms"})
    data = lab.dataset(BACKLOG)
    usage, output = lab.run(mortise, BACKLOG)
    check_output(output, data.expected)
    full, runs = data.events / usage.seconds, []
    for _ in range(lab.settings.runs):
        topics = lab.new_topics([*input_names(BACKLOG.job), *OUTPUTS])
        with lab.scratch() as folder, mortise.start(on_topics(BACKLOG.job, topics, topics), folder):
            runs.append(lab.on_topics("latency", topics, rate=full / 2, seconds=SECONDS))
    return {"full_load": full, "runs": runs}


def delay(results: Results, name: str) -> float:
    return float(median(run[name] for run in results["latency", "half-load"]["runs"]))


def row(results: Results) -> list[str]:
    offered = results["latency", "half-load"]["full_load"] / 2
    return [f"{offered:,.0f}", *(f"{delay(results, name):,.0f}" for name in ("p50_ms", "p99_ms", "max_ms"))]


STUDY = Study(
    "Latency",
    [Experiment("latency", {"half-load": measure}, 1.25, 30, [BACKLOG])],
    [Target("Input to committed output at half load, p99", "{:,.0f} ms", lambda it: delay(it, "p99_ms"), at_most=250)],
    ["commits", "events/s offered", "p50, ms", "p99, ms", "largest, ms"],
    {"every 100 ms": row},
)

"""From input to committed output, at half of the load that the job can take."""

from dataclasses import replace
from statistics import median
from typing import Any

from ..jobfile import input_names, on_topics
from ..lab import Lab, check_output
from ..results import Results
from ..study import Experiment, Study, Target
from ..workloads import OUTPUTS, SPARSE_ORDERS, Workload

BACKLOG = replace(SPARSE_ORDERS, on_kafka=True)
COMMITS = {"commit-interval": "100ms"}
SECONDS = 9
# The broker's JIT compiler keeps a core busy for most of its first minute under load.
WARM_UP_RUNS = 2


def full_load(lab: Lab, backlog: Workload) -> float:
    """Events per second."""
    data = lab.dataset(backlog)
    usage, output = lab.run(lab.settings.mortise.with_options(COMMITS), backlog)
    check_output(output, data.expected)
    return data.events / usage.seconds


def paced_run(lab: Lab, job: str, rate: float) -> Any:
    """The delays of a job that reports paid orders, at `rate` events per second."""
    mortise = lab.settings.mortise.with_options(COMMITS)
    topics = lab.new_topics([*input_names(job), *OUTPUTS])
    with lab.scratch() as folder, mortise.start(on_topics(job, topics, topics), folder):
        return lab.on_topics("latency", topics, rate=rate, seconds=SECONDS)


def measure(lab: Lab) -> dict[str, Any]:
    full = full_load(lab, BACKLOG)
    runs = [paced_run(lab, BACKLOG.job, full / 2) for _ in range(WARM_UP_RUNS + lab.settings.runs)]
    return {"full_load": full, "runs": runs[WARM_UP_RUNS:]}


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

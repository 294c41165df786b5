"""What the shuffle costs, and how long a node's shards stand still when it goes."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

from ..api import Api
from ..environment import BenchError, cpu_seconds, failure
from ..jobfile import on_topics
from ..lab import Lab, check_output
from ..mortise import ORDER_RULE
from ..results import Results
from ..study import Experiment, Study
from ..workloads import ORDERS, OUTPUTS

WORKLOAD = replace(ORDERS, on_kafka=True)
SHARDS = 16
ALONE = "one process"
# How many nodes each has. One process is none.
MODES = {ALONE: 0, "cluster of one": 1, "cluster of two": 2}
ENDINGS = {"SIGTERM": signal.SIGTERM, "kill -9": signal.SIGKILL}
Figures = dict[str, float]


@contextmanager
def running(lab: Lab, nodes: int) -> Iterator[tuple[list[Api], str]]:
    """Yields the processes and the job's name. Afterwards one process finishes the job, to check its rows."""
    inputs, outputs, expected = lab.load(WORKLOAD), lab.new_topics(OUTPUTS), lab.dataset(WORKLOAD).expected
    if not expected:
        raise BenchError("the generator does not say which rows to expect")
    alone = lab.settings.mortise.with_options({"commit-interval": "100ms", "shards": SHARDS})
    engine = replace(alone.with_options({"cluster": nodes > 0}), workers=max(1, alone.workers // max(1, nodes)))
    with ExitStack() as kept:
        folders = [kept.enter_context(lab.scratch()) for _ in range(max(1, nodes))]
        job = on_topics(WORKLOAD.job, inputs, outputs)
        engine.check(job, folders[0])
        with ExitStack() as started:
            yield [started.enter_context(engine.start(job, folder)) for folder in folders], outputs.prefix
        with alone.start(on_topics(WORKLOAD.job, inputs, outputs, bounded=True), folders[0]) as last:
            if last.process.wait() != 0:
                raise failure("the job did not finish", last.log)
    check_output(lab.on_topics("digest-topics", outputs, names=OUTPUTS), expected)
    lab.on_topics("delete", outputs)


def catch_up(lab: Lab, nodes: int) -> Figures:
    """Timed from when the status first shows the partitions. The CPU includes the start, and not the broker's."""
    events = lab.dataset(WORKLOAD).events
    with running(lab, nodes) as (processes, job):
        processes[0].await_status(job, lambda status: status["time"]["inputs"])
        start = time.time()
        status = processes[0].await_status(job, lambda status: status["records_in"] >= events)
        return {
            "events_per_second": events / max(status["last_commit_at"] / 1000 - start, 0.001),
            "cpu_seconds_per_million": sum(cpu_seconds(it.process.pid) for it in processes) * 1e6 / events,
        }


def shares(status: Any) -> list[int]:
    return [len(node["shards"]) for node in status.get("nodes", [])]


def take_over(lab: Lab, ending: signal.Signals) -> Figures:
    events = lab.dataset(WORKLOAD).events
    with running(lab, 2) as ((survivor, victim), job):
        before = survivor.await_status(job, lambda it: it["records_in"] >= events and shares(it) == [SHARDS // 2] * 2)
        struck = time.time()
        victim.process.send_signal(ending)
        victim.process.wait()
        gone = time.time() * 1000
        # With nothing left to read, the survivor commits only when it starts on other shards.
        after = survivor.await_status(job, lambda it: shares(it) == [SHARDS] and (it["last_commit_at"] or 0) > gone)
        return {"seconds": after["last_commit_at"] / 1000 - struck, "keys_moved": before["keys"] / 2}


def shuffle_runs(nodes: int, lab: Lab) -> list[Figures]:
    return [catch_up(lab, nodes) for _ in range(lab.settings.runs)]


def takeover_runs(ending: signal.Signals, lab: Lab) -> list[Figures]:
    return [take_over(lab, ending) for _ in range(lab.settings.runs)]


def middle(runs: list[Figures], figure: str) -> float:
    return median(run[figure] for run in runs)


def shuffle_row(mode: str, results: Results) -> list[str]:
    cpu, base = (middle(results["shuffle", it], "cpu_seconds_per_million") for it in (mode, ALONE))
    rate = middle(results["shuffle", mode], "events_per_second")
    return [f"{rate:,.0f} events/s; {cpu:.2f} CPU seconds per million, {cpu / base:.2f}× those of {ALONE}"]


def takeover_row(ending: str, results: Results) -> list[str]:
    seconds, keys = (middle(results["takeover", ending], figure) for figure in ("seconds", "keys_moved"))
    return [f"{seconds:.1f} s until the other commits its shards, with about {keys:,.0f} keys"]


SHUFFLE = {mode: partial(shuffle_runs, nodes) for mode, nodes in MODES.items()}
TAKEOVER = {label: partial(takeover_runs, ending) for label, ending in ENDINGS.items()}
STUDY = Study(
    "Cluster",
    [
        Experiment("shuffle", SHUFFLE, 4, 55, inputs=[WORKLOAD], plugins=[ORDER_RULE]),
        Experiment("takeover", TAKEOVER, 4, 56, inputs=[WORKLOAD], plugins=[ORDER_RULE]),
    ],
    [],
    ["order timeout from Kafka to Kafka, with 100 ms commits", "result"],
    {mode: partial(shuffle_row, mode) for mode in MODES}
    | {f"{ending} to one of two nodes": partial(takeover_row, ending) for ending in ENDINGS},
)

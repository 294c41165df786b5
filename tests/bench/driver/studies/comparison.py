"""Mortise and its peers on the same workload."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from statistics import geometric_mean
from typing import Any

from ..environment import progress
from ..lab import Lab
from ..mortise import MORTISE
from ..peers import FLINK_HEAP, FLINK_ROCKSDB, KAFKA_STREAMS, TIMER_STORE, Peer
from ..results import NotMeasuredError, Results, Series
from ..study import Experiment, Reading, Study, Target
from ..workloads import COMMIT_INTERVAL_MS, ORDERS, Workload

SHIPMENTS = Workload("interval-join", "shipments", 500_000)
# With each its minutes and its rank.
PLAN = (
    (ORDERS, 3, 10),
    (Workload("sessionize", "clicks", 500_000), 1.5, 60),
    (SHIPMENTS, 1.5, 40),
    (Workload("latest", "updates", 600_000, upsert_key="customer"), 1.5, 41),
    (Workload("nexmark-q8", "sellers", 500_000), 1.5, 61),
    (Workload("nexmark-q11", "bids", 600_000), 1.5, 62),
    (Workload("nexmark-q20", "auction-bids", 600_000), 1.5, 63),
    (replace(ORDERS, on_kafka=True), 8, 80),
    (replace(SHIPMENTS, on_kafka=True), 4, 56),
)
WORKLOADS = [workload for workload, _, _ in PLAN]
ON_KAFKA = [workload for workload in WORKLOADS if workload.on_kafka]

WARM_UP_EVENTS = 300_000
MOST_WARM_UP_PASSES = 4
WARM_JIT_SHARE = 0.2


def engines(workload: Workload) -> list[str]:
    return [MORTISE, FLINK_HEAP, FLINK_ROCKSDB, *([KAFKA_STREAMS] if workload.on_kafka else [])]


def warming(workload: Workload) -> Workload:
    return replace(workload, events=WARM_UP_EVENTS)


def warmed_up(lab: Lab, variants: list[Peer], workload: Workload) -> Peer:
    """Gives the variant that took the least CPU in the last round."""
    for _ in range(MOST_WARM_UP_PASSES // len(variants) if lab.settings.scale >= 1 else 1):
        progress("  warm-up")
        passes = [(lab.run(peer, warming(workload))[0], peer) for peer in variants]
        if all(usage.jit_seconds < WARM_JIT_SHARE * usage.cpu_seconds for usage, _ in passes):
            break
    return min(passes, key=lambda it: it[0].cpu_seconds)[1]


def measure(workload: Workload, engine: str, lab: Lab) -> dict[str, Any]:
    expected = next((other["output"] for other in lab.results.of(workload.name).values()), None)
    if engine == MORTISE:
        mortise = lab.settings.mortise.with_options({"commit-interval": f"{COMMIT_INTERVAL_MS}ms"})
        return lab.measure(mortise, workload, expected)
    # A new JVM, so that its compiler has seen no other job's code.
    with lab.peer(engine) as peer:
        variants = [peer]
        if engine == FLINK_ROCKSDB and TIMER_STORE not in lab.settings.flink_options:
            variants = [replace(peer, options={TIMER_STORE: store}) for store in ("ROCKSDB", "HEAP")]
        best = warmed_up(lab, variants, workload)
        return lab.measure(best, workload, expected) | {"options": best.options}


def checked_series(results: Results) -> dict[str, dict[str, Series]]:
    """By workload and engine. A workload is left out until two engines have given the same output."""
    saved = {workload: results.of(workload.name) for workload in WORKLOADS}
    return {
        workload.name: {engine: Series.of(found[engine]) for engine in engines(workload) if engine in found}
        for workload, found in saved.items()
        if len(found) > 1
    }


def pair(results: Results, workload: Workload, peer: str) -> tuple[Series, Series]:
    return Series.of(results[workload.name, MORTISE]), Series.of(results[workload.name, peer])


def advantage(peer: str, results: Results, workload: Workload) -> float:
    ours, theirs = pair(results, workload, peer)
    return theirs.cpu_seconds_per_million / ours.cpu_seconds_per_million


def speed_up(results: Results) -> float:
    ours, theirs = pair(results, ORDERS, FLINK_ROCKSDB)
    return ours.events_per_second / theirs.events_per_second


def memory_share(results: Results, workload: Workload) -> float:
    pairs = [pair(results, workload, peer) for peer in (FLINK_ROCKSDB, FLINK_HEAP)]
    return max(ours.peak_memory_mib / theirs.peak_memory_mib for ours, theirs in pairs)


def across(
    workloads: list[Workload],
    read: Callable[[Results, Workload], float],
    combine: Callable[[Iterable[float]], float],
    results: Results,
) -> Reading:
    found = {}
    for workload in workloads:
        try:
            found[workload.name] = read(results, workload)
        except NotMeasuredError:
            continue
    if not found:
        raise NotMeasuredError
    value = combine(found.values())
    where = "".join(f"on {name}, " for name in found if found[name] == value)
    return Reading(value, f"({where}{len(found)} of {len(workloads)} measured)", len(found) < len(workloads))


def row(workload: Workload, engine: str, results: Results) -> list[str]:
    found = checked_series(results).get(workload.name, {})
    if engine not in found:
        raise NotMeasuredError
    series = found[engine]
    has_ratio = engine != MORTISE and MORTISE in found
    return [
        f"{series.events:,}",
        f"{series.events_per_second:,.0f}",
        f"{min(series.rates):,.0f} to {max(series.rates):,.0f}",
        f"{series.cpu_seconds_per_million:.2f}",
        f"{series.peak_memory_mib:,.0f}",
        f"{advantage(engine, results, workload):.2f}×" if has_ratio else "",
    ]


def per_cpu(claim: str, peer: str, workloads: list[Workload], bound: float, combine: Any = min) -> Target:
    read = partial(across, workloads, partial(advantage, peer), combine)
    return Target(f"Events per CPU second against {claim}", "{:.2f}×", read, at_least=bound)


STUDY = Study(
    "Against Flink and Kafka Streams",
    [
        Experiment(
            workload.name,
            {engine: partial(measure, workload, engine) for engine in engines(workload)},
            minutes,
            rank,
            inputs=[workload, warming(workload)],
        )
        for workload, minutes, rank in PLAN
    ],
    [
        Target("Events per second against Flink with RocksDB, order timeout", "{:.2f}×", speed_up, at_least=2.5),
        Target(
            "Events per CPU second against Flink with RocksDB, order timeout",
            "{:.2f}×",
            lambda results: advantage(FLINK_ROCKSDB, results, ORDERS),
            at_least=5,
        ),
        per_cpu("Flink with RocksDB, geometric mean", FLINK_ROCKSDB, WORKLOADS, 5, geometric_mean),
        per_cpu("Flink with RocksDB, worst workload", FLINK_ROCKSDB, WORKLOADS, 3),
        per_cpu("Flink with heap state, worst workload", FLINK_HEAP, WORKLOADS, 1.5),
        per_cpu("Kafka Streams, worst workload", KAFKA_STREAMS, ON_KAFKA, 3),
        Target(
            "Peak memory against the smaller of Flink's two, worst workload",
            "{:.1%}",
            partial(across, WORKLOADS, memory_share, max),
            at_most=1 / 3,
        ),
    ],
    ["workload, engine", "events", "events/s", "range", "CPU s per million", "peak MiB", "CPU against Mortise"],
    {f"{it.name}, {engine}": partial(row, it, engine) for it in WORKLOADS for engine in engines(it)},
)

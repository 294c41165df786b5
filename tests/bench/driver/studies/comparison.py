"""Mortise and its peers on the same workload."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from statistics import geometric_mean
from typing import Any

from ..contests import CONTESTS, ORDER_TIMEOUT, Contest
from ..environment import MIB, progress
from ..lab import Lab, check_output
from ..mortise import MORTISE, Mortise
from ..peers import FLINK_HEAP, FLINK_ROCKSDB, KAFKA_STREAMS, Peer, flink_memory
from ..results import NotMeasuredError, Results, Series
from ..study import Experiment, Reading, Study, Target, Turns
from ..workloads import COMMIT_INTERVAL_MS, Digest, Engine, Workload

ON_KAFKA = [it for it in CONTESTS if it.workload.on_kafka]
ON_FILES_WITH_HEAP = [it for it in CONTESTS if FLINK_HEAP in it.engines and not it.workload.on_kafka]

WARM_UP_EVENTS = 300_000
MAX_WARM_UP_PASSES = 4
MAX_WARM_UP_SECONDS = 15
WARM_JIT_SHARE = 0.2
# A smaller scale only tries the benchmark itself, for which one pass will do.
TRIAL_SCALE = 0.05
MIN_MEMORY_BYTES = 8 * MIB
# What a run after the first costs, as a share of the first with its generation and warm-ups.
RERUN_SHARE = 0.6


def scaled_memory(size_bytes: int, lab: Lab) -> int:
    """Shrinks with the state, which thus stays five times as large."""
    return max(MIN_MEMORY_BYTES, round(size_bytes * lab.settings.scale))


def mortise_for(contest: Contest, lab: Lab) -> Mortise:
    memory = {"memory": f"{scaled_memory(contest.memory_bytes, lab) // 1024}KiB"} if contest.memory_bytes else {}
    return lab.settings.mortise.with_options({"commit-interval": f"{COMMIT_INTERVAL_MS}ms"} | memory)


def warm_up(peer: Peer, workload: Workload, lab: Lab) -> None:
    # The lab scales every input, but a compiler needs as many events at any scale.
    short = replace(workload, events=min(workload.events, math.floor(WARM_UP_EVENTS / lab.settings.scale)))
    spent = 0.0
    for _ in range(MAX_WARM_UP_PASSES):
        with lab.task(short) as task:
            start = time.monotonic()
            usage = peer(task)
            spent += time.monotonic() - start
        progress(f"  warm-up: {usage.cpu_seconds:.1f} CPU seconds, and {usage.jit_seconds:.1f} for the compiler")
        is_warm = usage.jit_seconds < WARM_JIT_SHARE * usage.cpu_seconds
        if is_warm or spent > MAX_WARM_UP_SECONDS or lab.settings.scale < TRIAL_SCALE:
            return


@contextmanager
def ready(contest: Contest, engine: str, lab: Lab) -> Iterator[Engine]:
    if engine == MORTISE:
        yield mortise_for(contest, lab)
        return
    memory = flink_memory(scaled_memory(contest.memory_bytes, lab)) if contest.memory_bytes else {}
    # A new JVM, so that its compiler has seen no other job's code.
    with lab.peer(engine, {**contest.flink_options, **memory}, contest.heap if engine == FLINK_HEAP else None) as peer:
        warm_up(peer, contest.workload_of(engine), lab)
        yield peer


def expected_output(contest: Contest, engine: str, lab: Lab) -> Digest:
    """The generator's, or another engine's on the same input. Empty only for the first to read the whole input."""
    workload = contest.workload_of(engine)
    data = lab.dataset(workload)
    saved = (it["output"] for it in lab.results.of(contest.name).values() if it["events"] == data.events)
    known: Digest = data.expected or lab.outputs.get(data) or next(saved, {})
    if known or workload == contest.workload:
        return known
    progress("  Mortise reads this shorter input too, to check the rows")
    return lab.run(mortise_for(contest, lab), replace(workload, on_kafka=False))[1]


def measure(contest: Contest, engine: str, lab: Lab) -> Turns:
    """The first turn gets the engine and its input ready, and each further turn is a run."""
    workload, runs = contest.workload_of(engine), []
    data = lab.dataset(workload)
    if workload.on_kafka:
        lab.load(workload)
    with ready(contest, engine, lab) as run:
        for number in range(1, lab.settings.runs + 1):
            yield
            usage, output = lab.run(run, workload)
            progress(f"  run {number}: {usage.seconds:.1f} s, {data.events / usage.cpu_seconds:,.0f} per CPU second")
            check_output(output, expected_output(contest, engine, lab) or output)
            lab.outputs[data] = output
            runs.append(usage)
    return asdict(Series(data.events, output, runs))


def checked_series(results: Results) -> dict[str, dict[str, Series]]:
    """By workload and engine. A workload is left out until two engines have given the same output."""
    saved = [(contest, results.of(contest.name)) for contest in CONTESTS]
    return {
        contest.name: {engine: Series.of(found[engine]) for engine in contest.engines if engine in found}
        for contest, found in saved
        if len(found) > 1
    }


def pair(results: Results, contest: Contest, peer: str) -> tuple[Series, Series]:
    return Series.of(results[contest.name, MORTISE]), Series.of(results[contest.name, peer])


def advantage(peer: str, results: Results, contest: Contest) -> float:
    ours, theirs = pair(results, contest, peer)
    return ours.events_per_cpu_second / theirs.events_per_cpu_second


def speed_up(results: Results) -> float:
    ours, theirs = pair(results, ORDER_TIMEOUT, FLINK_ROCKSDB)
    return ours.events_per_second / theirs.events_per_second


def memory_share(results: Results, contest: Contest) -> float:
    pairs = [pair(results, contest, peer) for peer in (FLINK_ROCKSDB, FLINK_HEAP) if peer in contest.engines]
    return max(ours.peak_memory_mib / theirs.peak_memory_mib for ours, theirs in pairs)


def across(
    contests: Sequence[Contest],
    read: Callable[[Results, Contest], float],
    combine: Callable[[Iterable[float]], float],
    results: Results,
) -> Reading:
    found = {}
    for contest in contests:
        try:
            found[contest.name] = read(results, contest)
        except NotMeasuredError:
            continue
    if not found:
        raise NotMeasuredError
    value = combine(found.values())
    where = "".join(f"on {name}, " for name in found if found[name] == value)
    return Reading(value, f"({where}{len(found)} of {len(contests)} measured)", len(found) < len(contests))


def row(contest: Contest, engine: str, results: Results) -> list[str]:
    found = checked_series(results).get(contest.name, {})
    if engine not in found:
        raise NotMeasuredError
    series = found[engine]
    has_ratio = engine != MORTISE and MORTISE in found
    return [
        f"{series.events:,}",
        series.durations,
        f"{series.events_per_second:,.0f}",
        f"{series.cpu_seconds_per_million:.2f}",
        f"{series.peak_memory_mib:,.0f}",
        f"{advantage(engine, results, contest):.2f}×" if has_ratio else "",
    ]


def per_cpu(claim: str, peer: str, contests: Sequence[Contest], bound: float, combine: Any = min) -> Target:
    read = partial(across, contests, partial(advantage, peer), combine)
    return Target(f"Events per CPU second against {claim}", "{:.2f}×", read, at_least=bound)


STUDY = Study(
    "Against Flink and Kafka Streams",
    [
        Experiment(
            contest.name,
            {engine: partial(measure, contest, engine) for engine in contest.engines},
            contest.minutes,
            contest.rank,
            inputs=[contest.workload],
            rerun_minutes=RERUN_SHARE * contest.minutes,
            takes_turns=True,
        )
        for contest in CONTESTS
    ],
    [
        Target("Events per second against Flink with RocksDB, order timeout", "{:.2f}×", speed_up, at_least=2.5),
        Target(
            "Events per CPU second against Flink with RocksDB, order timeout",
            "{:.2f}×",
            lambda results: advantage(FLINK_ROCKSDB, results, ORDER_TIMEOUT),
            at_least=5,
        ),
        per_cpu("Flink with RocksDB, geometric mean", FLINK_ROCKSDB, CONTESTS, 5, geometric_mean),
        per_cpu("Flink with RocksDB, worst workload", FLINK_ROCKSDB, CONTESTS, 3),
        per_cpu("Flink with heap state, worst workload on files", FLINK_HEAP, ON_FILES_WITH_HEAP, 1.5),
        per_cpu("Flink with heap state, worst workload from Kafka to Kafka", FLINK_HEAP, ON_KAFKA, 1.2),
        per_cpu("Kafka Streams, worst workload", KAFKA_STREAMS, ON_KAFKA, 3),
        Target(
            "Peak memory against the smaller of Flink's two, worst workload",
            "{:.1%}",
            partial(across, CONTESTS, memory_share, max),
            at_most=1 / 3,
        ),
    ],
    ["workload, engine", "events", "seconds", "events/s", "CPU s per million", "peak MiB", "CPU against Mortise"],
    {f"{it.name}, {engine}": partial(row, it, engine) for it in CONTESTS for engine in it.engines},
)

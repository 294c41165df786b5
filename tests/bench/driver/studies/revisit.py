"""The delay of live records while every waiting order is given another deadline."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from ..environment import BenchError
from ..lab import Lab
from ..live_orders import MANY_KEYS, live_orders
from ..mortise import ORDER_RULE
from ..results import Results
from ..study import Experiment, Study, Target

EVENTS_PER_SECOND = 5000
WARM_UP_SECONDS = 15
USUAL_SECONDS = 30
SLOWEST_KEYS_PER_SECOND = 19_000
# For the deploy, and for the keys that the live records add.
SPARE_SECONDS = 40
# Live records carry the time of day, which must not reach the deadlines of the orders that wait.
TIMEOUT_DAYS = 36_500


def percentiles(timeline: Any, since: float, until: float) -> dict[str, float]:
    """Of the orders that were due in this span of Unix time."""
    first, end = (round((moment - timeline["start"] / 1000) * EVENTS_PER_SECOND / 2) for moment in (since, until))
    if first < 0 or end > len(timeline["delays"]):
        raise BenchError(f"the live records did not cover a span of {until - since:.0f} s, from order {first} to {end}")
    delays = sorted(timeline["delays"][first:end])
    shares = {"p50_ms": 0.5, "p99_ms": 0.99, "max_ms": 1}
    return {"seconds": until - since} | {name: delays[math.ceil(len(delays) * at) - 1] for name, at in shares.items()}


def has_finished(status: Any) -> bool:
    return any(walk["shards_done"] == len(status["shards"]) for walk in status["revisits"])


def measure(lab: Lab) -> dict[str, Any]:
    keys = lab.scaled(MANY_KEYS)
    seconds = WARM_UP_SECONDS + USUAL_SECONDS + SPARE_SECONDS + keys / SLOWEST_KEYS_PER_SECOND
    with (
        lab.scratch() as folder,
        live_orders(lab, keys, folder, f"{TIMEOUT_DAYS}d") as (api, topics),
        ThreadPoolExecutor() as pool,
    ):
        live = pool.submit(lab.on_topics, "delays", topics, rate=EVENTS_PER_SECOND, seconds=seconds)
        time.sleep(WARM_UP_SECONDS + USUAL_SECONDS)
        began = time.time()
        api.command("deploy", topics.prefix, "--set", f"timeout={TIMEOUT_DAYS + 1}d", "--revisit")
        walked = api.await_status(topics.prefix, has_finished)["revisits"][0]["keys"]
        ended, timeline = time.time(), live.result()
    if walked < keys:
        raise BenchError(f"only {walked} of {keys} keys were revisited")
    usual, during = percentiles(timeline, began - USUAL_SECONDS, began), percentiles(timeline, began, ended)
    return {"keys": walked, "usual": usual, "during": during}


def slowdown(results: Results) -> float:
    run = results["revisit", "orders"]
    return float(run["during"]["p99_ms"] / run["usual"]["p99_ms"])


def row(span: str, results: Results) -> list[str]:
    return [f"{results['revisit', 'orders'][span][name]:,.0f}" for name in ("seconds", "p50_ms", "p99_ms", "max_ms")]


STUDY = Study(
    "Revisiting",
    [Experiment("revisit", {"orders": measure}, minutes=7, rank=26, plugins=[ORDER_RULE])],
    [Target(f"Live p99 while {MANY_KEYS:,} keys are revisited, against the usual", "{:.2f}×", slowdown, at_most=2)],
    ["live records", "seconds", "p50, ms", "p99, ms", "largest, ms"],
    {"before the revisit": partial(row, "usual"), "during it": partial(row, "during")},
)

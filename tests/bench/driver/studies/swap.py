"""The pause at a change of rule, beside Flink's stop with a savepoint and restore."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from threading import Event

from ..environment import BenchError
from ..lab import Lab
from ..live_orders import MANY_KEYS, live_orders
from ..mortise import MORTISE, ORDER_RULE, build_plugin, twin
from ..peers import FLINK_ROCKSDB
from ..results import Results
from ..study import Experiment, Study, Target
from ..workloads import Topics

FEW_KEYS = 10_000
SIZES = {"10k": FEW_KEYS, "5m": MANY_KEYS}
SWAPS = 100
FEWEST_SWAPS = 4
PAYMENTS_AT_ONCE = 100


def live_keys(lab: Lab, keys: int) -> int:
    return max(FEW_KEYS, lab.scaled(keys))


def pay_until(done: Event, lab: Lab, topics: Topics, keys: int) -> int:
    paid = 0
    while not done.is_set():
        if paid + PAYMENTS_AT_ONCE > keys:
            raise BenchError("every order was paid before the last swap, which then had no load")
        lab.on_topics("pay", topics, first=paid, count=PAYMENTS_AT_ONCE)
        paid += PAYMENTS_AT_ONCE
    return paid


def swap_mortise(size: int, lab: Lab) -> list[float]:
    keys, pauses, done = live_keys(lab, size), [], Event()
    first = build_plugin(lab.settings.mortise.binary, ORDER_RULE)
    with lab.scratch() as folder, live_orders(lab, keys, folder) as (api, topics):
        components = twin(first, folder / "second.wasm"), first
        with ThreadPoolExecutor() as pool:
            paying = pool.submit(pay_until, done, lab, topics, keys)
            try:
                status = api.await_status(topics.prefix, lambda status: status["rows_out"] or paying.done())
                for number in range(max(FEWEST_SWAPS, round(SWAPS * lab.settings.scale))):
                    api.command("deploy", topics.prefix, "--plugin", components[number % 2])
                    before, status = status, api.status(topics.prefix)
                    if status["version"] == before["version"]:
                        raise BenchError("a deploy left the version as it was")
                    pauses.append(status["switch_pause_seconds"])
            finally:
                done.set()
        lab.on_topics("await-paid", topics, count=paying.result())
    return pauses


def redeploy_flink(size: int, lab: Lab) -> list[float]:
    with lab.peer(FLINK_ROCKSDB) as flink, lab.scratch() as folder:
        flink.redeploy(FEW_KEYS, 2, folder)  # the warm-up
        return flink.redeploy(live_keys(lab, size), lab.settings.runs, folder)


def p99_ms(label: str, results: Results) -> float:
    pauses = sorted(results["swap", label])
    return float(pauses[math.ceil(len(pauses) * 0.99) - 1] * 1000)


def row(label: str, results: Results) -> list[str]:
    pauses = results["swap", label]
    figures = median(pauses) * 1000, p99_ms(label, results), max(pauses) * 1000
    return [str(len(pauses)), *(f"{figure:,.2f}" for figure in figures)]


ENGINES = {MORTISE: swap_mortise, "flink": redeploy_flink}
STUDY = Study(
    "Changing the rule",
    [
        Experiment(
            "swap",
            {f"{engine}-{name}": partial(run, keys) for engine, run in ENGINES.items() for name, keys in SIZES.items()},
            minutes=3.5,
            rank=25,
            plugins=[ORDER_RULE],
        )
    ],
    [
        Target(
            f"Pause at a swap with {keys:,} keys, p99", "{:.2f} ms", partial(p99_ms, f"{MORTISE}-{name}"), at_most=10
        )
        for name, keys in SIZES.items()
    ],
    ["engine, live keys", "changes", "median pause, ms", "p99, ms", "longest, ms"],
    {f"{engine}, {keys:,}": partial(row, f"{engine}-{name}") for engine in ENGINES for name, keys in SIZES.items()},
)

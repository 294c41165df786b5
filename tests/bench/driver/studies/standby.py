"""How long the keys of a node that dies stand still, when another node has a copy of them."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

from ..jobfile import input_names, on_topics
from ..lab import Lab
from ..live_orders import MANY_KEYS
from ..mortise import ORDER_RULE
from ..results import Results
from ..study import Experiment, Study, Target
from ..workloads import ORDERS, OUTPUTS

SHARDS = 16
# A cluster's default `session.timeout.ms`.
DETECTION_SECONDS = 6
# Enough to reach the shards and the partitions of both nodes.
PAYMENTS = 32


def is_warm(keys: int, status: Any) -> bool:
    shares = [(len(node["shards"]), len(node["standby"])) for node in status.get("nodes", [])]
    return bool(status["keys"] >= keys and shares == [(SHARDS // 2, SHARDS // 2)] * 2)


def measure(lab: Lab) -> dict[str, Any]:
    keys, topics = 2 * lab.scaled(MANY_KEYS), lab.new_topics([*input_names(ORDERS.job), *OUTPUTS])
    lab.on_topics("open-orders", topics, count=keys)
    engine = replace(lab.settings.mortise.with_options({"cluster": True, "shards": SHARDS}), workers=1)
    job, seconds = on_topics(ORDERS.job, topics, topics), []
    with ExitStack() as stack:
        own, other = (stack.enter_context(lab.scratch()) for _ in range(2))
        survivor = stack.enter_context(engine.start(job, own))
        for run in range(lab.settings.runs):
            with engine.start(job, other) as victim:
                victim.await_status(topics.prefix, partial(is_warm, keys - run * PAYMENTS))
                survivor.await_status(topics.prefix, lambda status: status["phase"] == "running")
                # The load's last rows are still on their way to the copies.
                time.sleep(DETECTION_SECONDS)
                struck = time.monotonic()
            lab.on_topics("pay", topics, first=run * PAYMENTS, count=PAYMENTS)
            lab.on_topics("await-paid", topics, count=(run + 1) * PAYMENTS)
            seconds.append(time.monotonic() - struck)
    return {"keys_moved": keys / 2, "seconds": seconds}


def takeover_seconds(results: Results) -> float:
    return float(median(results["standby", "kill -9"]["seconds"]))


def row(results: Results) -> list[str]:
    keys = results["standby", "kill -9"]["keys_moved"]
    return [f"{keys:,.0f}", f"{DETECTION_SECONDS}", f"{takeover_seconds(results):.2f}"]


STUDY = Study(
    "Takeover by a standby",
    [Experiment("standby", {"kill -9": measure}, 6, 57, plugins=[ORDER_RULE])],
    [
        Target(
            "Takeover of 5,000,000 keys by a standby, beyond the failure's detection",
            "{:.2f} s",
            lambda results: takeover_seconds(results) - DETECTION_SECONDS,
            at_most=1,
        )
    ],
    ["failure", "keys moved", "detection, s", "until their rows are committed, s"],
    {"kill -9": row},
)

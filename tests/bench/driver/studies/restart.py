"""From a new process to its first committed row, with and without the state folder."""

import shutil
import time
from functools import partial
from statistics import median

from ..jobfile import on_topics
from ..lab import Lab
from ..live_orders import MANY_KEYS, live_orders
from ..mortise import ORDER_RULE
from ..results import Results
from ..study import Experiment, Study, Target
from ..workloads import ORDERS

FOLDERS = ("intact", "wiped")


def measure(lab: Lab) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {state: [] for state in FOLDERS}
    with lab.scratch() as folder:
        with live_orders(lab, lab.scaled(MANY_KEYS), folder) as (_, topics):
            lab.on_topics("pay", topics, first=0, count=1)
            lab.on_topics("await-paid", topics, count=1)
        for order, state in enumerate(sorted(FOLDERS * lab.settings.runs), start=1):
            if state == "wiped":
                shutil.rmtree(folder / "state")
            lab.on_topics("pay", topics, first=order, count=1)
            start = time.monotonic()
            with lab.settings.mortise.start(on_topics(ORDERS.job, topics, topics), folder) as api:
                lab.on_topics("await-paid", topics, count=order + 1)
                seconds[state].append(time.monotonic() - start)
                # A kill between Kafka's commit and the store's would leave the folder behind.
                api.await_status(topics.prefix, lambda status: status["rows_out"] == 1)
    return seconds


def first_output(results: Results, state: str) -> float:
    return float(median(results["restart", "both"][state]))


def row(state: str, results: Results) -> list[str]:
    return [f"{first_output(results, state):.2f}"]


STUDY = Study(
    "Restart",
    [Experiment("restart", {"both": measure}, 2.5, 50, plugins=[ORDER_RULE])],
    [
        Target(
            "Restart with 5,000,000 keys, against a rebuild",
            "{:.1%}",
            lambda results: first_output(results, "intact") / first_output(results, "wiped"),
            at_most=0.1,
        )
    ],
    ["state folder", "seconds to first output, 5,000,000 keys"],
    {state: partial(row, state) for state in FOLDERS},
)

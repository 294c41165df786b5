"""What events cost in a process that has just restarted, and in one that has run all along."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import median
from subprocess import PIPE
from typing import Any, BinaryIO

from ..api import Api
from ..environment import BenchError, cpu_seconds, failure, progress
from ..jobfile import Job, read_job
from ..lab import Lab, check_output
from ..results import Results
from ..study import Experiment, Reading, Study, Target
from ..workloads import ORDERS

WORKLOAD = replace(ORDERS, shape="order-events", events=3_500_000)
# These leave 900,000 orders live.
EVENTS_BEFORE = 1_450_000
# One timeout, in which every one of those orders expires. A longer span would dilute the restart's cost.
EVENTS_CHARGED = 1_710_000
COMMIT_SECONDS = 1
LINES_PER_WRITE = 1_000
SIDES = {"usual": False, "restarted": True}


def piped_job() -> Job:
    """A pipe lets the driver say where in the input the job stands."""
    job = read_job(WORKLOAD.job)
    return job | {"input": [job["input"][0] | {"file": "-"}], "commit-interval": f"{COMMIT_SECONDS}s"}


def feed(api: Api, lines: BinaryIO, count: int) -> None:
    assert api.process.stdin
    for left in range(count, 0, -LINES_PER_WRITE):
        api.process.stdin.write(b"".join(islice(lines, min(left, LINES_PER_WRITE))))
    api.process.stdin.flush()


def await_rest(api: Api, records: int) -> Any:
    """Gives the status once that many records are committed, and the timers that they made due."""
    status = api.await_status("job", lambda status: status["records_in"] >= records)
    while True:
        time.sleep(1.5 * COMMIT_SECONDS)
        before, status = status, api.status("job")
        if (before["calls"], before["commits"]) == (status["calls"], status["commits"]):
            return status


def run(lab: Lab, restarts: bool) -> dict[str, float]:
    mortise, data, job = lab.settings.mortise, lab.dataset(WORKLOAD), piped_job()
    before, charged = (data.events * events // WORKLOAD.events for events in (EVENTS_BEFORE, EVENTS_CHARGED))
    with lab.scratch() as folder, (data.folder / "events.jsonl").open("rb") as lines, ExitStack() as process:
        mortise.check(job, folder)
        start = partial(mortise.start, job, folder, "--out", "out", stdin=PIPE)
        api = process.enter_context(start())
        feed(api, lines, before)
        keys = await_rest(api, before)["keys"]
        uncharged, read = cpu_seconds(api.process.pid), before
        if restarts:
            process.close()
            api = process.enter_context(start())
            uncharged, read = 0, 0
        feed(api, lines, charged)
        await_rest(api, read + charged)
        used = cpu_seconds(api.process.pid) - uncharged
        # The rest is only there so that the rows can be checked.
        api.process.communicate(lines.read())
        if api.process.returncode != 0:
            raise failure("the job did not finish", api.log)
        check_output(lab.digest(folder / "out"), data.expected)
    if not used:
        raise BenchError("the run was too short to count its CPU: raise --scale")
    return {"keys": keys, "events": charged, "cpu_seconds": used}


def measure(lab: Lab) -> dict[str, list[dict[str, float]]]:
    runs: dict[str, list[dict[str, float]]] = {side: [] for side in SIDES}
    for number in range(1, lab.settings.runs + 1):
        for side, restarts in SIDES.items():
            progress(f"  run {number}, {side}")
            runs[side].append(run(lab, restarts))
    return runs


def middle(side: str, figure: str, results: Results) -> float:
    return float(median(run[figure] for run in results["after-restart", "both"][side]))


def share(results: Results) -> Reading:
    usual, restarted = (middle(side, "cpu_seconds", results) for side in SIDES)
    return Reading(usual / restarted, f"({middle('restarted', 'keys', results):,.0f} keys)")


def row(side: str, results: Results) -> list[str]:
    keys, events, used = (middle(side, figure, results) for figure in ("keys", "events", "cpu_seconds"))
    return [f"{keys:,.0f}", f"{events:,.0f}", f"{used:.2f}", f"{events / used:,.0f}"]


STUDY = Study(
    "After a restart",
    [Experiment("after-restart", {"both": measure}, 0.75, 50, [WORKLOAD], rerun_minutes=0.6)],
    [Target("Events per CPU second after a restart with 900,000 live keys, of the usual", "{:.2%}", share, 0.9)],
    ["process", "live keys before", "events charged", "CPU seconds", "events per CPU second"],
    {side: partial(row, side) for side in SIDES},
)

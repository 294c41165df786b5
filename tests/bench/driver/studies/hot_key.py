"""Each kind of join with all its left rows under one key, and with the same rows over a thousand."""

from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ..environment import BenchError, progress
from ..jobfile import Job
from ..lab import Lab
from ..results import Results, Series
from ..study import Experiment, Study, Target
from ..workloads import Digest, Usage

KEYS = 1_000
LEFT_ROWS = 400_000
# One left row a millisecond, so this is also how many wait for a period's right row.
PERIOD_MILLIS = 40_000
START = 1_735_689_600_000
PADDING = "x" * 120
# The left rows' fields that serve as the key.
SIDES = ("spread", "hot")


@dataclass(frozen=True)
class Case:
    """Every left row matches exactly one right row, whichever field is its key."""

    join: Job
    is_periodic: bool
    """Each key has a right row at the end of every period, and not only of the first."""
    left_options: Job = field(default_factory=dict)
    job_options: Job = field(default_factory=dict)
    fixed_rows: int | None = None


INTERVAL = {"kind": "interval", "lower": "0s", "upper": f"{PERIOD_MILLIS - 1}ms"}
CASES = {
    "interval": Case(INTERVAL, True),
    "window": Case({"kind": "window", "window": "tumbling", "size": f"{PERIOD_MILLIS}ms"}, True),
    "temporal": Case({"kind": "temporal"}, True, {"out-of-order": f"{PERIOD_MILLIS}ms"}),
    "regular": Case({"kind": "regular"}, False),
    "latest": Case({"kind": "latest"}, False, {"id": "id"}),
    "interval-32MiB": Case(INTERVAL, False, job_options={"memory": "32MiB"}, fixed_rows=PERIOD_MILLIS),
    "interval-8MiB": Case(INTERVAL, False, job_options={"memory": "8MiB"}, fixed_rows=PERIOD_MILLIS),
}


def write_input(case: Case, rows: int, folder: Path) -> int:
    """Gives the number of events."""
    with (folder / "left.jsonl").open("w") as left:
        left.writelines(
            f'{{"id":{number},"hot":0,"spread":{number % KEYS},"ts":{START + number},"note":"{PADDING}"}}\n'
            for number in range(rows)
        )
    # The period before the first gives a temporal join its first versions.
    ends = (
        range(0, rows + PERIOD_MILLIS, PERIOD_MILLIS) if case.is_periodic else range(PERIOD_MILLIS, PERIOD_MILLIS + 1)
    )
    right = [f'{{"key":{key},"ts":{START + end - 1}}}\n' for end in ends for key in range(KEYS)]
    (folder / "right.jsonl").write_text("".join(right))
    return rows + len(right)


def job_of(case: Case, key: str, folder: Path) -> Job:
    left = {"name": "left", "file": str(folder / "left.jsonl"), "key": key, "timestamp": "ts"}
    right = {"name": "right", "file": str(folder / "right.jsonl"), "key": "key", "timestamp": "ts"}
    return {"join": case.join, "input": [left | case.left_options, right]} | case.job_options


def measure(case: Case, lab: Lab) -> dict[str, Any]:
    rows = case.fixed_rows or lab.scaled(LEFT_ROWS)
    runs: dict[str, list[Usage]] = {side: [] for side in SIDES}
    outputs: dict[str, Digest] = {}
    with lab.scratch() as data:
        events = write_input(case, rows, data)
        for number in range(1, lab.settings.runs + 1):
            for side in SIDES:
                progress(f"  run {number}, {side}")
                with lab.scratch() as folder:
                    runs[side].append(
                        lab.settings.mortise.run(job_of(case, side, data), folder, events, "--out", "out")
                    )
                    output = outputs[side] = lab.digest(folder / "out")
                if list(output) != ["main"] or not output["main"].startswith(f"{rows} rows,"):
                    raise BenchError(f"the output is {output}, but should be {rows} matches")
    return {side: asdict(Series(events, outputs[side], runs[side])) for side in SIDES}


def sides(name: str, results: Results) -> list[Series]:
    return [Series.of(results["hot-key", name][side]) for side in SIDES]


def share(name: str, results: Results) -> float:
    spread, hot = sides(name, results)
    return hot.events_per_cpu_second / spread.events_per_cpu_second


def row(name: str, results: Results) -> list[str]:
    both = sides(name, results)
    cells = [cell for side in both for cell in (f"{side.events_per_cpu_second:,.0f}", side.durations)]
    return [f"{both[0].events:,}", *cells]


STUDY = Study(
    "One hot key",
    [Experiment("hot-key", {name: partial(measure, it) for name, it in CASES.items()}, 1, 45, rerun_minutes=0.75)],
    [
        Target(
            f"Events per CPU second with one hot key, against 1,000 keys: {it}", "{:.2f}×", partial(share, it), 1 / 3
        )
        for it in CASES
    ],
    ["join", "events", "1,000 keys: events per CPU second", "seconds", "one key: events per CPU second", "seconds"],
    {name: partial(row, name) for name in CASES},
)

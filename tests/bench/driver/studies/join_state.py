"""What a `latest` join stores, beside a `regular` join of the same tables."""

from functools import partial

from ..lab import Lab, check_output
from ..results import Results
from ..study import Experiment, Study, Target
from ..workloads import Workload

# 1,000 keys, for each of which `regular` writes 400 rows.
UPDATES = Workload("latest", "updates", 40_000, upsert_key="customer")
KINDS = ("regular", "latest")


def measure(lab: Lab) -> dict[str, int]:
    joins = (lab.settings.mortise.with_options({"join": {"kind": kind}, "on-end": "suspend"}) for kind in KINDS)
    (regular, regular_table), (latest, latest_table) = (lab.run(join, UPDATES) for join in joins)
    check_output(latest_table, regular_table)
    return {"regular": regular.state_bytes, "latest": latest.state_bytes}


def share(results: Results) -> float:
    sizes = results["join-state", "sizes"]
    return float(sizes["latest"] / sizes["regular"])


def row(kind: str, results: Results) -> list[str]:
    return [f"{results['join-state', 'sizes'][kind]:,}"]


STUDY = Study(
    "Join state",
    [Experiment("join-state", {"sizes": measure}, 0.25, 20, [UPDATES])],
    [Target("State of `latest` against `regular`, 20 updates per key", "{:.1%}", share, at_most=0.1)],
    ["join", "bytes of state"],
    {f"`{kind}`": partial(row, kind) for kind in KINDS},
)

"""Far more live timers than memory holds."""

import json
import time
from functools import partial
from subprocess import PIPE

from ..environment import MIB, BenchError, peak_memory_bytes, running
from ..jobfile import read_job
from ..jvm import classpath
from ..lab import Lab
from ..mortise import ORDER_RULE, summary_of
from ..results import Results
from ..study import Experiment, Study, Target

# The orders in one timeout, and those that follow while as many timers fire.
SIZES = {"900k": (900_000, 2_000_000), "90m": (90_000_000, 9_000_000)}
BUDGET_BYTES = 4 * 10**9
# The rest of the budget is for what is not state.
STATE_MEMORY = "3GB"


def measure(timers: int, firing: int, lab: Lab) -> dict[str, float]:
    source = {"name": "events", "file": "-", "key": "order_id", "timestamp": "ts"}
    job = read_job("order-timeout") | {"input": [source], "on-end": "suspend", "memory": STATE_MEMORY}
    java = ["java", "-cp", classpath("tools"), "-XX:+UseSerialGC", "-Xmx128m"]
    with lab.scratch() as folder:
        lab.settings.mortise.check(job, folder)
        sent, sizes, peak = folder / "sent.json", [str(lab.scaled(timers)), str(lab.scaled(firing))], 0
        with (
            running(*java, "tools.Firehose", *sizes, sent, stdout=PIPE) as firehose,
            lab.settings.mortise.start(job, folder, stdin=firehose.stdout, stdout=PIPE) as api,
            running(*java, "tools.Checksum", stdin=api.process.stdout, stdout=PIPE, text=True) as sink,
        ):
            while api.process.poll() is None:
                peak = max(peak, peak_memory_bytes(api.process.pid))
                time.sleep(0.02)
            end, output = time.time(), sink.communicate()[0].strip()
        stream = json.loads(sent.read_text()) if sent.exists() else {}
        summary = summary_of(api, stream.get("events", 0))
    if output != stream["expected"]:
        raise BenchError(f"the output is {output}, but should be {stream['expected']}")
    while_firing = stream["events"] - stream["events_before_firing"]
    return {
        "timers": summary["timers"],
        "overall": stream["events"] / summary["seconds"],
        "firing": while_firing / (end - stream["firing_from_ms"] / 1000),
        "peak_bytes": peak,
    }


def row(label: str, results: Results) -> list[str]:
    it = results["timers", label]
    return [f"{figure:,.0f}" for figure in (it["timers"], it["overall"], it["firing"], it["peak_bytes"] / MIB)]


STUDY = Study(
    "90,000,000 live timers",
    [Experiment("timers", {label: partial(measure, *it) for label, it in SIZES.items()}, 60, 99, plugins=[ORDER_RULE])],
    [
        Target(
            "90,000,000 timers: speed while they fire, against 900,000",
            "{:.2f}×",
            lambda results: results["timers", "90m"]["firing"] / results["timers", "900k"]["firing"],
            at_least=1 / 3,
        ),
        Target(
            "90,000,000 timers: peak memory",
            "{:.2f} GB",
            lambda results: results["timers", "90m"]["peak_bytes"] / 1e9,
            at_most=BUDGET_BYTES / 1e9,
        ),
    ],
    ["run", "live timers at the end", "events/s overall", "events/s while they fire", "peak MiB"],
    {label: partial(row, label) for label in SIZES},
)

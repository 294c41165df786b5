"""One server for many: a tenant's speed beside misbehaving ones, and the memory of many jobs."""

import json
import socket
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from ..api import Api
from ..environment import MIB, ROOT, BenchError, peak_memory_bytes, progress
from ..jobfile import Job, on_topics
from ..lab import Lab, check_output
from ..mortise import ORDER_RULE, build_plugin, twin
from ..results import Results
from ..study import Experiment, Study, Target
from ..workloads import OUTPUTS, SPARSE_ORDERS, Topics

MISBEHAVING, PROBING = ROOT / "tests/guests/misbehaving", ROOT / "tests/guests/probing"
ABUSES = ("loop", "exhaust-memory", "flood-state", "flood-timers", "flood-output", "flood-log")
ABUSE_BACKLOG, PROBE_BACKLOG = 100_000, 1_500_000
# Long enough that the time which slow calls have taken in advance does not decide the result.
STEADY = SPARSE_ORDERS
SMALL = replace(SPARSE_ORDERS, events=5_000)
SMALL_JOBS, FEWEST_JOBS = 100, 3
SMALL_SHARDS = 2


@dataclass(frozen=True)
class Server:
    lab: Lab
    api: Api
    folder: Path

    def admit(self, tenant: str, *quotas: str) -> Api:
        """Gives the API as the new tenant's token sees it."""
        self.api.command("tenant", "set", tenant, "--connections", "main", *quotas)
        token = self.folder / f"{tenant}.token"
        token.write_text(self.api.command("token", "create", tenant, "--tenant", tenant))
        return replace(self.api, token_file=token)

    def deploy(self, tenant: Api, job: Job, *flags: str | Path) -> None:
        file = self.lab.settings.mortise.write_job(job | {"kafka": {"connection": "main"}}, self.folder)
        tenant.command("deploy", file, *flags)

    def steady_rate(self, tenant: Api) -> float:
        lab, data = self.lab, self.lab.dataset(STEADY)
        outputs = lab.new_topics(OUTPUTS, "steady.")
        self.deploy(tenant, on_topics(STEADY.job, lab.load(STEADY, "steady."), outputs, bounded=True))
        tenant.await_status(outputs.prefix, lambda status: status["phase"] != "starting")
        start = time.monotonic()
        tenant.await_status(outputs.prefix, lambda status: status["phase"] == "finished")
        seconds = time.monotonic() - start
        check_output(lab.on_topics("digest-topics", outputs, names=OUTPUTS), data.expected)
        return data.events / seconds

    def start_neighbour(self, name: str, project: Path, topics: Topics) -> None:
        job = {
            "name": topics.prefix,
            "plugin": {"path": str(project)},
            "input": [{"name": "in", "topic": f"{topics.prefix}.in", "key": "@key"}],
            # Otherwise the job would stop itself at once, and be no burden.
            "limits": {"failed-percent": 100},
        }
        self.deploy(self.admit(name), job)

    def is_busy(self, topics: Topics, backlog: int) -> bool:
        status = self.api.status(topics.prefix)
        progress(f"  {topics.prefix}: {status['phase']} at {status['calls']} of {backlog} {status['cause'] or ''}")
        # Not `records_in`, which counts records that still wait for the rule.
        return bool(status["phase"] == "running" and status["calls"] < backlog)


def start_neighbours(server: Server, bait: Path, port: int) -> dict[Topics, int]:
    """Gives each one's backlog."""
    probes: list[object] = [{"do": "sleep"}, {"do": "environment"}]
    probes += [{"do": "read", "path": str(bait)}, {"do": "connect", "port": port}]
    plans: dict[str, tuple[Path, list[object], int]] = {"probe": (PROBING, probes, PROBE_BACKLOG)}
    plans |= {abuse: (MISBEHAVING, [{"do": abuse}], ABUSE_BACKLOG) for abuse in ABUSES}
    lab, backlogs = server.lab, {}
    for name, (_, records, count) in plans.items():
        topics = lab.new_topics(["in"], f"{name}.")
        backlogs[topics] = lab.scaled(count)
        lab.on_topics("repeat", topics, records=[json.dumps(it) for it in records], count=backlogs[topics])
    for (name, (project, _, _)), topics in zip(plans.items(), backlogs, strict=True):
        server.start_neighbour(name, project, topics)
    for topics in backlogs:
        server.api.await_status(topics.prefix, lambda status: status["phase"] != "starting")
    return backlogs


def measure_share(lab: Lab) -> dict[str, Any]:
    with (
        lab.scratch() as folder,
        lab.settings.mortise.serve(lab.servers, folder) as api,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        server = Server(lab, api, folder)
        steady = server.admit("steady")
        server.steady_rate(steady)  # warms the broker up
        alone = [server.steady_rate(steady) for _ in range(lab.settings.runs)]
        (folder / "bait.txt").write_text("not for plugins")
        backlogs = start_neighbours(server, folder / "bait.txt", listener.getsockname()[1])
        beside = []
        for _ in range(lab.settings.runs):
            rate = server.steady_rate(steady)
            # One that has stopped or run dry takes no share.
            busy = sum(server.is_busy(*neighbour) for neighbour in backlogs.items())
            beside.append({"rate": rate, "busy": busy})
    if not all(run["busy"] for run in beside):
        raise BenchError("no misbehaving tenant lasted through the runs")
    return {"alone": alone, "beside": beside}


def measure_memory(lab: Lab) -> dict[str, int]:
    count, data = max(FEWEST_JOBS, round(SMALL_JOBS * lab.settings.scale)), lab.dataset(SMALL)
    component = build_plugin(lab.settings.mortise.binary, ORDER_RULE)
    with lab.scratch() as folder, lab.settings.mortise.serve(lab.servers, folder) as api:
        server = Server(lab, api, folder)
        tenant = server.admit("many", "--jobs", str(count))
        jobs = [lab.new_topics(["main"], "many.") for _ in range(count)]
        for outputs in jobs:
            job = on_topics(SMALL.job, lab.load(SMALL, "many."), outputs) | {"shards": SMALL_SHARDS}
            server.deploy(tenant, job, "--plugin", twin(component, folder / f"{outputs.prefix}.wasm"))
        for outputs in jobs:
            tenant.await_status(outputs.prefix, lambda status: status["calls"] >= data.events)
            found = lab.on_topics("digest-topics", outputs, names=["main"])
            check_output(found, {"main": data.expected["main"]})
        return {"jobs": count, "peak_bytes": peak_memory_bytes(api.process.pid)}


def fair_share(results: Results) -> float:
    it = results["fair-share", "neighbours"]
    return float(median(run["rate"] * (1 + run["busy"]) for run in it["beside"]) / median(it["alone"]))


def beside(results: Results, figure: str) -> list[str]:
    return [f"{median(run[figure] for run in results['fair-share', 'neighbours']['beside']):,.0f}"]


STUDY = Study(
    "Tenants",
    [
        Experiment("fair-share", {"neighbours": measure_share}, 2, 52, [STEADY], [MISBEHAVING, PROBING]),
        Experiment("many-jobs", {"memory": measure_memory}, 2, 53, [SMALL]),
    ],
    [
        Target("Throughput beside misbehaving tenants, of a fair share", "{:.0%}", fair_share, at_least=0.8),
        Target(
            "Peak memory of 100 small Kafka jobs",
            "{:.2f} GB",
            lambda results: results["many-jobs", "memory"]["peak_bytes"] / 1e9,
            at_most=2,
        ),
    ],
    ["figure", "value"],
    {
        "events/s of a tenant alone": lambda it: [f"{median(it['fair-share', 'neighbours']['alone']):,.0f}"],
        "events/s beside misbehaving tenants": lambda it: beside(it, "rate"),
        "misbehaving tenants that stayed busy": lambda it: beside(it, "busy"),
        "small jobs in one server": lambda it: [str(it["many-jobs", "memory"]["jobs"])],
        "their peak MiB": lambda it: [f"{it['many-jobs', 'memory']['peak_bytes'] / MIB:,.0f}"],
    },
)

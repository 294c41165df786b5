"""Points a file of jobs/ at one task's input."""

import json
import tomllib
from pathlib import Path
from typing import Any

from .environment import BENCH
from .workloads import Task, Topics

JOBS = BENCH / "jobs"
Job = dict[str, Any]


def read_job(name: str) -> Job:
    return tomllib.loads((JOBS / f"{name}.toml").read_text())


def project_of(job: Job) -> Path | None:
    return (JOBS / job["plugin"]["path"]).resolve() if "plugin" in job else None


def input_names(job: str) -> list[str]:
    return [source["name"] for source in read_job(job)["input"]]


def job_for(task: Task) -> Job:
    if task.topics:
        return on_topics(task.workload.job, *task.topics, bounded=True)
    return on_files(task.workload.job, task.data.folder)


def on_files(name: str, folder: Path) -> Job:
    job = read_job(name)
    for source in job["input"]:
        source["file"] = str(folder / source["file"])
    return job


def on_topics(name: str, inputs: Topics, outputs: Topics, bounded: bool = False) -> Job:
    job = read_job(name)
    for source in job["input"]:
        del source["file"]
        source |= {"topic": f"{inputs.prefix}.{source['name']}", "stop-at-end": bounded}
    if bounded:
        job["on-end"] = "flush"
    return job | {"name": outputs.prefix, "kafka": {"bootstrap.servers": inputs.servers}}


def to_toml(job: Job) -> str:
    return "".join(f"{_entry(name, value)}\n" for name, value in job.items())


def _entry(name: str, value: object) -> str:
    return f"{json.dumps(name)} = {_inline(value)}"


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_entry(*member) for member in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False)

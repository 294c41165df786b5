"""Runs the release binary, as a user would."""

import hashlib
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Self

from .api import Api
from .environment import CACHE, ROOT, BenchError, failure, free_port, output_of, running
from .jobfile import Job, job_for, project_of, to_toml
from .workloads import Task, Usage

MORTISE = "mortise"
ORDER_RULE = ROOT / "plugins/order-timeout"
SAMPLE_SECONDS = 0.25


@cache
def fingerprint(binary: Path) -> str:
    with binary.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:12]


@cache
def build_plugin(binary: Path, project: Path) -> Path:
    component = CACHE / "plugins" / f"{project.name}.wasm"
    component.parent.mkdir(exist_ok=True)
    output_of(binary, "build", project, "-o", component)
    return component


def twin(component: Path, file: Path) -> Path:
    """Writes a copy that Mortise takes for another component, since it ends in a custom section."""
    name = hashlib.sha256(file.name.encode()).hexdigest().encode()
    file.write_bytes(component.read_bytes() + bytes([0, len(name) + 1, len(name)]) + name)
    return file


def disk_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            # A compaction may have removed the file since it was listed.
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


@dataclass(frozen=True)
class Mortise:
    binary: Path
    workers: int
    options: Job = field(default_factory=dict)
    """Top-level entries that replace the job file's."""
    project: Path | None = None
    """A plugin in place of the job file's."""
    cache_folder: Path | None = None

    def with_options(self, options: Job) -> Self:
        return replace(self, options=self.options | options)

    def __call__(self, task: Task) -> Usage:
        return self.run(job_for(task), task.folder, task.data.events, *([] if task.topics else ["--out", "out"]))

    def run(self, job: Job, folder: Path, events: int, *flags: str) -> Usage:
        """Runs a job to its end. It must read that many events."""
        self.check(job, folder)
        peak_disk = 0
        with self.start(job, folder, *flags) as api:
            # Unlike Popen's own wait, wait4 tells what the process used.
            while not (ended := os.wait4(api.process.pid, os.WNOHANG))[0]:
                peak_disk = max(peak_disk, disk_bytes(folder / "state"))
                time.sleep(SAMPLE_SECONDS)
            _, status, used = ended
            api.process.returncode = os.waitstatus_to_exitcode(status)
        summary = summary_of(api, events)
        return Usage(
            seconds=working_seconds(summary, api.log),
            cpu_seconds=used.ru_utime + used.ru_stime,
            peak_memory_bytes=used.ru_maxrss * 1024,
            peak_disk_bytes=max(peak_disk, disk_bytes(folder / "state")),
            state_bytes=summary["state_bytes"],
        )

    def write_job(self, job: Job, folder: Path) -> Path:
        file = folder / "job.toml"
        file.write_text(to_toml(self._with_components(job | self.options)))
        return file

    def _with_components(self, job: Job) -> Job:
        """Names the built component in place of each plugin's project."""
        if "stage" in job:
            return job | {"stage": [self._with_components(stage) for stage in job["stage"]]}
        if project := project_of(job):
            component = build_plugin(self.binary, self.project or project)
            return job | {"plugin": job["plugin"] | {"path": str(component)}}
        return job

    def check(self, job: Job, folder: Path) -> float:
        """Loads the plugin, which leaves it compiled for a run. Gives the seconds that this took."""
        command = [str(self.binary), "check", str(self.write_job(job, folder))]
        start = time.monotonic()
        done = subprocess.run(command, env=self._variables(), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BenchError(done.stderr)
        return time.monotonic() - start

    @contextmanager
    def start(self, job: Job, folder: Path, *flags: str, **pipes: Any) -> Iterator[Api]:
        """`mortise run`, with its state in `folder/state`. Ends as `kill -9` ends it."""
        self.write_job(job, folder)
        token = folder / "token"
        token.write_text(os.urandom(16).hex())
        command = ["run", "job.toml", "--state", "state", "--summary", "summary.json"]
        with self._listen([*command, "--token-file", "token", *flags], token, folder, pipes) as api:
            yield api

    @contextmanager
    def serve(self, servers: str, folder: Path) -> Iterator[Api]:
        """`mortise serve`, whose connection `main` leads to the broker."""
        (folder / "connections.toml").write_text(to_toml({"kafka": {"main": {"bootstrap.servers": servers}}}))
        command = ["serve", "--data", "data", "--connections", "connections.toml"]
        with self._listen(command, folder / "data/admin-token", folder, {}) as api:
            api.wait_until(lambda: "listening on" in api.log.read_text())
            yield api

    @contextmanager
    def _listen(self, command: list[str], token: Path, folder: Path, pipes: dict[str, Any]) -> Iterator[Api]:
        address, log = f"127.0.0.1:{free_port()}", folder / "log"
        command = [str(self.binary), *command, "--workers", str(self.workers), "--listen", address]
        with log.open("w") as errors:
            options = {"cwd": folder, "env": self._variables(), "stdout": errors, "stderr": errors} | pipes
            with running(*command, **options) as process:
                yield Api(self.binary, process, address, token, log)

    def _variables(self) -> dict[str, str]:
        return os.environ | ({"MORTISE_CACHE": str(self.cache_folder)} if self.cache_folder else {})


def summary_of(ended: Api, events: int) -> Any:
    if ended.process.returncode != 0:
        raise failure(f"mortise exited with status {ended.process.returncode}", ended.log)
    summary = json.loads(ended.log.with_name("summary.json").read_text())
    if summary["records_in"] != events:
        raise BenchError(f"mortise read {summary['records_in']} of {events} events")
    return summary


def working_seconds(summary: Any, log: Path) -> float:
    """Leaves out a Kafka job's setting up of topics and transactions, as the peers' times do."""
    if began := re.search(r"^(\S+) info: job `.*` is running", log.read_text(), re.MULTILINE):
        return float(summary["last_commit_at"] / 1000 - datetime.fromisoformat(began[1]).timestamp())
    return float(summary["seconds"])

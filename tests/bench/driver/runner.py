"""Runs steps so that one that fails or hangs costs no other its figures."""

import hashlib
import os
import re
import signal
import time
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path

from .environment import ROOT, BenchError, output_of, progress
from .jobfile import project_of, read_job
from .jvm import classpath
from .lab import Lab, Settings
from .mortise import build_plugin
from .results import Results
from .study import Experiment


def machine() -> str:
    processor = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    java = output_of("java", "--version").splitlines()[0]
    return f"{len(os.sched_getaffinity(0))} cores of {processor[0]}, {memory:.0f} GiB, {java}"


@contextmanager
def time_limit(minutes: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise BenchError(f"it took over {minutes:g} minutes: raise --time-limit")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, minutes * 60)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@dataclass
class Runner:
    settings: Settings
    results: Results
    limit_minutes: float | None
    failed: list[str] = field(default_factory=list)

    def prepare(self, experiments: Sequence[Experiment]) -> None:
        for program in "tools", "flink", "streams":
            classpath(program)
        output_of(ROOT / "scripts/kafka")
        for experiment in experiments:
            with self._surviving(experiment.name), ExitStack() as cleanup:
                lab = Lab(self.settings, self.results, cleanup)
                for workload in experiment.inputs:
                    lab.dataset(workload)
                projects = [project_of(read_job(workload.job)) for workload in experiment.inputs]
                for project in filter(None, [*projects, *experiment.plugins]):
                    build_plugin(self.settings.mortise.binary, project)

    def run(self, experiment: Experiment, labels: Collection[str], again: bool) -> None:
        chosen = [label for label in experiment.steps if label in labels]
        for label in chosen if again else ():
            self.results.forget(experiment.name, label)
        left = [label for label in chosen if label not in self.results.of(experiment.name)]
        while left:
            # Steps share a lab, but not one in which a step has failed.
            with self._surviving(experiment.name), ExitStack() as cleanup:
                lab = Lab(self.settings, self.results, cleanup)
                while left:
                    self._step(lab, experiment, left.pop(0))

    def _step(self, lab: Lab, experiment: Experiment, label: str) -> None:
        progress(f"{experiment.name}: {label}")
        start = time.monotonic()
        with time_limit(self.limit_minutes or 2 * experiment.minutes + 2):
            figures = experiment.steps[label](lab)
        self.results.put(experiment.name, label, figures, self._conditions)
        progress(f"  saved after {time.monotonic() - start:.0f} s")

    @contextmanager
    def _surviving(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            progress(f"error: {error}" if isinstance(error, BenchError) else traceback.format_exc())
            self.failed.append(name)

    @cached_property
    def _conditions(self) -> dict[str, object]:
        settings = self.settings
        return {
            "machine": machine(),
            "date": date.today().isoformat(),
            "binary": hashlib.sha256(settings.mortise.binary.read_bytes()).hexdigest()[:12],
            "scale": settings.scale,
            "runs": settings.runs,
            "parallelism": settings.parallelism,
            "options": {**settings.mortise.options, **settings.flink_options},
        }

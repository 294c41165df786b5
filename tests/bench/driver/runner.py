"""Runs steps so that one that fails or hangs costs no other its figures."""

import os
import re
import signal
import time
import traceback
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path

from .environment import ROOT, BenchError, output_of, progress
from .jobfile import project_of, read_job
from .jvm import classpath
from .lab import Lab, Settings
from .mortise import build_plugin, fingerprint
from .nexmark import NEXMARK_SHAPES, nexmark_generator
from .results import Results
from .study import Experiment, Turns

SPARE_MINUTES = 2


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
            with self._surviving(experiment.name):
                self._build(experiment)

    def run(self, experiment: Experiment, labels: Collection[str], again: bool) -> None:
        chosen = [label for label in experiment.steps if label in labels]
        left = [label for label in chosen if again or label not in self.results.of(experiment.name)]
        if not left:
            return
        start = time.monotonic()
        with self._surviving(experiment.name):
            self._build(experiment)
            for label in left:
                self.results.forget(experiment.name, label)
            if experiment.takes_turns:
                self._run_in_turns(experiment, left)
            else:
                self._run_in_order(experiment, left)
        progress(f"{experiment.name} took {(time.monotonic() - start) / 60:.1f} minutes")

    def _build(self, experiment: Experiment) -> None:
        projects = [project_of(read_job(workload.job)) for workload in experiment.inputs]
        for project in filter(None, [*projects, *experiment.plugins]):
            build_plugin(self.settings.mortise.binary, project)
        if any(workload.shape in NEXMARK_SHAPES for workload in experiment.inputs):
            nexmark_generator()
        experiment.set_up(self.settings)

    def _run_in_order(self, experiment: Experiment, left: list[str]) -> None:
        while left:
            # Steps share a lab, but not one in which a step has failed.
            with self._surviving(experiment.name), ExitStack() as cleanup:
                lab = Lab(self.settings, self.results, cleanup)
                while left:
                    label = left.pop(0)
                    progress(f"{experiment.name}: {label}")
                    with self._time_limit(2 * experiment.estimate(self.settings.runs)):
                        figures = experiment.steps[label](lab)
                    self._save(experiment, label, figures)

    def _run_in_turns(self, experiment: Experiment, labels: list[str]) -> None:
        """A step that fails drops out, and the others go on."""
        with ExitStack() as cleanup:
            lab = Lab(self.settings, self.results, cleanup)
            queue: list[tuple[str, Turns]] = [(label, experiment.steps[label](lab)) for label in labels]
            with ExitStack() as steps:
                for _, turns in queue:
                    steps.enter_context(closing(turns))
                while queue:
                    label, turns = queue.pop(0)
                    progress(f"{experiment.name}: {label}")
                    with self._surviving(f"{experiment.name} ({label})"):
                        try:
                            with self._time_limit(experiment.minutes):
                                next(turns)
                            queue.append((label, turns))
                        except StopIteration as end:
                            self._save(experiment, label, end.value)

    def _time_limit(self, minutes: float) -> AbstractContextManager[None]:
        return time_limit(self.limit_minutes or minutes * max(1, self.settings.scale) + SPARE_MINUTES)

    def _save(self, experiment: Experiment, label: str, figures: object) -> None:
        self.results.put(experiment.name, label, figures, self._conditions)
        progress("  saved")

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
            "binary": fingerprint(settings.mortise.binary),
            "scale": settings.scale,
            "runs": settings.runs,
            "parallelism": settings.parallelism,
            "options": {**settings.mortise.options, **settings.flink_options},
        }

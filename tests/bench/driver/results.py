"""The figures so far, kept in one JSON file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Self

from .environment import MIB, BenchError
from .workloads import Digest, Usage

FORMAT_VERSION = 1


class NotMeasuredError(Exception):
    pass


class Results:
    def __init__(self, file: Path) -> None:
        self.file = file
        stored = json.loads(file.read_text()) if file.exists() else {"version": FORMAT_VERSION, "steps": {}}
        if stored["version"] != FORMAT_VERSION:
            raise BenchError(f"{file} has format {stored['version']}, not {FORMAT_VERSION}: move it away")
        self._steps: dict[str, dict[str, Any]] = stored["steps"]

    def __getitem__(self, step: tuple[str, str]) -> Any:
        """The figures of an experiment's step."""
        experiment, label = step
        if label not in self.of(experiment):
            raise NotMeasuredError
        return self._steps[experiment][label]["figures"]

    def of(self, experiment: str) -> dict[str, Any]:
        return {label: step["figures"] for label, step in self._steps.get(experiment, {}).items()}

    def conditions(self, experiment: str) -> list[Mapping[str, Any]]:
        return [step["conditions"] for step in self._steps.get(experiment, {}).values()]

    def put(self, experiment: str, label: str, figures: object, conditions: Mapping[str, object]) -> None:
        self._steps.setdefault(experiment, {})[label] = {"figures": figures, "conditions": conditions}
        self._save()

    def forget(self, experiment: str, label: str) -> None:
        self._steps.get(experiment, {}).pop(label, None)
        self._save()

    def _save(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps({"version": FORMAT_VERSION, "steps": self._steps}, indent=1) + "\n")
        draft.replace(self.file)


@dataclass(frozen=True)
class Series:
    """One engine's runs over one input, all with the same output."""

    events: int
    output: Digest
    runs: list[Usage]

    @classmethod
    def of(cls, figures: Mapping[str, Any]) -> Self:
        return cls(figures["events"], figures["output"], [Usage(**run) for run in figures["runs"]])

    @property
    def rates(self) -> list[float]:
        return [self.events / run.seconds for run in self.runs]

    @property
    def events_per_second(self) -> float:
        return median(self.rates)

    @property
    def cpu_seconds_per_million(self) -> float:
        return median(run.cpu_seconds for run in self.runs) * 1e6 / self.events

    @property
    def events_per_cpu_second(self) -> float:
        return 1e6 / self.cpu_seconds_per_million

    @property
    def durations(self) -> str:
        """Every run's seconds, so that a short one shows."""
        return ", ".join(f"{run.seconds:.1f}" for run in self.runs)

    @property
    def peak_memory_mib(self) -> float:
        """The lowest of the runs' peaks, since a JVM's covers its earlier runs too."""
        return min(run.peak_memory_bytes for run in self.runs) / MIB

    @property
    def peak_disk_mib(self) -> float:
        return median(run.peak_disk_bytes for run in self.runs) / MIB

"""The SDKs of the slower languages, against those of an earlier release."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..environment import CACHE, output_of
from ..lab import Lab, Settings
from ..mortise import Mortise, build_plugin, fingerprint
from ..release import RELEASE, release_binary
from ..results import Results, Series
from ..study import Experiment, Study, Target
from ..workloads import SPARSE_ORDERS

# The events, which last this build at least 15 s, and the target.
LANGUAGES = {"TypeScript": (300_000, 8), "Go": (1_200_000, 3), "Python": (450_000, 2)}


def template(binary: Path, language: str) -> Path:
    """A project for each binary, so that neither finds the other's SDK or component."""
    project = CACHE / "templates" / f"{language.lower()}-{fingerprint(binary)}"
    if not project.exists():
        project.parent.mkdir(exist_ok=True)
        output_of(binary, "new", "--lang", language.lower(), project)
    return project


def binaries(settings: Settings) -> dict[str, Path]:
    return {"release": release_binary(settings.release), "current": settings.mortise.binary}


def build(settings: Settings) -> None:
    for binary in binaries(settings).values():
        for language in LANGUAGES:
            build_plugin(binary, template(binary, language))


def measure(language: str, lab: Lab) -> dict[str, Any]:
    workload = replace(SPARSE_ORDERS, events=LANGUAGES[language][0])
    return lab.measure_in_turns(
        {
            side: (Mortise(binary, workers=1, project=template(binary, language)), workload)
            for side, binary in binaries(lab.settings).items()
        }
    )


def sides(language: str, results: Results) -> tuple[Series, Series]:
    figures = results["release", language]
    return Series.of(figures["release"]), Series.of(figures["current"])


def gain(language: str, results: Results) -> float:
    release, current = sides(language, results)
    return current.events_per_cpu_second / release.events_per_cpu_second


def row(language: str, results: Results) -> list[str]:
    both = sides(language, results)
    cells = [cell for side in both for cell in (f"{side.events_per_cpu_second:,.0f}", side.durations)]
    return [f"{both[0].events:,}", *cells]


STUDY = Study(
    f"Against the release {RELEASE}",
    [Experiment("release", {it: partial(measure, it) for it in LANGUAGES}, 3.5, 36, rerun_minutes=3, set_up=build)],
    [
        Target(f"Events per CPU second against the release {RELEASE}, {it}", "{:.2f}×", partial(gain, it), bound)
        for it, (_, bound) in LANGUAGES.items()
    ],
    [
        "order timeout in",
        "events",
        "release: events per CPU second",
        "seconds",
        "now: events per CPU second",
        "seconds",
    ],
    {language: partial(row, language) for language in LANGUAGES},
)

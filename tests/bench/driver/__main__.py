"""Measures Mortise beside Flink and Kafka Streams. A step that has figures already is not run again."""

import argparse
import signal
import sys
import tomllib
from pathlib import Path

from .environment import CACHE, ROOT, progress
from .lab import Settings
from .mortise import Mortise
from .release import RELEASE
from .report import markdown_table, write_report
from .results import Results
from .runner import Runner
from .studies import EXPERIMENTS

PUBLISHED = ROOT / "docs"


def option(text: str) -> tuple[str, str]:
    name, value = text.split("=", 1)
    return name, value


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    add = parser.add_argument
    add("experiments", nargs="*", metavar="EXPERIMENT", help="default: all, in the order of --list")
    add("--list", action="store_true", help="show the experiments, and what is left of each")
    add("--prepare", action="store_true", help="only fetch and compile what they need")
    add("--report", action="store_true", help="only write the tables and the chart")
    add("--only", nargs="+", metavar="STEP", help="run only the steps with these labels")
    add("--again", action="store_true", help="drop the figures of the chosen steps, and measure anew")
    add(
        "--time-limit",
        type=float,
        metavar="MINUTES",
        help="of a step, or of one engine's turn (default: from the estimate)",
    )
    add("--runs", type=int, default=3, help="measured runs of each (default: 3)")
    add("--scale", type=float, default=1, help="multiplies every input's size (default: 1)")
    add("--parallelism", type=int, default=2, help="workers, task slots, threads and partitions (default: 2)")
    add("--flink-option", type=option, action="append", default=[], metavar="NAME=VALUE")
    add("--job-option", type=tomllib.loads, action="append", default=[], metavar="TOML", help="for Mortise")
    add("--mortise", type=Path, default=ROOT / "target/release/mortise", metavar="BINARY")
    add("--release", type=Path, metavar="BINARY", help=f"of the commit {RELEASE} (default: build it once)")
    add("--out", type=Path, metavar="DIR", help="default: docs, or target/bench-SCALE at another scale")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.experiments) - set(EXPERIMENTS):
        parser.error(f"there is no experiment {min(unknown)}; choose from {', '.join(EXPERIMENTS)}")
    arguments.experiments = [EXPERIMENTS[name] for name in arguments.experiments or EXPERIMENTS]
    labels = {label for experiment in arguments.experiments for label in experiment.steps}
    if unknown := set(arguments.only or ()) - labels:
        parser.error(f"there is no step {min(unknown)}; choose from {', '.join(sorted(labels))}")
    if min(arguments.runs, arguments.scale, arguments.parallelism) <= 0:
        parser.error("--runs, --scale and --parallelism must be above 0")
    if not (arguments.list or arguments.report or arguments.mortise.is_file()):
        parser.error(f"{arguments.mortise} is missing: run `make build`")
    if arguments.release and not arguments.release.is_file():
        parser.error(f"{arguments.release} is missing: leave --release out to build it")
    return arguments


def listing(results: Results, runs: int) -> str:
    rows = [
        [name, f"{it.estimate(runs):g}", ", ".join(step for step in it.steps if step not in results.of(name))]
        for name, it in EXPERIMENTS.items()
    ]
    return markdown_table(["experiment", "minutes", "steps left"], rows)


def main() -> int:
    arguments = parse_arguments()
    out = arguments.out or (PUBLISHED if arguments.scale == 1 else ROOT / f"target/bench-{arguments.scale:g}")
    results = Results(out / "benchmarks.json")
    if arguments.list:
        print(listing(results, arguments.runs), end="")
        return 0
    job_options = {name: value for entry in arguments.job_option for name, value in entry.items()}
    mortise = Mortise(arguments.mortise.resolve(), arguments.parallelism, job_options)
    flink_options = dict(arguments.flink_option)
    release = arguments.release and arguments.release.resolve()
    settings = Settings(mortise, arguments.parallelism, arguments.runs, arguments.scale, flink_options, release)
    runner = Runner(settings, results, arguments.time_limit)
    CACHE.mkdir(parents=True, exist_ok=True)
    # Unwinding is what stops the broker and the peers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.prepare:
            runner.prepare(arguments.experiments)
        elif not arguments.report:
            for experiment in arguments.experiments:
                runner.run(experiment, arguments.only or experiment.steps, arguments.again)
    except KeyboardInterrupt:
        runner.failed.append("what was interrupted")
    if not arguments.prepare:
        progress(f"The figures are in {write_report(results)}.")
    if runner.failed:
        progress(f"error: no result for {', '.join(runner.failed)}")
    return 1 if runner.failed else 0


if __name__ == "__main__":
    sys.exit(main())

"""Writes the figures of benchmarks.md, and its chart."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from .chart import chart
from .results import NotMeasuredError, Results
from .studies import EXPERIMENTS, STUDIES
from .studies.comparison import checked_series
from .study import Reading, Target

BEGIN = "<!-- `make bench` writes what follows from benchmarks.json. -->\n"
END = "<!-- End of the generated figures. -->\n"
NOT_MEASURED = "not measured"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    padded = ([*row, *[""] * (len(header) - len(row))] for row in rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *padded])


def verdict(target: Target, results: Results) -> list[str]:
    bounds = {"at least": target.at_least, "at most": target.at_most}
    goal = ", ".join(f"{words} {target.form.format(bound)}" for words, bound in bounds.items() if bound is not None)
    try:
        found = target.read(results)
    except NotMeasuredError:
        return [target.claim, goal, "", NOT_MEASURED]
    reading = found if isinstance(found, Reading) else Reading(found)
    is_low = target.at_least is not None and reading.value < target.at_least
    is_high = target.at_most is not None and reading.value > target.at_most
    result = "**missed**" if is_low or is_high else "met so far" if reading.is_partial else "met"
    return [target.claim, goal, f"{target.form.format(reading.value)} {reading.note}".strip(), result]


def cells(row: Callable[[Results], Sequence[str]], results: Results) -> Sequence[str]:
    try:
        return row(results)
    except NotMeasuredError:
        return [NOT_MEASURED]


def conditions_row(experiment: str, results: Results) -> list[str]:
    """A cell has several values if the experiment's steps differ in it."""
    steps = [
        [it["date"], f"{it['scale']:g}", str(it["runs"]), str(it["parallelism"]), it["binary"]]
        for it in results.conditions(experiment)
    ]
    options = {f"{n} = {v}" for it in results.conditions(experiment) for n, v in it["options"].items()}
    values = [sorted(set(column)) for column in zip(*steps, strict=True)]
    return [", ".join([experiment, *sorted(options)]), *map(", ".join, values)]


def blocks(results: Results, has_chart: bool) -> Iterator[str]:
    machines = {it["machine"] for experiment in EXPERIMENTS for it in results.conditions(experiment)}
    for machine in sorted(machines):
        yield f"Measured on {machine}. [Conditions](#conditions) has each experiment's date, scale and runs.\n"
    if has_chart:
        yield "![Events per CPU second, by workload and engine](benchmarks.svg)\n"
    yield "## Targets\n"
    verdicts = (verdict(target, results) for study in STUDIES for target in study.targets)
    yield markdown_table(["what", "target", "measured", "result"], verdicts)
    for study in STUDIES:
        yield f"## {study.title}\n"
        yield markdown_table(study.header, ([name, *cells(row, results)] for name, row in study.rows.items()))
    yield "## Conditions\n"
    rows = (conditions_row(experiment, results) for experiment in EXPERIMENTS if results.of(experiment))
    yield markdown_table(["experiment", "date", "scale", "runs", "parallelism", "binary"], rows)


def write_report(results: Results) -> Path:
    """Keeps what the page says before and after its figures."""
    page, picture = results.file.with_suffix(".md"), results.file.with_suffix(".svg")
    page.parent.mkdir(parents=True, exist_ok=True)
    if compared := checked_series(results):
        picture.write_text(chart(compared))
    else:
        picture.unlink(missing_ok=True)
    text = page.read_text() if page.exists() else ""
    before, after = text.partition(BEGIN)[0], text.partition(END)[2]
    page.write_text(before + "\n".join([BEGIN, *blocks(results, bool(compared)), END]) + after)
    return page

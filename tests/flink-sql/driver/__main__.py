"""Runs seeded random SQL through Flink and Mortise. It fails on any difference that the docs do not list."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from . import expressions, queries, verdicts
from .engines import Flink, Outcome, Setup, run_mortise, start_flink

EXPRESSIONS_AT_ONCE = 25
QUERIES_AT_ONCE = 5
#: A comparison says little if Flink refuses much of what is generated.
MIN_COMPARED = 0.85


def by_column(run: Callable[[str], Outcome], batch: Sequence[str]) -> list[Outcome]:
    """Each expression's outcome, from one query of all or, if any has an error, from halves."""
    columns = ", ".join(f"{expression} AS c{number}" for number, expression in enumerate(batch))
    outcome = run(f"SELECT id, {columns} FROM t")
    if len(batch) > 1 and (outcome.error or outcome.dead_letters):
        return by_column(run, batch[: len(batch) // 2]) + by_column(run, batch[len(batch) // 2 :])
    rows = [[{"id": row["id"], "value": row[f"c{number}"]} for row in outcome.rows] for number in range(len(batch))]
    return [replace(outcome, rows=own) for own in rows]


def compare_expressions(flink: Flink, random: Random, count: int, folder: Path) -> Iterator[tuple[str, str]]:
    setup = Setup([expressions.table(random, folder)], random.choice(expressions.ZONES))
    batch = [expressions.expression(random) for _ in range(count)]
    ours = by_column(lambda query: run_mortise(setup, query), batch)
    # What fails here is likely to fail there, and would take its neighbours with it.
    alone = [[expression] for expression, own in zip(batch, ours, strict=True) if own.error or own.dead_letters]
    theirs: dict[str, Outcome] = {}
    for group in filter(None, [[expression for expression in batch if [expression] not in alone], *alone]):
        theirs |= zip(group, by_column(lambda query: flink.run(setup, [query])[0], group), strict=True)
    for expression, own in zip(batch, ours, strict=True):
        has_doubles = bool(expressions.INEXACT.search(expression))
        verdict = verdicts.of_expression(theirs[expression], own, has_doubles)
        yield f"{expression} in {setup.zone}. {theirs[expression].error or ''}", verdict


def compare_queries(flink: Flink, random: Random, count: int, folder: Path) -> Iterator[tuple[str, str]]:
    setup = Setup([*queries.tables(random, folder), queries.VERSIONS])
    batch = [queries.Generator(random).query() for _ in range(count)]
    for query, theirs in zip(batch, flink.run(setup, batch), strict=True):
        ours = run_mortise(setup, query, random.choice([1, 4]))
        yield f"{query}. {theirs.error or ''}", verdicts.of_query(theirs, ours)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--expressions", type=int, default=2000)
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--verbose", action="store_true", help="also show the differences that the docs list")
    options = parser.parse_args()
    failures = [f"docs/reference/from-flink.md does not say: {difference}" for difference in verdicts.unlisted()]
    kinds = [
        ("expressions", options.expressions, EXPRESSIONS_AT_ONCE, compare_expressions),
        ("queries", options.queries, QUERIES_AT_ONCE, compare_queries),
    ]
    with start_flink() as flink, TemporaryDirectory() as folder:
        for kind, total, at_once, compare in kinds:
            counts: Counter[str] = Counter()
            for first in range(0, total, at_once):
                random = Random(f"{options.seed} {kind} {first}")
                for text, verdict in compare(flink, random, min(at_once, total - first), Path(folder)):
                    is_expected = verdict in verdicts.EXPECTED
                    counts[verdict if is_expected else "other differences"] += 1
                    if not is_expected or (options.verbose and verdict != verdicts.SAME):
                        print(f"{text}\n    {verdict}", flush=True)
            print(
                f"{total} {kind}, seed {options.seed}:",
                *(f"{count:6} {what}" for what, count in counts.most_common()),
                sep="\n",
            )
            failures += [f"{kind} differ"] * bool(counts["other differences"])
            failures += [f"too few {kind} ran in both"] * (counts[verdicts.SAME] < MIN_COMPARED * total)
    print(*failures, sep="\n", file=sys.stderr)
    return 1 if failures else 0


sys.exit(main())

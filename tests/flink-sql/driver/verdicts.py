"""Says whether two outcomes are the same, differ in a way that the docs list, or differ otherwise."""

import json
import math
from array import array
from decimal import Decimal
from pathlib import Path
from typing import Any

from .engines import Outcome, Row

DOCS = Path(__file__).parents[3] / "docs/reference/from-flink.md"
SAME = "the same rows"
BOTH_FAIL = "an error in both"
#: Each of these must stand in the docs, word for word.
OVERFLOW = "An overflow is a dead letter"
LAST_DIGIT = "may differ in the last digit"
ONLY_MORTISE = "Mortise runs some queries that Flink refuses or fails on"
EXPECTED = (SAME, BOTH_FAIL, OVERFLOW, LAST_DIGIT, ONLY_MORTISE)


def unlisted() -> list[str]:
    text = " ".join(DOCS.read_text().split())
    return [difference for difference in EXPECTED[2:] if difference not in text]


def canonical(value: Any) -> Any:
    if isinstance(value, Decimal) or (isinstance(value, int) and not isinstance(value, bool)):
        # Exact, which `normalize` is not.
        return {"number": Decimal(value).as_integer_ratio()}
    if isinstance(value, dict):
        return {name: canonical(member) for name, member in value.items()}
    return [canonical(item) for item in value] if isinstance(value, list) else value


def spelled(rows: list[Row]) -> list[str]:
    return sorted(json.dumps(canonical(row), sort_keys=True) for row in rows)


def nearly(a: Any, b: Any, has_doubles: bool) -> bool:
    """Whether one FLOAT is written in two ways, or two inexact doubles or their texts are a few steps apart."""
    try:
        x, y = float(a), float(b)
    except (TypeError, ValueError):
        return False
    # Smaller numbers are left out, so that two decimals never pass for one FLOAT.
    has_float_digits = all(abs(number) >= 1e9 and float(f"{number:.9g}") == number for number in (x, y))
    is_one_float = has_float_digits and array("f", [x]) == array("f", [y])
    is_close = has_doubles and math.isclose(x, y, rel_tol=1e-14)
    return isinstance(a, str) == isinstance(b, str) and (is_one_float or is_close)


def of_query(flink: Outcome, mortise: Outcome) -> str:
    if mortise.error or mortise.dead_letters:
        cause = mortise.error or mortise.dead_letters[0]
        return BOTH_FAIL if flink.error else f"only Mortise fails: {cause}"
    if flink.error:
        return ONLY_MORTISE
    theirs, ours = spelled(flink.rows), spelled(mortise.rows)
    if theirs == ours:
        return SAME
    missing = [row for row in flink.rows if spelled([row])[0] not in ours]
    extra = [row for row in mortise.rows if spelled([row])[0] not in theirs]
    return f"Flink has {len(theirs)} rows and Mortise {len(ours)}; only Flink: {missing[:3]}; only Mortise: {extra[:3]}"


def of_expression(flink: Outcome, mortise: Outcome, has_doubles: bool) -> str:
    """Each row has an `id` and a `value`."""
    overflows = [cause for cause in mortise.dead_letters if "overflow" in cause]
    if flink.error or (mortise.error and not overflows) or overflows != mortise.dead_letters:
        return of_query(flink, mortise)
    if not overflows and len(flink.rows) != len(mortise.rows):
        return of_query(flink, mortise)
    theirs, verdict = {row["id"]: row["value"] for row in flink.rows}, OVERFLOW if overflows else SAME
    for row in mortise.rows:
        if canonical(theirs[row["id"]]) != canonical(row["value"]):
            if not nearly(theirs[row["id"]], row["value"], has_doubles):
                return f"row {row['id']}: Flink gives {theirs[row['id']]!r} and Mortise {row['value']!r}"
            verdict = LAST_DIGIT
    return verdict

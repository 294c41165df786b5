"""Comparing a job's rows with the right ones."""

import time
from collections.abc import Callable, Iterable

from .databases import Row
from .lab import Failure, Lab

# Longer than a killed job's open transaction can hold up its readers.
STALL_SECONDS = 60
SHOWN_DIFFERENCES = 10


def differences(key: str, expected: Iterable[Row], actual: Iterable[Row]) -> list[str]:
    wanted = {row[key]: row for row in expected}
    found = []
    for row in actual:
        name = f"{key} {row[key]}"
        if (right := wanted.pop(row[key], None)) is None:
            found.append(f"{name} is one too many")
        elif row.keys() != right.keys():
            found.append(f"{name} has the columns {sorted(row)}, not {sorted(right)}")
        else:
            wrong = [column for column in right if row[column] != right[column]]
            found += [f"{name}: {column} is {row[column]!r:.100}, not {right[column]!r:.100}" for column in wrong]
    return sorted(found + [f"{key} {missing} is missing" for missing in wanted])


def require_none(lab: Lab, found: list[str], name: str) -> None:
    if found:
        file = lab.logs / f"{name}.differences.txt"
        file.write_text("\n".join(found) + "\n")
        raise Failure("\n  ".join([f"{len(found)} differences, in {file}:", *found[:SHOWN_DIFFERENCES]]))


def await_equal(lab: Lab, key: str, expected: list[Row], read: Callable[[], list[Row]]) -> None:
    """Waits until `read` gives the expected rows, for as long as it keeps coming closer."""
    fewest, deadline = float("inf"), 0.0
    while found := differences(key, expected, read()):
        lab.check()
        if len(found) < fewest:
            fewest, deadline = len(found), time.monotonic() + STALL_SECONDS
        elif time.monotonic() > deadline:
            require_none(lab, found, "wide")
        time.sleep(1)
    lab.say(f"all {len(expected)} rows are equal")

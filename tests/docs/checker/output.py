"""Compares what a command printed with what its page shows."""

import re
from collections.abc import Sequence
from functools import cache

ANYTHING = "…"


def matches(shown: Sequence[str], stdout: str, stderr: str, *, ordered: bool = True) -> bool:
    """A page shows all of standard output, and as much of standard error as it likes.

    `…` stands for any text within a line or, on a line of its own, for any lines.
    """
    wanted, rows, log = filled(shown), filled(stdout.splitlines()), filled(stderr.splitlines())

    @cache
    def rest_matches(at: int, left: tuple[str, ...]) -> bool:
        if at == len(wanted):
            return not left
        if wanted[at] == ANYTHING:
            return any(rest_matches(at + 1, left[skipped:]) for skipped in range(len(left) + 1))
        for index, row in enumerate(left[:1] if ordered else left):
            if fits(wanted[at], row) and rest_matches(at + 1, left[:index] + left[index + 1 :]):
                return True
        return any(fits(wanted[at], line) for line in log) and rest_matches(at + 1, left)

    return rest_matches(0, rows)


def filled(lines: Sequence[str]) -> tuple[str, ...]:
    """Drops blank lines and the padding of columns, whose width depends on what `…` hides."""
    return tuple(" ".join(line.split()) for line in lines if line.strip())


def fits(pattern: str, line: str) -> bool:
    return re.fullmatch(".*".join(map(re.escape, pattern.split(ANYTHING))), line) is not None

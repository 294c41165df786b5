"""Links must lead to a file, and anchors to a heading. Addresses on the web are not fetched."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from .pages import Page, PageError, read

CODE = re.compile(r"`[^`\n]*`")
LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)", re.MULTILINE)
HEADING = re.compile(r"^#+ +(.*)", re.MULTILINE)


def check(page: Page) -> Iterator[PageError]:
    for line, target in links(page):
        if cause := fault(page.path, target):
            yield PageError(page.path, line, f"the link to {target} {cause}")


def links(page: Page) -> Iterator[tuple[int, str]]:
    prose = CODE.sub("", page.prose)
    for found in LINK.finditer(prose):
        if not urlsplit(target := found[1] or found[2]).scheme:
            yield prose.count("\n", 0, found.start()) + 1, target


def destination(source: Path, target: str) -> Path:
    name = unquote(urlsplit(target).path)
    return (source.parent / name).resolve() if name else source


def fault(source: Path, target: str) -> str | None:
    path, anchor = destination(source, target), unquote(urlsplit(target).fragment)
    if not path.exists():
        return "leads to no file"
    if anchor and path.suffix == ".md" and anchor not in anchors(read(path)):
        return "leads to no heading"
    return None


def anchors(page: Page) -> set[str]:
    """As GitHub makes them, which numbers the repeats of a heading."""
    titles = (re.sub(r"\]\([^)]*\)", "", title) for title in HEADING.findall(page.prose))
    counts = Counter(re.sub(r"[^\w\- ]", "", title.strip().lower()).replace(" ", "-") for title in titles)
    return {f"{name}-{repeat}" if repeat else name for name, count in counts.items() for repeat in range(count)}

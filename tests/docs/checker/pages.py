"""Reads the little of Markdown that the checks need."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]

FENCE = re.compile(r"( *)```(\S*)(.*)")
LIST_ITEM = re.compile(r" *([-*]|\d+\.) ")
INDENT = " " * 4
INDENTED = "indented"
MARKS = {"background", "eventually", "fails", "file", "given", "job", "plugin", "skip", "under", "unordered", "update"}


class PageError(Exception):
    """A page says something that is not so."""

    def __init__(self, path: Path, line: int, cause: str) -> None:
        super().__init__(f"{path.relative_to(ROOT) if path.is_relative_to(ROOT) else path}:{line}: {cause}")


@dataclass(frozen=True)
class Block:
    path: Path
    line: int
    language: str
    marks: dict[str, str]
    """What follows the language on the fence. A mark with no value has the empty text."""
    text: str

    def error(self, cause: str) -> PageError:
        return PageError(self.path, self.line, cause)


@dataclass(frozen=True)
class Page:
    path: Path
    blocks: list[Block]
    prose: str
    """The page with its blocks blanked, so that lines keep their numbers."""


def read(path: Path) -> Page:
    lines = path.read_text(encoding="utf-8").splitlines()
    blocks: list[Block] = []
    prose: list[str] = []
    in_list = False
    while (start := len(prose)) < len(lines):
        line = lines[start]
        if FENCE.fullmatch(line):
            block, end = fenced(path, lines, start)
        elif line.startswith(INDENT) and not in_list and not (prose and prose[-1].strip()):
            block, end = indented(path, lines, start)
        else:
            in_list = bool(LIST_ITEM.match(line)) or (in_list and line[:1] in ("", " "))
            prose.append(line)
            continue
        blocks.append(block)
        prose += [""] * (end - start)
    return Page(path, blocks, "\n".join(prose))


def fenced(path: Path, lines: list[str], start: int) -> tuple[Block, int]:
    """Also gives the index of the line after the block."""
    margin, _, info = lines[start].partition("```")
    language, *words = shlex.split(info) or [""]
    marks = {name: value for name, _, value in (word.partition("=") for word in words)}
    if unknown := marks.keys() - MARKS:
        raise PageError(path, start + 1, f"unknown mark {min(unknown)}; see tests/docs/README.md")
    if marks.get("skip") == "":
        raise PageError(path, start + 1, 'give a reason, as in skip="needs PostgreSQL"')
    if margin + "```" not in lines[start + 1 :]:
        raise PageError(path, start + 1, "this block is never closed")
    end = lines.index(margin + "```", start + 1)
    text = "".join(line.removeprefix(margin) + "\n" for line in lines[start + 1 : end])
    return Block(path, start + 1, language, marks, text), end + 1


def indented(path: Path, lines: list[str], start: int) -> tuple[Block, int]:
    end = next((at for at in range(start, len(lines)) if not lines[at].startswith(INDENT)), len(lines))
    text = "".join(line.removeprefix(INDENT) + "\n" for line in lines[start:end])
    return Block(path, start + 1, INDENTED, {}, text), end

"""Prints the licences of all that the released binary links: its crates, and the C and C++ libraries in them."""

import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

CARGO_FLAGS = ["--locked", "--features", "static"]
LICENCE_FILE = re.compile(r"(licen[sc]es?|copying|copyright|notice|unlicense)([-._].*)?", re.IGNORECASE)
# Cargo counts it as a build tool, but what it builds is linked.
LINKED_BUILD_DEPENDENCIES = {"openssl-src"}
# In the sources of a C library, these folders hold other people's tools, which are not linked.
NOT_LINKED = {"build", "contrib", "debian", "examples", "external", "java", "programs", "test", "tests", "util"}

PREAMBLE = """\
Mortise links the packages below. Where one offers a choice of licences, Mortise takes the first permissive one.

It also links Rust's standard library (MIT OR Apache-2.0), and GCC's libstdc++ and libgcc under the GCC Runtime Library
Exception (GPL-3.0-or-later WITH GCC-exception-3.1).
"""


class Package(TypedDict):
    name: str
    version: str
    license: str | None
    authors: list[str]
    source: str | None
    manifest_path: str


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, *CARGO_FLAGS], text=True)


def linked_packages() -> list[Package]:
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", "--format={p}")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages: list[Package] = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [
        package
        for package in packages
        if package["source"]
        and ((package["name"], f"v{package['version']}") in linked or package["name"] in LINKED_BUILD_DEPENDENCIES)
    ]


def licence_files(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.is_dir():
            if entry.name not in NOT_LINKED:
                yield from licence_files(entry)
        elif LICENCE_FILE.fullmatch(entry.name) and entry.suffix not in {".rs", ".c", ".h", ".py"}:
            yield entry


def main() -> None:
    holders: defaultdict[str, list[str]] = defaultdict(list)
    print(PREAMBLE)
    for package in linked_packages():
        title, folder = f"{package['name']} {package['version']}", Path(package["manifest_path"]).parent
        files = list(licence_files(folder))
        credit = "" if files or not package["authors"] else f", by {', '.join(package['authors'])}"
        print(f"{title}: {package['license'] or 'see its text below'}{credit}")
        for file in files:
            holders[file.read_text(errors="replace").strip()].append(f"{title}, {file.relative_to(folder)}")
    for text, files_with_it in holders.items():
        print("", "=" * 100, *files_with_it, "=" * 100, text, sep="\n")


if __name__ == "__main__":
    main()

import argparse
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from time import monotonic

from . import jobs, links, pages, transcripts
from .pages import ROOT, Page, PageError
from .processes import Broker, stopping

PAGES = ("*.md", "docs/**/*.md", "tests/*/README.md")
LESSONS = ("README.md", "docs/tutorial.md", "docs/guides/*.md")
"""The pages in which every command must be run, or marked with the reason why not."""
PAGES_AT_ONCE = 3


def find(patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def check(path: Path, broker: Broker) -> bool:
    began = monotonic()
    errors: list[PageError] = []
    try:
        page = pages.read(path)
        errors += links.check(page)
        errors += transcripts.unchecked(page) if path in find(LESSONS) else []
        errors += unlisted(page)
        errors += jobs.check(page)
        if transcripts.has_commands(page):
            transcripts.follow(page, broker)
    except PageError as error:
        errors.append(error)
    name = path.relative_to(ROOT) if path.is_relative_to(ROOT) else path
    verdict = f"{'FAILED' if errors else 'ok':6} {name} ({monotonic() - began:.0f} s)"
    sys.stdout.write("".join(f"{line}\n" for line in [verdict, *errors]))
    sys.stdout.flush()
    return not errors


def unlisted(page: Page) -> list[PageError]:
    """The README is the manual's table of contents."""
    if page.path != ROOT / "README.md":
        return []
    listed = {links.destination(page.path, target) for _, target in links.links(page)}
    missing = (path.relative_to(ROOT) for path in find(("docs/**/*.md",)) if path not in listed)
    return [PageError(page.path, 1, f"there is no link to {path}") for path in missing]


def main() -> int:
    parser = argparse.ArgumentParser(prog="checker", description="Check the manual's commands, job files and links.")
    parser.add_argument("pages", nargs="*", type=Path, help="default: all")
    # Lessons take longest, so they start first.
    paths = [path.resolve() for path in parser.parse_args().pages] or list(dict.fromkeys(find(LESSONS + PAGES)))
    if missing := [path for path in paths if not path.is_file()]:
        parser.error(f"there is no page {missing[0]}")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as cleanup, ThreadPoolExecutor(PAGES_AT_ONCE) as pool:
        broker = Broker(cleanup)
        try:
            passed = sum(pool.map(lambda path: check(path, broker), paths))
        except KeyboardInterrupt:
            return 130
        finally:
            stopping.set()
    print(f"{passed} of {len(paths)} pages passed.")
    return int(passed < len(paths))


sys.exit(main())

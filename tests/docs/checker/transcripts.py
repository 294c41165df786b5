"""Follows a page as its reader would: in an empty folder, it saves the files and types the commands."""

import re
import tempfile
import tomllib
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from . import output
from .jobs import as_toml
from .pages import INDENTED, ROOT, Block, Page, PageError
from .processes import BUILD_SECONDS, Broker, Process, environment, free_ports, wait

PROMPT = "$ "
SHELLS = ("sh", "bash", "shell", INDENTED)
KAFKA_ADDRESS = "localhost:9092"
SERVER_ADDRESS = "127.0.0.1:7460"
SETTLE_SECONDS = 180
"""How long a running job may take to do what an `eventually` block shows."""


@dataclass
class Command:
    line: int
    text: str
    shown: list[str] = field(default_factory=list)


def commands(block: Block) -> list[Command]:
    found: list[Command] = []
    here_document: str | None = None
    for number, line in enumerate(block.text.splitlines(), block.line + 1):
        if here_document or (found and found[-1].text.endswith("\\")):
            found[-1].text += "\n" + line
            here_document = None if line == here_document else here_document
        elif line.startswith(PROMPT):
            found.append(Command(number, line.removeprefix(PROMPT)))
            opened = re.search(r"<<'(\w+)'", line)
            here_document = opened[1] if opened else None
        elif found:
            found[-1].shown.append(line)
        else:
            raise block.error(f"a console block starts with `{PROMPT}` and a command")
    return found


def has_commands(page: Page) -> bool:
    return any(block.language == "console" and "skip" not in block.marks for block in page.blocks)


def unchecked(page: Page) -> list[PageError]:
    """The blocks of commands that nothing would run."""
    blocks = [block for block in page.blocks if block.language in SHELLS and "skip" not in block.marks]
    if page.path == ROOT / "README.md":
        # The host's test `the_swap_in_the_readme_works_as_typed` runs the first `sh` block.
        swap = next((block for block in blocks if block.language == "sh"), None)
        blocks = [block for block in blocks if block is not swap and not only_makes(block)]
    return [block.error('nothing runs this; make it a `console` block, or mark it skip="REASON"') for block in blocks]


def only_makes(block: Block) -> bool:
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.MULTILINE)
    return all(line.split()[:2] in (["make", target] for target in targets) for line in block.text.splitlines())


def follow(page: Page, broker: Broker) -> None:
    """Stops at the first mistake, since each step builds on those before."""
    with ExitStack() as cleanup:
        reader = Reader(cleanup, broker)
        for block in page.blocks:
            if "skip" in block.marks:
                continue
            if "file" in block.marks:
                reader.save(block)
            elif block.language == "console":
                for command in commands(block):
                    reader.type(block, command)


class Reader:
    """Each command has a shell of its own, which takes over the folder and the variables of the one before."""

    def __init__(self, cleanup: ExitStack, broker: Broker) -> None:
        self.cleanup, self.broker = cleanup, broker
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mortise-docs-")))
        self.saved_variables = home / "variables"
        self.folder = home / "reader"
        self.folder.mkdir()
        (self.folder / "examples").symlink_to(ROOT / "examples")
        self.variables = environment()
        self.addresses = {SERVER_ADDRESS: f"127.0.0.1:{free_ports(1)[0]}"}

    def localised(self, text: str) -> str:
        """With free ports in place of the usual ones."""
        if KAFKA_ADDRESS in text and KAFKA_ADDRESS not in self.addresses:
            self.addresses[KAFKA_ADDRESS] = self.broker.address()
        for usual, own in self.addresses.items():
            text = text.replace(usual, own)
        return text

    def save(self, block: Block) -> None:
        path, text = self.folder / block.marks["file"], self.localised(block.text)
        if block.language == "diff":
            text = patched(path.read_text(encoding="utf-8"), block)
        elif "update" in block.marks:
            text = as_toml(tomllib.loads(path.read_text(encoding="utf-8")) | tomllib.loads(text))
        path.write_text(text, encoding="utf-8")

    def type(self, block: Block, command: Command) -> None:
        shown = [self.localised(line) for line in command.shown]
        if command.text == "make kafka":
            self.variables["KAFKA_BROKERS"] = self.localised(KAFKA_ADDRESS)
            return
        if "given" in block.marks and (file := re.fullmatch(r"cat (\S+)", command.text)):
            (self.folder / file[1]).write_text("".join(line + "\n" for line in shown), encoding="utf-8")
            return
        report = ""

        def printed(process: Process) -> bool:
            ordered = "unordered" not in block.marks
            return not shown or output.matches(shown, process.stdout(), process.stderr(), ordered=ordered)

        def succeeds() -> bool:
            nonlocal report
            with self.start(command) as process:
                status, report = process.finish(), process.report()
                return status == int("fails" in block.marks) and printed(process)

        if "background" in block.marks:
            running = self.cleanup.enter_context(self.start(command))
            wait(lambda: running.status() is not None or printed(running), BUILD_SECONDS)
            passed, report = running.status() is None and printed(running), running.report()
        else:
            passed = wait(succeeds, SETTLE_SECONDS) if "eventually" in block.marks and shown else succeeds()
        if not passed:
            expected = "".join(line + "\n" for line in shown)
            cause = f"`{command.text}` does not do what the page shows.\n--- the page\n{expected}{report}"
            raise PageError(block.path, command.line, cause)
        if "background" not in block.marks:
            entries = self.saved_variables.read_text(encoding="utf-8", errors="surrogateescape").split("\0")
            self.variables = {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
            self.folder = Path(self.variables["PWD"])

    def start(self, command: Command) -> Process:
        script = f'{self.localised(command.text)}\nstatus=$?\nenv -0 >"$1"\nexit $status'
        shell: list[str | Path] = ["bash", "-o", "pipefail", "-c", script, "bash", self.saved_variables]
        return Process(shell, self.folder, self.variables)


def patched(text: str, block: Block) -> str:
    lines = block.text.splitlines()
    before, after = ("".join(line[1:] + "\n" for line in lines if line[:1] != other) for other in "+-")
    if text.count(before) != 1:
        raise block.error(f"this change fits {text.count(before)} places in {block.marks['file']}, and not one")
    return text.replace(before, after)

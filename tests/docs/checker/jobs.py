"""Gives each job file, scenario and SQL script of a page to Mortise. An excerpt is first made whole."""

import json
import re
import tempfile
import tomllib
from collections.abc import Iterator
from datetime import date, time
from pathlib import Path
from typing import Any

from .pages import ROOT, Block, Page, PageError
from .processes import Process, environment

Table = dict[str, Any]

JOBS = ROOT / "tests/docs/jobs"
STAND_IN = "plugins/order-timeout"
RULES = {"join", "select", "stage"}
CREATE_TABLE = re.compile(r"^CREATE TABLE (\w+).*?;$", re.MULTILINE | re.DOTALL)


def check(page: Page) -> Iterator[PageError]:
    tables: dict[str, str] = {}
    for block in page.blocks:
        if block.language not in ("toml", "sql") or block.marks.keys() & {"skip", "file"}:
            continue
        with tempfile.TemporaryDirectory(prefix="mortise-docs-") as name:
            try:
                if block.language == "toml":
                    check_toml(block, Path(name))
                else:
                    check_sql(block, Path(name), tables)
            except PageError as error:
                yield error


def check_toml(block: Block, folder: Path) -> None:
    try:
        excerpt = tomllib.loads(block.text)
    except tomllib.TOMLDecodeError as error:
        raise block.error(f"this is not TOML: {error}") from error
    if "step" in excerpt:
        run(block, folder, "test", "scenario.toml", as_toml({"job": str(plugin(block) / "job.toml")} | excerpt))
    elif not is_connections_file(excerpt):
        job = whole(excerpt, block)
        for source in [*job["input"], *job.get("table", [])]:
            if source.get("file", "-") != "-":
                (folder / source["file"]).touch()
        run(block, folder, "check", "job.toml", as_toml(job))


def is_connections_file(excerpt: Table) -> bool:
    """Its `[kafka.NAME]` holds properties, where a job's `[kafka]` holds them itself."""
    return any(isinstance(value, dict) and "bootstrap.servers" in value for value in excerpt.get("kafka", {}).values())


def whole(excerpt: Table, block: Block) -> Table:
    """The excerpt's top-level entries replace those of the job that it belongs to."""
    job = tomllib.loads((JOBS / f"{block.marks.get('job', 'orders')}.toml").read_text(encoding="utf-8"))
    if under := block.marks.get("under"):
        job[under][0] |= excerpt
    else:
        job |= excerpt | {"input": with_inputs_of_stages(excerpt, job)}
    if not job.keys() & RULES:
        job.setdefault("plugin", {"config": {"timeout": "30m"}})
    for stage in [job, *job.get("stage", [])]:
        if "plugin" in stage:
            stage["plugin"]["path"] = str(plugin(block))
    # Nothing connects, but the client opens the authority's file.
    job.get("kafka", {}).pop("ssl.ca.location", None)
    return job


def with_inputs_of_stages(excerpt: Table, job: Table) -> list[Table]:
    """The excerpt's inputs, and those others that the job's own stages read."""
    inputs: list[Table] = (job | excerpt)["input"]
    if "stage" in job and "stage" not in excerpt:
        return inputs + [own for own in job["input"] if all(own["name"] != other.get("name") for other in inputs)]
    return inputs


def check_sql(block: Block, folder: Path, tables: dict[str, str]) -> None:
    """A query can read the tables that its page has declared before."""
    declared = {found[1]: found[0] for found in CREATE_TABLE.finditer(block.text)}
    earlier = "".join(statement + "\n" for name, statement in tables.items() if name not in declared)
    tables |= declared
    script = re.sub(r"(CREATE FUNCTION [^;]* AS )'[^']*'", rf"\1'{plugin(block)}'", earlier + block.text)
    for name in re.findall(r"'path' = '([\w.-]+)'", script):
        (folder / name).touch()
    run(block, folder, "check", "job.sql", script)


def plugin(block: Block) -> Path:
    return ROOT / block.marks.get("plugin", STAND_IN)


def run(block: Block, folder: Path, verb: str, name: str, text: str) -> None:
    (folder / name).write_text(text, encoding="utf-8")
    secrets = dict.fromkeys(re.findall(r"\$\{(\w+)\}", text), "secret")
    with Process(["mortise", verb, name], folder, environment() | secrets) as process:
        if process.finish() != 0:
            raise block.error(f"`mortise {verb}` refuses this.\n--- {name}\n{text}{process.report()}")


def as_toml(table: Table) -> str:
    return "".join(f"{json.dumps(name)} = {inline(value)}\n" for name, value in table.items())


def inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {inline(member)}" for name, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return value.isoformat() if isinstance(value, date | time) else json.dumps(value, ensure_ascii=False)

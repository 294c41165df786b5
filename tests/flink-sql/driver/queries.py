"""Random queries with at least one join, and the tables that they read.

Every relation has the columns k, j, v and s, so that any can stand in any other. A stream also has a time attribute ts.
"""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

STREAMS = ["a", "b", "c"]
TABLES = ["p", "q", "r"]
COLUMNS = "k INT, j INT, v DECIMAL(10, 2), s STRING"
SIDES = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
FILTERS = ["{}.v > 20", "{}.s <> 'x'", "MOD({}.j, 2) = 0", "{}.s IS NULL", "COALESCE({}.j, 0) < 4", "{}.k IS NOT NULL"]
RESIDUALS = ["l.v < r.v", "l.s <> r.s", "l.j + r.j > 4", "r.v > 30", "l.j <> 2"]
KEYS = ["l.k = r.k", "l.k = r.k", "l.j = r.k", "l.k = r.k AND l.j = r.j", "l.k + 1 = r.k", "l.s = r.s AND l.k = r.j"]


def values(random: Random) -> dict[str, object]:
    row: dict[str, object] = {
        "k": random.randint(1, 9),
        "j": random.randint(1, 6),
        "v": random.randint(-500, 9000) / 100,
    }
    row["s"] = random.choice(["x", "y", "z,x", "é"])
    return {name: value if random.random() < 0.92 else None for name, value in row.items()}


def stream(random: Random) -> list[dict[str, object]]:
    """No two records have the same time, and none is late."""
    times = sorted(random.sample(range(0, 120_000, 250), 30), key=lambda millis: millis + random.randint(0, 4000))
    start = datetime(2024, 5, 1, 23, 59)
    return [values(random) | {"ts": str(start + timedelta(milliseconds=millis))} for millis in times]


def changes(random: Random) -> list[dict[str, object]]:
    rows: dict[int, dict[str, object]] = {}
    log: list[dict[str, object]] = []
    for _ in range(45):
        key = random.randint(1, 16)
        before, after = rows.pop(key, None), values(random) | {"id": key}
        deletes = before is not None and random.random() < 0.25
        rows |= {} if deletes else {key: after}
        log.append({"before": before, "after": rows.get(key), "op": "d" if deletes else "u" if before else "c"})
    return log


def tables(random: Random, folder: Path) -> list[str]:
    """Writes the records, and gives the statements."""
    statements = []
    for name in STREAMS + TABLES:
        file, is_stream = folder / f"{name}.jsonl", name in STREAMS
        file.write_text("".join(json.dumps(line) + "\n" for line in (stream if is_stream else changes)(random)))
        more = "ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND"
        more, encoding = (more, "json") if is_stream else ("id INT, PRIMARY KEY (id) NOT ENFORCED", "debezium-json")
        options = f"'connector' = 'filesystem', 'path' = '{file}', 'format' = '{encoding}'"
        statements.append(f"CREATE TABLE {name} ({COLUMNS}, {more}) WITH ({options})")
    # Flink's versioned view drops a version that arrives after a later one.
    lines = sorted((folder / "c.jsonl").read_text().splitlines(keepends=True), key=lambda line: json.loads(line)["ts"])
    (folder / "ordered.jsonl").write_text("".join(lines))
    return [*statements, f"CREATE TABLE ordered WITH ('path' = '{folder}/ordered.jsonl') LIKE c"]


class Generator:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.pick = random.choice

    def maybe(self, text: str) -> str:
        return text if self.random.random() < 0.35 else ""

    def where(self, *aliases: str) -> str:
        return self.maybe(" WHERE " + self.pick(FILTERS).format(self.pick(aliases)))

    def on(self) -> str:
        return self.pick(KEYS) + self.maybe(" AND " + self.pick(RESIDUALS))

    def mixed(self) -> str:
        """The four columns, of the relations l and r."""
        k, j = self.pick(["l.k", "COALESCE(l.k, r.k)", "r.j"]), self.pick(["r.j", "l.j", "r.k"])
        v, s = self.pick(["l.v", "r.v", "l.v - r.v"]), self.pick(["l.s", "r.s", "CONCAT_WS('', l.s, r.s)"])
        return f"{k} AS k, {j} AS j, CAST({v} AS DECIMAL(10, 2)) AS v, {s} AS s"

    def stream(self, depth: int) -> str:
        forms = [self.interval_join, self.interval_join, self.temporal_join, self.stream_union, self.filtered_stream]
        return self.pick(STREAMS) if depth <= 0 or self.random.random() < 0.4 else f"({self.pick(forms)(depth - 1)})"

    def relation(self, depth: int) -> str:
        if depth <= 0 or self.random.random() < 0.3:
            return self.pick(STREAMS + TABLES + TABLES)
        forms = [self.grouped, self.windowed, self.distinct, self.last_rows, self.union, self.computed, self.unnested]
        return f"({self.pick([*forms, *self.joins()])(depth - 1)})"

    def joins(self) -> list[Callable[[int], str]]:
        regular = [self.regular_join] * 3 + [self.subquery_test] * 2 + [self.chain] * 2
        return [*regular, self.outer_interval_join, self.window_join, self.join_of_windows, self.temporal_join]

    def query(self) -> str:
        joined = self.pick(self.joins())(self.random.randint(0, 2))
        return joined if self.random.random() < 0.8 else self.grouping(f"({joined})")

    def filtered_stream(self, depth: int) -> str:
        return f"SELECT k, j, v, UPPER(s) AS s, ts FROM {self.stream(depth)} l{self.where('l')}"

    def stream_union(self, depth: int) -> str:
        return f"SELECT k, j, v, s, ts FROM {self.stream(depth)} l UNION ALL {self.filtered_stream(0)}"

    def bounds(self) -> str:
        before, after = self.pick([0, 5, 20]), self.pick([10, 30])
        return f"r.ts BETWEEN l.ts - INTERVAL '{before}' SECOND AND l.ts + INTERVAL '{after}' SECOND"

    def interval_join(self, depth: int) -> str:
        tables = f"{self.stream(depth)} l JOIN {self.stream(0)} r"
        return f"SELECT {self.mixed()}, {self.pick('lr')}.ts FROM {tables} ON {self.on()} AND {self.bounds()}"

    def outer_interval_join(self, depth: int) -> str:
        tables = f"{self.stream(depth)} l {self.pick(SIDES)} {self.stream(depth - 1)} r"
        return f"SELECT {self.mixed()} FROM {tables} ON {self.on()} AND {self.bounds()}{self.where('l', 'r')}"

    def temporal_join(self, depth: int) -> str:
        tables = f"{self.stream(depth)} l {self.pick(SIDES[:4])} versions FOR SYSTEM_TIME AS OF l.ts AS r"
        return f"SELECT {self.mixed()}, l.ts FROM {tables} ON l.{self.pick('kj')} = r.k"

    def windows(self, function: str, depth: int) -> str:
        lengths = {"TUMBLE": "INTERVAL '20' SECOND", "HOP": "INTERVAL '10' SECOND, INTERVAL '30' SECOND"}
        partition, length = (
            (" PARTITION BY k", "INTERVAL '9' SECOND") if function == "SESSION" else ("", lengths[function])
        )
        rows = self.stream(0 if partition else depth)
        # Flink drops all but the first branch of a union that stands directly in a window function.
        rows = f"(SELECT * FROM {rows})" if "UNION" in rows else rows
        return (
            f"TABLE({function}({'' if rows.startswith('(') else 'TABLE '}{rows}{partition}, DESCRIPTOR(ts), {length}))"
        )

    def window_join(self, depth: int) -> str:
        function = self.pick(["TUMBLE", "HOP"])
        left, right = (f"(SELECT * FROM {self.windows(function, depth)})" for _ in range(2))
        same = "l.window_start = r.window_start AND l.window_end = r.window_end"
        return f"SELECT {self.mixed()} FROM {left} l {self.pick(SIDES)} {right} r ON l.k = r.k AND {same}"

    def aggregates(self) -> str:
        j = self.pick(["COUNT(*)", "COUNT(DISTINCT j)", "SUM(j)", "AVG(j)", "MIN(j)", "COUNT(s) FILTER (WHERE v > 30)"])
        v, s = self.pick(["SUM(v)", "MAX(v)", "AVG(v)", "SUM(DISTINCT v)"]), self.pick(["MAX(s)", "MIN(s)"])
        return f"CAST({j} AS INT) AS j, CAST({v} AS DECIMAL(10, 2)) AS v, {s} AS s"

    def per_window(self, function: str, depth: int, more: str) -> str:
        rows = self.windows(function, depth)
        return f"SELECT k, {self.aggregates()}{more} FROM {rows} GROUP BY k, window_start, window_end"

    def windowed(self, depth: int) -> str:
        return self.per_window(self.pick(["TUMBLE", "HOP", "SESSION"]), depth, "")

    def join_of_windows(self, depth: int) -> str:
        function = self.pick(["TUMBLE", "HOP"])
        left, right = (self.per_window(function, depth - 1, ", window_start AS ws, window_end AS we") for _ in range(2))
        on = "l.k = r.k AND l.ws = r.ws AND l.we = r.we"
        return f"SELECT {self.mixed()} FROM ({left}) l {self.pick(SIDES)} ({right}) r ON {on}"

    def grouping(self, rows: str) -> str:
        key = self.pick(["k", "k", "MOD(k, 3)"])
        having = self.maybe(" HAVING COUNT(*) > 1")
        return f"SELECT {key} AS k, {self.aggregates()} FROM {rows} l{self.where('l')} GROUP BY {key}{having}"

    def grouped(self, depth: int) -> str:
        return self.grouping(self.relation(depth))

    def distinct(self, depth: int) -> str:
        return f"SELECT DISTINCT k, MOD(j, 2) AS j, CAST(1 AS DECIMAL(10, 2)) AS v, s FROM {self.relation(depth)} l"

    def last_rows(self, _depth: int) -> str:
        number = f"ROW_NUMBER() OVER (PARTITION BY {self.pick(['k', 'k, s'])} ORDER BY ts {self.pick(['ASC', 'DESC'])})"
        return f"SELECT k, j, v, s FROM (SELECT *, {number} AS n FROM {self.pick(STREAMS)}) l WHERE n = 1"

    def union(self, depth: int) -> str:
        return f"SELECT k, j, v, s FROM {self.relation(depth)} l UNION ALL {self.computed(depth)}"

    def computed(self, depth: int) -> str:
        return f"SELECT k, COALESCE(j, 0) AS j, v, 'w' AS s FROM {self.relation(depth)} l{self.where('l')}"

    def unnested(self, depth: int) -> str:
        return f"SELECT k, j, v, u.s FROM {self.relation(depth)} l CROSS JOIN UNNEST(SPLIT(l.s, ',')) AS u (s)"

    def regular_join(self, depth: int) -> str:
        left, right = (f"(SELECT k, j, v, s FROM {self.relation(depth)} t)" for _ in range(2))
        return f"SELECT {self.mixed()} FROM {left} l {self.pick(SIDES)} {right} r ON {self.on()}{self.where('l', 'r')}"

    def chain(self, _depth: int) -> str:
        """Three or four tables in one FROM, mostly on one key."""
        names = TABLES if self.random.random() < 0.7 else STREAMS + TABLES
        aliases, text = ["l", "r", "m", "n"][: self.random.randint(3, 4)], f"{self.pick(names)} l"
        for position, alias in enumerate(aliases[1:], 1):
            other = self.pick([*["l.k"] * 4, f"{aliases[position - 1]}.{self.pick('kj')}"])
            more = self.maybe(" AND " + self.pick(FILTERS).format(alias))
            joined = f"{self.pick(SIDES[:4])} {self.pick(names)} {alias}"
            text += f" {joined} ON {alias}.{self.pick('kkj')} = {other}{more}"
        return f"SELECT l.k, r.j, m.v, {aliases[-1]}.s FROM {text}{self.where(*aliases)}"

    def subquery_test(self, depth: int) -> str:
        right, negation = self.relation(depth), self.pick(["", "NOT "])
        test = self.pick(
            [
                f"{negation}EXISTS (SELECT 1 FROM {right} r WHERE {self.on()})",
                f"l.k {negation}IN (SELECT j FROM {right} r WHERE r.v > {self.pick([40, 80])})",
                f"l.j {negation}IN (SELECT j FROM {right} r WHERE r.k = l.k)",
            ]
        )
        return f"SELECT k, j, v, s FROM {self.relation(depth)} l WHERE {test}"


#: The versioned view of temporal joins.
VERSIONS = """CREATE VIEW versions AS SELECT k, j, v, s, ts
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) AS n FROM ordered WHERE k IS NOT NULL)
WHERE n = 1"""

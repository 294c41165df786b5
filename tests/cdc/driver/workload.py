"""Seeded random changes to a set of tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from .databases import Database
from .values import Generator, integer, nullable


@dataclass
class Table:
    """A table whose primary key is `id`, from 1 to `max_id`. Foreign keys may be null, or name a missing row."""

    name: str
    max_id: int
    columns: dict[str, Generator]
    references: dict[str, "Table"] = field(default_factory=dict)
    large: dict[str, Generator] = field(default_factory=dict)
    ids: set[int] = field(default_factory=set)

    def generators(self) -> dict[str, Generator]:
        keys = {name: nullable(integer(1, table.max_id)) for name, table in self.references.items()}
        return self.columns | keys | self.large


class Workload:
    def __init__(self, database: Database, tables: Sequence[Table], random: Random) -> None:
        self.counts: Counter[str] = Counter()
        self._database = database
        self._tables = tables
        self._random = random

    def fill(self, table: Table) -> None:
        for row_id in self._random.sample(range(1, table.max_id + 1), table.max_id * 2 // 3):
            self._insert(table, row_id, {})

    def truncate(self, table: Table) -> None:
        self._database.run(f"TRUNCATE TABLE {table.name}")
        table.ids.clear()

    def add_column(self, table: Table, name: str, sql_type: str, generator: Generator) -> None:
        self._database.run(f"ALTER TABLE {table.name} ADD COLUMN {name} {sql_type}")
        table.columns[name] = generator

    def mark(self) -> None:
        """Adds a row to each table, all joined. An output that has them reflects every earlier change."""
        marker = max(max(table.ids | {table.max_id}) for table in self._tables) + 1
        for table in self._tables:
            self._insert(table, marker, dict.fromkeys(table.references, marker))

    def transaction(self, changes: int) -> None:
        """Makes so many changes. Some are to the row just changed, so that their order within a transaction counts."""
        self._database.run("BEGIN")
        table, row_id = self._pick()
        for _ in range(changes):
            self.counts[self._change(table, row_id)] += 1
            if self._random.random() < 0.7:
                table, row_id = self._pick()
        self._database.run("COMMIT")

    def _pick(self) -> tuple[Table, int]:
        [table] = self._random.choices(self._tables, [table.max_id for table in self._tables])
        return table, self._random.randint(1, table.max_id)

    def _change(self, table: Table, row_id: int) -> str:
        if row_id not in table.ids:
            self._insert(table, row_id, {})
            return "inserts"
        choice = self._random.random()
        if choice < 0.2:
            self._database.run(f"DELETE FROM {table.name} WHERE id = %s", [row_id])
            table.ids.remove(row_id)
            return "deletes"
        if choice < 0.5 and table.references:
            self._update(table, [self._random.choice(list(table.references))], row_id, row_id)
            return "moved foreign keys"
        if 0.5 <= choice < 0.6 and table.large:
            self._update(table, list(table.large), row_id, row_id)
            return "updates of a large column"
        # A new primary key makes a new row, which has no earlier value for an unchanged large column.
        if 0.5 <= choice < 0.6 and (new_id := self._random.randint(1, table.max_id)) not in table.ids:
            self._database.run(f"UPDATE {table.name} SET id = %s WHERE id = %s", [new_id, row_id])
            table.ids ^= {row_id, new_id}
            return "moved primary keys"
        columns = self._random.sample(list(table.columns), 2)
        if choice > 0.95:
            self._update(table, columns, row_id, min(row_id + 5, table.max_id))
            return "updates of several rows"
        self._update(table, columns, row_id, row_id)
        return "other updates"

    def _insert(self, table: Table, row_id: int, fixed: Mapping[str, object]) -> None:
        row = {"id": row_id, **{name: make(self._random) for name, make in table.generators().items()}, **fixed}
        marks = ", ".join(["%s"] * len(row))
        self._database.run(f"INSERT INTO {table.name} ({', '.join(row)}) VALUES ({marks})", list(row.values()))
        table.ids.add(row_id)

    def _update(self, table: Table, columns: Sequence[str], first: int, last: int) -> None:
        values = [table.generators()[name](self._random) for name in columns]
        settings = ", ".join(f"{name} = %s" for name in columns)
        self._database.run(f"UPDATE {table.name} SET {settings} WHERE id BETWEEN %s AND %s", [*values, first, last])

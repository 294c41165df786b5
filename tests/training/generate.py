"""Writes a parcel service's records into the current folder. The benchmark shares none of them."""

import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

START = 1_700_000_000_000
COUNT = 60_000

Row = dict[str, object]
chance = random.Random(1)


def instant(number: int) -> int:
    return START + number * 20 + chance.randrange(1500)


def words() -> str:
    return " ".join(f"{chance.getrandbits(24):x}" for _ in range(chance.choice([1, 2, 3, 8, 40])))


def van() -> str:
    """One is far busier than the rest."""
    return f"van-{0 if chance.random() < 0.01 else chance.randrange(5000)}"


def bookings() -> Iterator[Row]:
    for number in range(COUNT):
        yield {"booking": str(number), "at": instant(number), "type": "CREATE", "note": words(), "stops": [1, 2]}
        if number > 3000 and chance.random() < 0.7:
            yield {"booking": str(number - 3000), "at": instant(number), "type": chance.choice(["PAY", "CANCEL"])}


def changes(rows: int, count: int, parent: tuple[str, int]) -> Iterator[Row]:
    """A table's Debezium stream. `parent` is a foreign key, and the size of its table."""
    table: dict[int, Row] = {}
    for number in range(count):
        key = chance.randrange(rows)
        before = table.pop(key, None)
        if before is None or chance.random() < 0.9:
            table[key] = {"id": key, parent[0]: chance.randrange(parent[1]), "note": words()}
        operation = "c" if before is None else "u" if key in table else "d"
        source = {"ts_ms": START + number * 20 * COUNT // count}
        yield {"before": before, "after": table.get(key), "source": source, "op": operation}


def write(name: str, rows: Iterable[Row]) -> None:
    Path(f"{name}.jsonl").write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def main() -> None:
    write("bookings", bookings())
    write("pings", ({"van": van(), "at": instant(n), "speed": n % 900 / 10, "road": words()} for n in range(COUNT)))
    scans: list[Row] = [
        {"van": van(), "grams": chance.randrange(9000), "at": instant(n), "parcel": chance.randrange(n // 20 + 1)}
        for n in range(COUNT)
    ]
    write("scans", scans)
    Path("scans.csv").write_text("".join(f"{scan['van']},{scan['grams']},{scan['at']}\n" for scan in scans))
    write("parcels", changes(10_000, 15_000, ("van", 2000)))
    write("vans", changes(2000, 3000, ("depot", 200)))
    write("depots", changes(200, 300, ("region", 5)))


if __name__ == "__main__":
    main()

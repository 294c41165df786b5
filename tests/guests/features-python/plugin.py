"""Uses every part of the Python SDK, as each record's `do` says. Its siblings answer alike."""

import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from failing import crash
from inflection import dasherize, underscore

import mortise
from mortise import Clock, Codec, Context, Match, Record, Setup, Timer, Ttl

GREETING = Path("greeting.txt").read_text().strip()


@dataclass
class Totals:
    sum: int = 0
    count: int = 0

    def plus(self, number: int) -> "Totals":
        return Totals(self.sum + number, self.count + 1)


@mortise.export
class Features(mortise.Plugin):
    def __init__(self, setup: Setup) -> None:
        setup.state_version(setup.config.get("version", 1))
        self.delay = mortise.duration(setup.config["delay"])
        self.main = setup.output()
        self.side = setup.output("side")
        self.levels = setup.lookup("levels")
        self.last: mortise.ValueState[int] = setup.value_state("last")
        self.recent: mortise.ValueState[int] = setup.value_state("recent", ttl=Ttl(1000))
        self.highest: mortise.ReducingState[int] = setup.reducing_state("highest", max)
        totals = Codec.json(lambda row: Totals(**row))
        self.mean = setup.aggregating_state("mean", Totals, Totals.plus, codec=totals)
        self.history: mortise.ListState[int] = setup.list_state("history")
        self.squares: mortise.MapState[int, int] = setup.map_state("squares", int)
        self.names = setup.map_state("names", str, codec=mortise.BYTES)
        self.raw = setup.value_state("raw", codec=mortise.BYTES)
        self.flood: mortise.ListState[int] = setup.list_state("flood")
        self.total = setup.counter("total")
        self.half = setup.gauge("half")
        self.sizes = setup.histogram("sizes", [1.5, 4, 10])
        self.merged = setup.counter("merged")

    def process_element(self, record: Record, context: Context) -> None:
        if operation := record.operation:
            row_id = None if record.row_id is None else record.row_id.decode()
            self.main.emit({"operation": operation.name.lower(), "row_id": row_id})
        else:
            self.obey(record, context)

    def obey(self, record: Record, context: Context) -> None:
        number, text = record.value.get("n"), record.value.get("text")
        match record.value["do"]:
            case "add":
                self.add(number)
            case "measure":
                self.measure(number)
            case "remove":
                del self.squares[number]
            case "report":
                self.report()
            case "clear":
                for value in (self.last, self.recent, self.highest, self.mean):
                    value.clear()
                for collection in (self.history, self.squares, self.names):
                    collection.clear()
            case "describe":
                self.describe(record, context)
            case "echo":
                names = ("id", "unsigned", "ratio", "flag", "text", "any")
                fields = {name: record.value[name] for name in names}
                self.main.emit(fields | {"members": len(fields["any"])})
            case "timers":
                self.set_timers(record.timestamp, context)
            case "retime":
                self.side.forward()
                context.set_row_time(number)
                self.side.forward()
            case "route":
                self.side.forward()
                self.side.emit({"own": True}, key="own", headers={"trace": "1", "null": None})
            case "lookup":
                self.main.emit({"level": self.level()})
            case "log":
                logging.getLogger(__name__).warning("logged %d \udcff", number)
                print("printed", number)
            case "library":
                year = datetime.strptime("2025 +0000", "%Y %z").year
                self.main.emit({"library": [dasherize(underscore(text)), GREETING, year]})
            case "churn":
                self.names["churned"] = text.encode()
                assert self.names["churned"].decode() == text
                self.read_own_writes()
            case "fail":
                self.add(number)
                self.measure(number)
                raise ValueError(f"failed on {number}")
            case "crash":
                self.add(number)
                self.measure(number)
                crash()

    def read_own_writes(self) -> None:
        before = self.last.get(0)
        self.last.clear()
        assert self.last.get() is None
        self.last.set(before)
        assert self.last.get() == before
        # Text cannot carry the last three, which must not overtake the write before them.
        for data in (b"", "é".encode(), b"a\x1fb", b"\x1e", b"\xff"):
            self.raw.set(b"earlier")
            self.raw.set(data)
            assert self.raw.get() == data
        # More effects than the SDK holds back.
        for number in range(4000):
            self.flood.append(number)
        assert list(self.flood) == list(range(4000))
        self.flood.clear()
        assert not self.flood

    def level(self) -> object:
        return (self.levels.get() or {}).get("level")

    def add(self, number: int) -> None:
        self.last.set(number)
        self.recent.set(number)
        self.highest.add(number)
        self.mean.add(number)
        self.history.append(number)
        self.squares[number] = number * number
        self.names[f"n{number}"] = b"%d" % number

    def measure(self, number: int) -> None:
        self.total.add(number)
        self.half.set(number / 2)
        self.sizes.observe(number)

    def report(self) -> None:
        totals = self.mean.get()
        row = {
            "last": self.last.get(),
            "recent": self.recent.get(),
            "highest": self.highest.get(),
            "mean": totals and totals.sum // totals.count,
            "history": list(self.history),
            "keys": list(self.squares),
            "down": [key for key, _ in self.squares.items(-2, 30, reverse=True)],
            "square": self.squares.get(-3),
            "named": int(self.names["n7"]) if "n7" in self.names else None,
        }
        self.main.emit(row)

    def describe(self, record: Record, context: Context) -> None:
        row = {
            "key": context.key,
            "input": record.input,
            "at": record.timestamp,
            "watermark": context.watermark,
            "partition": record.partition,
            "offset": record.offset,
            "headers": len(record.headers),
            "message_key": record.message_key,
            "before": record.before,
            "clock_runs": context.processing_time > 0,
        }
        self.main.emit(row)

    def set_timers(self, at: int, context: Context) -> None:
        context.set_timer(at + self.delay)
        context.set_timer(at + 20)
        context.cancel_timer(at + 20)
        context.set_timer(at + 5, name="moved")
        context.set_timer(at + 30, name="moved")
        context.set_timer(at + 40, name="cancelled")
        context.cancel_timer("cancelled")
        context.set_timer(mortise.MAX_TIME + 1, name="wall", clock=Clock.PROCESSING)

    def on_timer(self, timer: Timer, _: Context) -> None:
        is_event = timer.clock is Clock.EVENT
        self.main.emit({"timer": timer.name or "", "event_time": is_event, "at": timer.timestamp})

    def revisit(self, context: Context) -> None:
        number = self.last.get(0)
        self.last.set(number + 1)
        context.set_timer(context.watermark + self.delay, name="revisited")
        self.main.emit({"revisited": context.key, "last": number})
        if number < 0:
            raise ValueError(f"cannot revisit {number}")

    def merge(self, match: Match, _: Context) -> None:
        left, right = match[0], match["right"]
        if left is None or (right and right.value["n"] < 0):
            return
        row = {
            "left": left.value["n"],
            "right": right and right.value["n"],
            "at": left.timestamp,
            "level": self.level(),
            "window": match.window,
            "correction": match.is_correction,
            "versioned": match.version is not None,
        }
        self.merged.add()
        self.main.emit(row)

    def migrate(self, stored: int, _: Context) -> None:
        self.last.set(self.last.get(0) * 100 + stored)

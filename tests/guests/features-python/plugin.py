"""Uses every part of the SDK. A record's `do` names what to try. features-ts behaves alike."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from failing import fail
from inflection import dasherize, underscore

import mortise
from mortise import Clock, Codec, Context, Match, Record, Setup, Timer, Ttl

GREETING = Path("greeting.txt").read_text().strip()


@dataclass
class Mean:
    total: int = 0
    count: int = 0


def add_to_mean(mean: Mean, value: int) -> Mean:
    return Mean(mean.total + value, mean.count + 1)


@mortise.export
class Features(mortise.Plugin):
    def __init__(self, setup: Setup) -> None:
        self.main = setup.output()
        self.side = setup.output("side")
        self.dimension = setup.lookup(setup.config["lookup"]) if "lookup" in setup.config else None
        if setup.join_kind is not None:
            return
        setup.state_version(setup.config.get("version", 1))
        self.kept: mortise.ValueState[object] = setup.value_state("kept")
        self.brief = setup.value_state("brief", codec=mortise.BYTES, ttl=Ttl(1000))
        self.items: mortise.ListState[int] = setup.list_state("items")
        self.by_number: mortise.MapState[int, str] = setup.map_state("by-number", int)
        self.by_name: mortise.MapState[str, int] = setup.map_state("by-name", str)
        self.largest: mortise.ReducingState[int] = setup.reducing_state("largest", max)
        means = Codec.json(lambda row: Mean(**row))
        self.mean = setup.aggregating_state("mean", Mean, add_to_mean, codec=means)

    def process_element(self, record: Record, context: Context) -> None:
        action: Callable[[Record, Context], object] = getattr(self, f"do_{record.value['do']}")
        self.main.emit({record.value["do"]: action(record, context)})

    def on_timer(self, timer: Timer, _: Context) -> None:
        self.main.emit({"timer": [timer.clock.name.lower(), timer.timestamp, timer.name]})

    def merge(self, match: Match, context: Context) -> None:
        left, right = match["left"], match["right"]
        if right is not None and right.value["id"] == "reject":
            return
        ids = [row and row.value["id"] for row in match]
        facts = [match.window, match.is_correction, match.version]
        self.main.emit([context.key, left and left.timestamp, ids, facts])

    def migrate(self, stored: int, _: Context) -> None:
        self.kept.set({"from": stored, "was": self.kept.get()})

    def do_describe(self, record: Record, context: Context) -> object:
        place = [record.input, record.partition, record.offset]
        absent = [record.headers, record.message_key, record.before]
        has_clock = context.processing_time > 0
        return [context.key, record.timestamp, context.watermark, place, absent, has_clock]

    def do_keep(self, record: Record, _: Context) -> object:
        before = self.kept.get()
        self.kept.set(record.value["value"])
        return before

    def do_brief(self, _record: Record, _context: Context) -> object:
        was_there = self.brief.get() == b"\xff"
        self.brief.set(b"\xff")
        return was_there

    def do_list(self, _record: Record, _context: Context) -> object:
        for number in range(100):
            self.items.append(number)
        forwards, backwards = list(self.items), list(reversed(self.items))
        self.items.clear()
        return [len(forwards), forwards[-1], len(backwards), backwards[-1], not self.items]

    def do_map(self, _record: Record, _context: Context) -> object:
        for number in (7, mortise.MAX_TIME, -1, 0, mortise.MIN_TIME):
            self.by_number[number] = str(number)
        del self.by_number[0]
        self.by_name["é"] = 1
        ranged = list(self.by_number.items(-1, mortise.MAX_TIME, reverse=True))
        found = [self.by_name.get("é"), "é" in self.by_name, "e" in self.by_name]
        return [list(self.by_number), ranged, found]

    def do_fold(self, record: Record, _: Context) -> object:
        return [self.largest.add(record.value["value"]), self.mean.add(record.value["value"])]

    def do_timers(self, _: Record, context: Context) -> object:
        context.set_timer(9000)
        context.set_timer(9001)
        context.cancel_timer(9001)
        context.set_timer(9002, name="moved")
        context.set_timer(9003, name="moved")
        context.set_timer(9004, name="cancelled")
        context.cancel_timer("cancelled")
        context.set_timer(2**70)
        context.set_timer(2**62, clock=Clock.PROCESSING)
        return True

    def do_send(self, _record: Record, _context: Context) -> object:
        self.side.forward()
        self.side.emit(b'"raw"', key="other", headers={"trace": "1", "empty": None})
        logging.getLogger(__name__).warning("a line for the log")
        print("a printed line")
        return True

    def do_library(self, _record: Record, _context: Context) -> object:
        year = datetime.strptime("2025 +0000", "%Y %z").year
        return [dasherize(underscore("OrderTimeout")), GREETING, year]

    def do_lookup(self, _record: Record, _context: Context) -> object:
        try:
            return self.dimension and self.dimension.get()
        except mortise.LookupFailedError:
            return "failed"

    def do_fail(self, _record: Record, _context: Context) -> object:
        self.kept.set("lost")
        return fail()

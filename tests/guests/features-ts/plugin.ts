// Uses every part of the SDK. A record's `do` names what to try. features-python behaves alike.

import { kebabCase } from "change-case";
import * as mortise from "mortise-sdk";

import { fail } from "./failing.js";
import greeting from "./greeting.json";

type Request = mortise.InputRecord<{ do: string; value: number }>;
type Action = (record: Request, context: mortise.Context) => unknown;

function merger(main: mortise.Output): mortise.Handlers {
  return {
    merge(match, context) {
      const [left, right] = ["left", "right"].map((input) => match.row<{ id: unknown }>(input));
      if (right?.value.id === "reject") return;
      const facts = [match.window && [match.window.start, match.window.end], match.isCorrection, match.version];
      main.emit([context.key, left?.timestamp, [left?.value.id, right?.value.id], facts]);
    },
  };
}

function rule(setup: mortise.Setup, main: mortise.Output): mortise.Handlers {
  setup.stateVersion(Number(setup.config.version ?? 1));
  const side = setup.output("side");
  const dimension = typeof setup.config.lookup === "string" ? setup.lookup(setup.config.lookup) : undefined;
  const kept = setup.valueState("kept");
  const brief = setup.valueState("brief", { codec: mortise.BYTES, ttl: mortise.duration("1s") });
  const items = setup.listState<number>("items");
  const byNumber = setup.mapState<"bigint", string>("by-number", "bigint");
  const byName = setup.mapState<"string", number>("by-name", "string");
  const largest = setup.reducingState("largest", Math.max);
  const mean = setup.aggregatingState(
    "mean",
    () => ({ total: 0, count: 0 }),
    ({ total, count }, value: number) => ({ total: total + value, count: count + 1 }),
  );

  const actions: Record<string, Action | undefined> = {
    describe(record, context) {
      const place = [record.input, record.partition, record.offset];
      const absent = [record.headers, record.messageKey, record.before];
      return [context.key, record.timestamp, context.watermark, place, absent, context.processingTime > 0];
    },
    keep(record) {
      const before = kept.get();
      kept.set(record.value.value);
      return before;
    },
    brief() {
      const wasThere = brief.get()?.[0] === 0xff;
      brief.set(Uint8Array.of(0xff));
      return wasThere;
    },
    list() {
      for (let number = 0; number < 100; number++) items.push(number);
      const [forwards, backwards] = [[...items], [...items.values({ reverse: true })]];
      items.clear();
      return [forwards.length, forwards.at(-1), backwards.length, backwards.at(-1), items.isEmpty()];
    },
    map() {
      for (const number of [7n, mortise.MAX_TIME, -1n, 0n, mortise.MIN_TIME]) byNumber.set(number, String(number));
      byNumber.delete(0n);
      byName.set("é", 1);
      const ranged = [...byNumber.entries({ start: -1n, stop: mortise.MAX_TIME, reverse: true })];
      return [[...byNumber].map(([key]) => key), ranged, [byName.get("é"), byName.has("é"), byName.has("e")]];
    },
    fold: (record) => [largest.add(record.value.value), mean.add(record.value.value)],
    timers(_, context) {
      context.setTimer(9000);
      context.setTimer(9001n);
      context.cancelTimer(9001);
      context.setTimer(9002, { name: "moved" });
      context.setTimer(9003, { name: "moved" });
      context.setTimer(9004, { name: "cancelled" });
      context.cancelTimer("cancelled");
      context.setTimer(2n ** 70n);
      context.setTimer(2n ** 62n, { clock: "processing" });
      return true;
    },
    send() {
      side.forward();
      side.emit(new TextEncoder().encode('"raw"'), { key: "other", headers: { trace: "1", empty: undefined } });
      mortise.log.warn("a line for the log");
      console.log("a printed line");
      return true;
    },
    library: () => [kebabCase("OrderTimeout"), greeting, new Date("2025-06-01").getUTCFullYear()],
    lookup() {
      try {
        return dimension?.get();
      } catch (error) {
        if (error instanceof mortise.LookupFailedError) return "failed";
        throw error;
      }
    },
    fail() {
      kept.set("lost");
      return fail();
    },
  };

  return {
    processElement(record: Request, context) {
      main.emit({ [record.value.do]: actions[record.value.do]?.(record, context) ?? null });
    },
    onTimer({ clock, timestamp, name }) {
      main.emit({ timer: [clock, timestamp, name] });
    },
    migrate(stored) {
      kept.set({ from: stored, was: kept.get() });
    },
  };
}

export default mortise.definePlugin((setup) => {
  const main = setup.output();
  return setup.joinKind === undefined && !setup.config["merge-only"] ? rule(setup, main) : merger(main);
});

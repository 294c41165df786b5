// Uses every part of the TypeScript SDK, as each record's `do` says. Its siblings answer alike.

import { kebabCase } from "change-case";
import * as mortise from "mortise-sdk";

import { crash } from "./failing.js";
import greeting from "./greeting.json";

interface Command extends Record<string, unknown> {
  do: string;
  n: number;
  text: string;
  any: object;
}

type Action = (command: Command, record: mortise.InputRecord, context: mortise.Context) => void;

const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];

export default mortise.definePlugin((setup) => {
  setup.stateVersion(Number(setup.config.version ?? 1));
  const delay = setup.duration("delay");
  const main = setup.output();
  const side = setup.output("side");
  const levels = setup.lookup<{ level: string }>("levels");
  const last = setup.valueState<number>("last");
  const recent = setup.valueState<number>("recent", { ttl: mortise.duration("1s") });
  const highest = setup.reducingState("highest", Math.max);
  const mean = setup.aggregatingState(
    "mean",
    () => ({ sum: 0, count: 0 }),
    ({ sum, count }, n: number) => ({ sum: sum + n, count: count + 1 }),
  );
  const history = setup.listState<number>("history");
  const squares = setup.mapState<"bigint", number>("squares", "bigint");
  const names = setup.mapState("names", "string", { codec: mortise.BYTES });
  const total = setup.counter("total");
  const half = setup.gauge("half");
  const sizes = setup.histogram("sizes", [1.5, 4, 10n]);
  const merged = setup.counter("merged");

  const add = ({ n }: Command): void => {
    last.set(n);
    recent.set(n);
    highest.add(n);
    mean.add(n);
    history.push(n);
    squares.set(BigInt(n), n * n);
    names.set(`n${String(n)}`, encoder.encode(String(n)));
  };

  const measure = ({ n }: Command): void => {
    total.add(n);
    half.set(n / 2);
    sizes.observe(BigInt(n));
  };

  const actions: Record<string, Action | undefined> = {
    add,
    measure,
    remove({ n }) {
      squares.delete(BigInt(n));
    },
    report() {
      const totals = mean.get();
      main.emit({
        last: last.get() ?? null,
        recent: recent.get() ?? null,
        highest: highest.get() ?? null,
        mean: totals ? Math.trunc(totals.sum / totals.count) : null,
        history: [...history],
        keys: [...squares].map(([key]) => key),
        down: [...squares.entries({ start: -2n, stop: 30n, reverse: true })].map(([key]) => key),
        square: squares.get(-3n) ?? null,
        named: names.has("n7") ? Number(decoder.decode(names.get("n7"))) : null,
      });
    },
    clear() {
      for (const state of [last, recent, highest, mean, history, squares, names]) state.clear();
    },
    describe(_, record, context) {
      main.emit({
        key: context.key,
        input: record.input,
        at: record.timestamp,
        watermark: context.watermark,
        partition: record.partition,
        offset: record.offset,
        headers: record.headers.length,
        message_key: record.messageKey ?? null,
        before: record.before ?? null,
        clock_runs: context.processingTime > 0,
      });
    },
    echo({ id, unsigned, ratio, flag, text, any }) {
      main.emit({ id, unsigned, ratio, flag, text, any, members: Object.keys(any).length });
    },
    timers(_, { timestamp: at }, context) {
      context.setTimer(at + delay);
      context.setTimer(at + 20n);
      context.cancelTimer(Number(at) + 20);
      context.setTimer(at + 5n, { name: "moved" });
      context.setTimer(at + 30n, { name: "moved" });
      context.setTimer(at + 40n, { name: "cancelled" });
      context.cancelTimer("cancelled");
      context.setTimer(mortise.MAX_TIME + 1n, { name: "wall", clock: "processing" });
    },
    route() {
      side.forward();
      side.emit({ own: true }, { key: "own", headers: { trace: "1", null: undefined } });
    },
    lookup() {
      main.emit({ level: levels.get()?.level ?? null });
    },
    log({ n }) {
      mortise.log.warn(`logged ${String(n)} \udcff`);
      console.log("printed", n);
    },
    library({ text }) {
      main.emit({ library: [kebabCase(text), greeting, new Date("2025-06-01").getUTCFullYear()] });
    },
    churn({ text }) {
      names.set("churned", encoder.encode(text));
      if (decoder.decode(names.get("churned")) !== text) throw new Error("read back other bytes");
    },
    retime({ n }, _, context) {
      side.forward();
      context.setRowTime(n);
      side.forward();
    },
    fail(command) {
      add(command);
      measure(command);
      throw new Error(`failed on ${String(command.n)}`);
    },
    crash(command) {
      add(command);
      measure(command);
      crash();
    },
  };

  return {
    processElement(record: mortise.InputRecord<Command>, context) {
      const { operation, rowId } = record;
      if (operation) main.emit({ operation, row_id: rowId ? String.fromCharCode(...rowId) : null });
      else actions[record.value.do]?.(record.value, record, context);
    },
    onTimer({ clock, timestamp, name = "" }) {
      main.emit({ timer: name, event_time: clock === "event", at: timestamp });
    },
    revisit(context) {
      const n = last.get() ?? 0;
      last.set(n + 1);
      context.setTimer(context.watermark + delay, { name: "revisited" });
      main.emit({ revisited: context.key, last: n });
      if (n < 0) throw new Error(`cannot revisit ${String(n)}`);
    },
    merge(match) {
      const [left, right] = ["left", "right"].map((input) => match.row<{ n: number }>(input));
      if (right && right.value.n < 0) return;
      merged.add();
      main.emit({
        left: left?.value.n,
        right: right?.value.n ?? null,
        at: left?.timestamp,
        level: levels.get()?.level ?? null,
        window: match.window ? [match.window.start, match.window.end] : null,
        correction: match.isCorrection,
        versioned: match.version !== undefined,
      });
    },
    migrate(stored) {
      last.set((last.get() ?? 0) * 100 + stored);
    },
  };
});

// What must hold whichever engine runs a rule, and whether or not text can carry a call.

import { BYTES, definePlugin, type Context, type InputRecord, parseJson, stringifyJson } from "mortise-sdk";

const encode = (text: string): Uint8Array => new TextEncoder().encode(text);

function refusal(value: unknown): string {
  try {
    return stringifyJson(value);
  } catch (error) {
    return (error as Error).name;
  }
}

export default definePlugin((setup) => {
  const main = setup.output();
  const count = setup.valueState<number>("count");
  const bytes = setup.valueState("bytes", { codec: BYTES });
  const names = setup.mapState<"string", number>("names", "string");
  const list = setup.listState<string>("list");

  const actions: Record<string, ((record: InputRecord, context: Context) => void) | undefined> = {
    count(record, context) {
      const before = count.get() ?? 0;
      count.clear();
      const cleared = count.get() === undefined;
      count.set(before + 1);
      main.emit({ key: context.key, cleared, count: count.get(), raw: record.raw !== undefined && record.raw.length });
    },
    order(_, context) {
      main.emit(1);
      main.emit(encode("2"));
      main.emit(3);
      main.emit(4, { key: "other" });
      main.emit(5);
      main.forward();
      bytes.clear();
      bytes.set(encode("é"));
      names.set("gone", 0);
      names.clear();
      names.set("a\x1fb", 1);
      names.set("c\ud800", 2);
      names.set("d", 3);
      names.set("e", 4);
      names.delete("e");
      context.setTimer(10, { name: "a\x1eb" });
      context.setTimer(20, { name: "c" });
      main.emit([bytes.get()?.length, names.get("d"), [...names]]);
    },
    bytes() {
      main.emit([...(bytes.get() ?? [])]);
      bytes.set(Uint8Array.of(0xff));
    },
    overflow() {
      for (let index = 0; index < 200; index++) list.push(String(index).padEnd(1000));
      main.emit([...list].map(Number).every((each, index) => each === index) && [...list].length);
      list.clear();
    },
    fail() {
      count.set(99);
      main.emit("x".repeat(70_000));
      main.emit("pending");
      throw new Error("failed \ud800");
    },
    json() {
      const cycle: unknown[] = [];
      cycle.push(cycle);
      const deep = `${"[".repeat(40)}9007199254740993${"]".repeat(40)}`;
      const texts = ['{"a":[{"b":-9007199254740993}],"c":9007199254740991}', "18446744073709551615", deep];
      main.emit(texts.map((text) => stringifyJson(parseJson(text)) === text));
      main.emit(stringifyJson({ b: undefined, 'a"': [-0, 1e21, 0.1, 2n ** 64n, null], 1: {}, s: "\x1f\ud800" }));
      main.emit(stringifyJson([undefined, new Date(0), { toJSON: () => 1n }]));
      main.emit([[new Map()], { a: NaN }, cycle, undefined].map(refusal));
    },
    compare(_, context) {
      const numbers = [-(2 ** 40), -1000, -5, -1, 0, 7];
      const ordersAlike = (a: number, b: number): boolean =>
        [BigInt(a) < b, a <= BigInt(b), BigInt(a) > b, a >= BigInt(b)].join() === [a < b, a <= b, a > b, a >= b].join();
      main.emit(numbers.every((a) => numbers.every((b) => ordersAlike(a, b))));
      context.setTimer(-5);
      context.setTimer(-1e30, { name: "first" });
    },
    globals() {
      const decoder = new TextDecoder();
      main.emit([
        decoder.decode(Uint8Array.of(0xef, 0xbb, 0xbf, 0x61, 0xff, 0xe2, 0x82), { stream: true }),
        decoder.decode(Uint8Array.of(0xac)),
        new URL("../a b?x=1", "https://example.com:443/p/q/r").href,
        new URLSearchParams("a=%C3%A9+b").get("a"),
        structuredClone(new Map([[1, [2]]])).get(1),
        atob(btoa("é")),
        /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(crypto.randomUUID()),
        performance.now() >= 0 && Date.now() > Date.UTC(2025, 0),
      ]);
    },
    random() {
      main.emit([Math.random(), crypto.randomUUID(), crypto.getRandomValues(new Uint32Array(4)).join()]);
    },
  };

  return {
    processElement(record: InputRecord<{ do: string }>, context) {
      actions[record.value.do]?.(record, context);
    },
    onTimer({ name }) {
      main.emit({ timer: name });
    },
  };
});

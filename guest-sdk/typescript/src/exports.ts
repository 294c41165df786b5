// The component's exports, in the form that ComponentizeJS calls.

import { declareRevisit } from "mortise:plugin/setup@1.1.0";
import type { TimeDomain } from "mortise:plugin/types@1.1.0";

import { Context, InputRecord, Match, Row } from "./calls.js";
import { parseJson } from "./codec.js";
import { describe } from "./failure.js";
import type { Handlers, Plugin } from "./plugin.js";
import { Setup } from "./setup.js";
import { fromTimestamp } from "./time.js";

const HANDLER_NAMES = ["processElement", "onTimer", "merge", "migrate"] as const;

/** The bindings return an exception's `payload` as the call's error, and trap on any other. */
class CallFailure extends Error {
  constructor(readonly payload: string) {
    super(payload);
  }
}

function guard(call: () => unknown): void {
  let result;
  try {
    result = call();
  } catch (error) {
    throw error instanceof CallFailure ? error : new CallFailure(describe(error));
  }
  if (result instanceof Promise) {
    throw new CallFailure("a handler cannot return a promise: its work must end with the call");
  }
}

function refuseUnfit(handlers: Handlers | undefined, joinKind: string | undefined): void {
  if (joinKind === undefined && !handlers?.processElement) {
    throw new CallFailure("the job has no [join], so the plugin needs a processElement handler");
  }
  if (joinKind !== undefined && !handlers?.merge) {
    throw new CallFailure(`the job has a [join] of kind ${joinKind}, so the plugin needs a merge handler`);
  }
  for (const name of HANDLER_NAMES) refuseDeferred(handlers, name);
}

function refuseDeferred(handlers: Handlers | undefined, name: keyof Handlers): void {
  // Either kind would put off its work until the call is over.
  if (/Async|Generator/.test(handlers?.[name]?.constructor.name ?? "")) {
    throw new CallFailure(`${name} cannot be async or yield: send rows with Output.emit`);
  }
}

function lacking(name: keyof Handlers): never {
  throw new CallFailure(`the host called ${name}, but the plugin has no such handler`);
}

export function componentExports(plugin: Partial<Plugin> | undefined): Record<string, object> {
  const open = plugin?.open;
  if (typeof open !== "function") throw new TypeError("the default export must be the result of definePlugin");
  const context = new Context();
  let inputs: string[] = [];
  let handlers: { [Name in keyof Handlers]?: (...given: Parameters<Required<Handlers>[Name]>) => unknown } = {};

  return {
    lifecycle: {
      open(config: string, names: string[]) {
        guard(() => {
          inputs = names;
          const setup = new Setup(parseJson(config) as Record<string, unknown>, names);
          handlers = open(setup);
          refuseUnfit(handlers, setup.joinKind);
          if (setup.joinKind === undefined && typeof handlers.revisit === "function") declareRevisit();
        });
      },
    },
    processor: {
      processElement(input: number, at: bigint, value: Uint8Array | undefined) {
        const record = new InputRecord(inputs[input] ?? "", fromTimestamp(at), value);
        guard(() => (handlers.processElement ? handlers.processElement(record, context) : lacking("processElement")));
      },
      onTimer(domain: TimeDomain, at: bigint, name: string | undefined) {
        const clock = domain === "event-time" ? "event" : "processing";
        const timer = { timestamp: fromTimestamp(at), clock, name } as const;
        guard(() => (handlers.onTimer ? handlers.onTimer(timer, context) : lacking("onTimer")));
      },
    },
    merger: {
      merge(slots: ({ at: bigint; value: Uint8Array } | undefined)[]) {
        const rows = slots.map((row, input) => row && new Row(inputs[input] ?? "", fromTimestamp(row.at), row.value));
        guard(() => (handlers.merge ? handlers.merge(new Match(inputs, rows), context) : lacking("merge")));
      },
    },
    migrator: {
      migrate(stored: number) {
        guard(() => (handlers.migrate ? handlers.migrate(stored, context) : lacking("migrate")));
      },
    },
    revisitor: {
      revisit() {
        // Not in `open`: a rule that is never revisited may have a helper of this name.
        refuseDeferred(handlers, "revisit");
        guard(() => (handlers.revisit ? handlers.revisit(context) : lacking("revisit")));
      },
    },
  };
}

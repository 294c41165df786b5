// The component's exports, in the form that both engines' bindings call.

import { declareRevisit } from "mortise:plugin/setup@1.1.0";
import type { TimeDomain } from "mortise:plugin/types@1.1.0";

import { Context, InputRecord, Match, Row } from "./calls.js";
import { applyEffects, startCollecting, stopCollecting } from "./effects.js";
import { describe } from "./failure.js";
import { parseJson } from "./json.js";
import type { Handlers, Plugin } from "./plugin.js";
import { ABSENT, beginRequest, endRequest } from "./request.js";
import { Setup } from "./setup.js";
import { fromTimestamp } from "./time.js";

const HANDLER_NAMES = ["processElement", "onTimer", "merge", "migrate"] as const;

/** The bindings return an exception's `payload` as the call's error, and trap on any other. */
class CallFailure extends Error {
  readonly payload: string;

  constructor(cause: string) {
    super(cause);
    this.payload = cause.toWellFormed();
  }
}

function toFailure(error: unknown): CallFailure {
  return error instanceof CallFailure ? error : new CallFailure(describe(error));
}

function refusePromise(result: unknown): void {
  if (result instanceof Promise) {
    throw new CallFailure("a handler cannot return a promise: its work must end with the call");
  }
}

function guard(call: () => unknown): void {
  try {
    refusePromise(call());
  } catch (error) {
    throw toFailure(error);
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

interface EngineTraits {
  /** Whether what waits for a promise runs after a handler has returned, and so must find its effects applied. */
  runsPromises: boolean;
}

export function componentExports(plugin: Partial<Plugin> | undefined, engine: EngineTraits): Record<string, object> {
  const open = plugin?.open;
  if (typeof open !== "function") throw new TypeError("the default export must be the result of definePlugin");
  const context = new Context();
  let inputs: string[] = [];
  let handlers: { [Name in keyof Handlers]?: (...given: Parameters<Required<Handlers>[Name]>) => unknown } = {};

  /** The layout of `fields` is in the comment on `packed`, in the contract. */
  function dispatch(fields: string[]): unknown {
    const kind = fields[0];
    if (kind === "0") {
      beginRequest(fields, 7);
      const input = inputs[+(fields[3] as string)] as string;
      const record = new InputRecord(input, BigInt(fields[4] as string), fields[6] === ABSENT ? undefined : fields[6]);
      return handlers.processElement ? handlers.processElement(record, context) : lacking("processElement");
    }
    if (kind === "3") {
      beginRequest(fields);
      const rows = inputs.map((input, index) => {
        const value = fields[7 + 2 * index];
        return value === ABSENT ? undefined : new Row(input, BigInt(fields[6 + 2 * index] as string), value);
      });
      return handlers.merge ? handlers.merge(new Match(inputs, rows), context) : lacking("merge");
    }
    beginRequest(fields, 5);
    const timer = {
      timestamp: BigInt(fields[3] as string),
      clock: kind === "1" ? "event" : "processing",
      name: fields[4] === ABSENT ? undefined : fields[4],
    } as const;
    return handlers.onTimer ? handlers.onTimer(timer, context) : lacking("onTimer");
  }

  return {
    packedText: {
      handle(request: string): string {
        startCollecting();
        try {
          const result = dispatch(request.split("\x1f"));
          if (result !== undefined) refusePromise(result);
          if (engine.runsPromises) applyEffects();
          return stopCollecting();
        } catch (error) {
          stopCollecting();
          throw toFailure(error);
        } finally {
          endRequest();
        }
      },
    },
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
      processElement(input: number, at: bigint, value: Uint8Array | null | undefined) {
        const record = new InputRecord(inputs[input] ?? "", fromTimestamp(at), value ?? undefined);
        guard(() => (handlers.processElement ? handlers.processElement(record, context) : lacking("processElement")));
      },
      onTimer(domain: TimeDomain, at: bigint, name: string | null | undefined) {
        const clock = domain === "event-time" ? "event" : "processing";
        const timer = { timestamp: fromTimestamp(at), clock, name: name ?? undefined } as const;
        guard(() => (handlers.onTimer ? handlers.onTimer(timer, context) : lacking("onTimer")));
      },
    },
    merger: {
      merge(slots: ({ at: bigint; value: Uint8Array } | null | undefined)[]) {
        const rows = slots.map((row, input) =>
          row ? new Row(inputs[input] ?? "", fromTimestamp(row.at), row.value) : undefined,
        );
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

// Reports each order as paid, cancelled or timed out.
//
// An order's state is {open: [createdAt, deadline]}, {settled: createdAt}, or {held: [type, at, until]}
// for a record that came ahead of its order. A stored deadline outlasts a deploy of another `timeout`.
// Every language's version of this rule stores the same bytes.

import { definePlugin } from "mortise-sdk";

/** @import { Context, InputRecord, Integer, ValueState } from "mortise-sdk" */
/** @typedef {{ open?: [Integer, Integer], settled?: Integer, held?: [string, Integer, Integer] }} Order */

export default definePlugin((setup) => {
  const timeout = setup.duration("timeout");
  if (timeout < 0n) throw new RangeError("`timeout` cannot be negative");
  /** @type {ValueState<Order>} */
  const state = setup.valueState("order");
  const main = setup.output("main");
  const timedOut = setup.output("timeout");
  const unmatched = setup.output("unmatched");
  const late = setup.output("late");

  /** @type {(context: Context, open: [Integer, Integer], type: string, at: Integer) => void} */
  const settle = ({ key }, [createdAt, deadline], type, at) => {
    if (at > deadline) {
      unmatched.emit({ order_id: key, type, at });
    } else {
      main.emit({ order_id: key, status: type === "PAY" ? "PAID" : "CANCELLED", created_at: createdAt, at });
      state.set({ settled: createdAt });
    }
  };

  return {
    /** @param {InputRecord<{ type: string }>} record */
    processElement({ value: { type }, timestamp: at }, context) {
      if (!["CREATE", "PAY", "CANCEL"].includes(type)) {
        throw new Error(`unknown type ${type}: expected CREATE, PAY or CANCEL`);
      }
      const order = state.get();
      const due = at + timeout;
      if (order === undefined) {
        if (type === "CREATE" && due <= context.watermark) {
          // It may be a resent order that was paid and forgotten long ago.
          late.forward();
        } else {
          state.set(type === "CREATE" ? { open: [at, due] } : { held: [type, at, due] });
          context.setTimer(due);
        }
      } else if (type !== "CREATE") {
        if (order.open === undefined) unmatched.emit({ order_id: context.key, type, at });
        else settle(context, order.open, type, at);
      } else if (order.held) {
        const [heldType, heldAt, heldUntil] = order.held;
        context.cancelTimer(BigInt(heldUntil));
        context.setTimer(due);
        state.set({ open: [at, due] });
        settle(context, [at, due], heldType, heldAt);
      }
    },

    onTimer({ timestamp }, context) {
      const { open, held } = state.get() ?? {};
      if (open !== undefined) {
        timedOut.emit({ order_id: context.key, status: "TIMEOUT", created_at: open[0], at: timestamp });
      } else if (held) {
        unmatched.emit({ order_id: context.key, type: held[0], at: held[1] });
      }
      state.clear();
    },
  };
});

// Reports each order as paid, cancelled or timed out.
//
// An order's state is {open: [createdAt, deadline]}, {settled: createdAt}, or {held: [type, at, until]}
// for a record that came ahead of its order. Only a revisit moves a deadline to another `timeout`.
// Every language's version of this rule stores the same bytes.

import { definePlugin } from "mortise-sdk";

import { readKinds } from "./kinds.js";

/** @import { Context, InputRecord, Integer, ValueState } from "mortise-sdk" */
/** @typedef {{ open?: [Integer, Integer], settled?: Integer, held?: [string, Integer, Integer] }} Order */

export default definePlugin((setup) => {
  const timeout = setup.duration("timeout");
  if (timeout < 0n) throw new RangeError("`timeout` cannot be negative");
  const kinds = readKinds(setup);
  /** @type {ValueState<Order>} */
  const state = setup.valueState("order");
  const main = setup.output("main");
  const timedOut = setup.output("timeout");
  const unmatched = setup.output("unmatched");
  const late = setup.output("late");
  const paid = setup.counter("paid");
  const secondsToPay = setup.histogram("seconds-to-pay", [10, 60, 300, 900, 3600]);

  /** @type {(context: Context, open: [Integer, Integer], type: string, at: Integer) => void} */
  const settle = ({ key }, [createdAt, deadline], type, at) => {
    if (at > deadline) {
      unmatched.emit({ order_id: key, type, at });
    } else {
      main.emit({ order_id: key, status: type === "PAY" ? "PAID" : "CANCELLED", created_at: createdAt, at });
      state.set({ settled: createdAt });
      if (type === "PAY") {
        paid.add(1);
        // A payment's clock may be behind its order's.
        secondsToPay.observe(Math.max(0, Number(at) - Number(createdAt)) / 1000);
      }
    }
  };

  /**
   * Deleting an open order's own row cancels it. Deleting a payment or an event changes nothing.
   * @type {(record: InputRecord, context: Context) => void}
   */
  const deleteRow = ({ input, rowId, timestamp }, context) => {
    const isOrder = input === setup.inputs[0] && (!rowId || rowId.join() === context.keyBytes.join());
    const open = state.get()?.open;
    if (isOrder && open && timestamp <= open[1]) settle(context, open, "CANCEL", timestamp);
  };

  return {
    /** @param {InputRecord<Record<string, unknown>>} record */
    processElement(record, context) {
      if (record.raw === undefined && record.operation === "delete") {
        deleteRow(record, context);
        return;
      }
      const type = kinds.of(record);
      if (type === undefined) return;
      const order = state.get();
      const at = record.timestamp;
      const due = at + timeout;
      if (order === undefined) {
        if (kinds.isRepeat(record, type, false)) return;
        if (type === "CREATE" && due <= context.watermark) {
          // It may be a resent order that was paid and forgotten long ago.
          late.forward();
        } else {
          state.set(type === "CREATE" ? { open: [at, due] } : { held: [type, at, due] });
          context.setTimer(due, type !== "CREATE" && record.operation === "snapshot" ? { name: "snapshot" } : {});
        }
      } else if (type !== "CREATE") {
        if (order.open) settle(context, order.open, type, at);
        else if (!kinds.isRepeat(record, type, true)) unmatched.emit({ order_id: context.key, type, at });
      } else if (order.held) {
        const [heldType, heldAt, heldUntil] = order.held;
        context.cancelTimer(BigInt(heldUntil));
        context.setTimer(due);
        state.set({ open: [at, due] });
        settle(context, [at, due], heldType, heldAt);
      }
    },

    onTimer({ timestamp, name }, context) {
      const { open, held } = state.get() ?? {};
      if (name !== undefined) {
        // A snapshot's row for an order that was closed before the job began is not unmatched.
        if (!held || BigInt(held[2]) !== timestamp) return;
      } else if (open !== undefined) {
        timedOut.emit({ order_id: context.key, status: "TIMEOUT", created_at: open[0], at: timestamp });
      } else if (held) {
        unmatched.emit({ order_id: context.key, type: held[0], at: held[1] });
      }
      state.clear();
    },

    /** Gives an open order the deadline of the current `timeout`. */
    revisit(context) {
      const open = state.get()?.open;
      if (!open) return;
      const due = BigInt(open[0]) + timeout;
      context.cancelTimer(open[1]);
      context.setTimer(due);
      state.set({ open: [open[0], due] });
    },
  };
});

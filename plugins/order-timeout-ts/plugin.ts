// Reports each order as paid, cancelled or timed out.

import { type Context, definePlugin, type InputRecord, type Integer, type Setup, type Timer } from "mortise-sdk";

import { type Fields, Kinds } from "./kinds.js";

const STATUS_AFTER = { PAY: "PAID", CANCEL: "CANCELLED" };

type Ending = keyof typeof STATUS_AFTER;

/** When an order was created, and its deadline, which only a revisit moves to another `timeout`. */
type Open = [Integer, Integer];

/** Every language's version of this rule stores the same bytes. */
type Order =
  | { open: Open }
  | { settled: Integer } // when it was created
  | { held: [Ending, Integer, Integer] }; // a record that came ahead of its order, and its timer

class OrderTimeout {
  private readonly timeout;
  private readonly kinds;
  private readonly firstInput;
  private readonly order;
  private readonly outputs;
  private readonly paid;
  private readonly secondsToPay;

  constructor(setup: Setup) {
    this.timeout = setup.duration("timeout");
    if (this.timeout < 0n) throw new RangeError("`timeout` cannot be negative");
    this.kinds = new Kinds(setup);
    this.firstInput = setup.inputs[0];
    this.order = setup.valueState<Order>("order");
    this.outputs = {
      main: setup.output("main"),
      timeout: setup.output("timeout"),
      unmatched: setup.output("unmatched"),
      late: setup.output("late"),
    };
    this.paid = setup.counter("paid");
    this.secondsToPay = setup.histogram("seconds-to-pay", [10, 60, 300, 900, 3600]);
  }

  processElement(record: InputRecord<Fields>, context: Context): void {
    if (record.raw === undefined && record.operation === "delete") {
      this.delete(record, context);
      return;
    }
    const type = this.kinds.of(record);
    if (type === undefined) return;
    const order = this.order.get();
    if (type === "CREATE") {
      if (order || !this.kinds.isRepeat(record, type, false)) this.create(context, order, record.timestamp);
    } else if (order && "open" in order) {
      this.settle(context, order.open, type, record.timestamp);
    } else if (this.kinds.isRepeat(record, type, order !== undefined)) {
      return;
    } else if (order) {
      this.reject(context, type, record.timestamp);
    } else {
      const until = record.timestamp + this.timeout;
      this.order.set({ held: [type, record.timestamp, until] });
      context.setTimer(until, record.operation === "snapshot" ? { name: "snapshot" } : {});
    }
  }

  onTimer(timer: Timer, context: Context): void {
    const order = this.order.get();
    if (timer.name !== undefined) {
      // A snapshot's row for an order that was closed before the job began is not unmatched.
      if (order && "held" in order && BigInt(order.held[2]) === timer.timestamp) this.order.clear();
      return;
    }
    this.order.clear();
    if (order && "open" in order) {
      this.outputs.timeout.emit(outcome(context, "TIMEOUT", order.open[0], timer.timestamp));
    } else if (order && "held" in order) {
      this.reject(context, order.held[0], order.held[1]);
    }
  }

  /** Gives an open order the deadline of the current `timeout`. */
  revisit(context: Context): void {
    const order = this.order.get();
    if (!order || !("open" in order)) return;
    const [createdAt, deadline] = order.open;
    const due = BigInt(createdAt) + this.timeout;
    context.cancelTimer(deadline);
    this.wait(context, { open: [createdAt, due] }, due);
  }

  /** Deleting an open order's own row cancels it. Deleting a payment or an event changes nothing. */
  private delete({ input, rowId, timestamp }: InputRecord, context: Context): void {
    const isOrder = input === this.firstInput && (!rowId || rowId.join() === context.keyBytes.join());
    const order = this.order.get();
    if (isOrder && order && "open" in order && timestamp <= order.open[1]) {
      this.settle(context, order.open, "CANCEL", timestamp);
    }
  }

  private create(context: Context, order: Order | undefined, at: bigint): void {
    const deadline = at + this.timeout;
    if (order === undefined) {
      // Past its deadline, it may be a resent order that was paid and forgotten long ago.
      if (deadline <= context.watermark) this.outputs.late.forward();
      else this.wait(context, { open: [at, deadline] }, deadline);
    } else if ("held" in order) {
      const [type, heldAt, heldUntil] = order.held;
      context.cancelTimer(BigInt(heldUntil));
      this.wait(context, { open: [at, deadline] }, deadline);
      this.settle(context, [at, deadline], type, heldAt);
    }
  }

  private wait(context: Context, order: Order, until: bigint): void {
    this.order.set(order);
    context.setTimer(until);
  }

  private settle(context: Context, [createdAt, deadline]: Open, type: Ending, at: Integer): void {
    if (at <= deadline) {
      this.order.set({ settled: createdAt });
      this.outputs.main.emit(outcome(context, STATUS_AFTER[type], createdAt, at));
      if (type === "PAY") {
        this.paid.add(1);
        // A payment's clock may be behind its order's.
        this.secondsToPay.observe(Math.max(0, Number(at) - Number(createdAt)) / 1000);
      }
    } else {
      this.reject(context, type, at);
    }
  }

  private reject(context: Context, type: Ending, at: Integer): void {
    this.outputs.unmatched.emit({ order_id: context.key, type, at });
  }
}

function outcome(context: Context, status: string, createdAt: Integer, at: Integer): object {
  return { order_id: context.key, status, created_at: createdAt, at };
}

export default definePlugin((setup) => new OrderTimeout(setup));

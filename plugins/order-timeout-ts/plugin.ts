// Reports each order as paid, cancelled or timed out.

import { type Context, definePlugin, type InputRecord, type Integer, type Setup, type Timer } from "mortise-sdk";

const STATUS_AFTER = { PAY: "PAID", CANCEL: "CANCELLED" };

type Ending = keyof typeof STATUS_AFTER;

/** When an order was created, and its deadline, which a deploy of another `timeout` must not move. */
type Open = [Integer, Integer];

/** Every language's version of this rule stores the same bytes. */
type Order =
  | { open: Open }
  | { settled: Integer } // when it was created
  | { held: [Ending, Integer, Integer] }; // a record that came ahead of its order, and its timer

class OrderTimeout {
  private readonly timeout;
  private readonly order;
  private readonly outputs;

  constructor(setup: Setup) {
    this.timeout = setup.duration("timeout");
    if (this.timeout < 0n) throw new RangeError("`timeout` cannot be negative");
    this.order = setup.valueState<Order>("order");
    this.outputs = {
      main: setup.output("main"),
      timeout: setup.output("timeout"),
      unmatched: setup.output("unmatched"),
      late: setup.output("late"),
    };
  }

  processElement(record: InputRecord<{ type: string }>, context: Context): void {
    const { type } = record.value;
    const order = this.order.get();
    if (type === "CREATE") {
      this.create(context, order, record.timestamp);
    } else if (type !== "PAY" && type !== "CANCEL") {
      throw new Error(`unknown type ${type}: expected CREATE, PAY or CANCEL`);
    } else if (order === undefined) {
      const until = record.timestamp + this.timeout;
      this.wait(context, { held: [type, record.timestamp, until] }, until);
    } else if ("open" in order) {
      this.settle(context, order.open, type, record.timestamp);
    } else {
      this.reject(context, type, record.timestamp);
    }
  }

  onTimer(timer: Timer, context: Context): void {
    const order = this.order.get();
    this.order.clear();
    if (order && "open" in order) {
      this.outputs.timeout.emit(outcome(context, "TIMEOUT", order.open[0], timer.timestamp));
    } else if (order && "held" in order) {
      this.reject(context, order.held[0], order.held[1]);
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

//! Compares each order's amount with the sum of its payments, `timeout` after the order.

mod amount;

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use mortise_sdk::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    timeout: Duration,
}

#[derive(Serialize, Deserialize)]
struct Order {
    amount: BigDecimal,
    created_at: Timestamp,
    deadline: Timestamp,
    /// A judged order stays for another `timeout`, so that it and its payments may be resent.
    is_judged: bool,
}

#[derive(Serialize, Deserialize)]
struct Payment {
    amount: BigDecimal,
    at: Timestamp,
    is_counted: bool,
}

/// The order has the unnamed timer. Each payment has one named after its id.
struct Reconcile {
    timeout: Duration,
    order_input: Input,
    order: Value<Order>,
    payments: Map<String, Payment>,
    matched: Output,
    underpaid: Output,
    overpaid: Output,
    unpaid: Output,
    orphan: Output,
    late: Output,
}

impl Rule for Reconcile {
    type Config = Config;

    fn open(config: Config, setup: &Setup) -> Result<Self> {
        Ok(Self {
            timeout: config.timeout.not_negative("timeout")?,
            order_input: setup.input("orders")?,
            order: setup.value("order"),
            payments: setup.map("payments"),
            matched: setup.output("matched"),
            underpaid: setup.output("underpaid"),
            overpaid: setup.output("overpaid"),
            unpaid: setup.output("unpaid"),
            orphan: setup.output("orphan"),
            late: setup.output("late"),
        })
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        if record.input() == self.order_input { self.add_order(ctx, record) } else { self.add_payment(ctx, record) }
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        match (&timer.name, self.order.get(ctx)?) {
            (Some(id), order) => self.expire_payment(ctx, id, order),
            (None, Some(order)) if !order.is_judged => self.judge(ctx, order),
            (None, _) => self.forget(ctx),
        }
    }
}

impl Reconcile {
    fn add_order(&self, ctx: &Context, record: &Record) -> Result {
        let (amount, created_at) = (amount::of(record)?, record.at());
        let deadline = created_at + self.timeout;
        if self.order.get(ctx)?.is_some() {
            return Ok(());
        }
        if deadline <= ctx.watermark() {
            record.forward(self.late);
            return Ok(());
        }
        ctx.set_timer(Clock::Event, deadline);
        self.order.set(ctx, &Order { amount, created_at, deadline, is_judged: false })
    }

    fn add_payment(&self, ctx: &Context, record: &Record) -> Result {
        let Some(id) = record.field("payment_id")? else {
            fail!("the payment has no `payment_id`");
        };
        let (id, amount, at) = (id.text().into_owned(), amount::of(record)?, record.at());
        if self.payments.contains(ctx, &id) {
            return Ok(());
        }
        ctx.set_named_timer(&id, Clock::Event, at + self.timeout);
        self.payments.insert(ctx, &id, &Payment { amount, at, is_counted: false })
    }

    /// A payment has waited `timeout`. Unless an order has claimed it, it is an orphan.
    fn expire_payment(&self, ctx: &Context, id: &String, order: Option<Order>) -> Result {
        let Some(Payment { amount, at, is_counted: false }) = self.payments.get(ctx, id)? else {
            return Ok(());
        };
        if order.is_some_and(|order| !order.is_judged && at <= order.deadline) {
            return Ok(());
        }
        self.payments.remove(ctx, id);
        let (order_id, amount) = (ctx.key(), amount.to_plain_string());
        let row = row! { "order_id": order_id, "payment_id": id, "amount": amount, "at": at };
        ctx.emit(self.orphan, &row)
    }

    fn judge(&self, ctx: &Context, order: Order) -> Result {
        let (mut paid, mut count) = (BigDecimal::default(), 0_u64);
        for entry in self.payments.iter(ctx) {
            let (id, mut payment) = entry?;
            if payment.at <= order.deadline {
                paid += &payment.amount;
                count += 1;
                payment.is_counted = true;
                self.payments.insert(ctx, &id, &payment)?;
                ctx.cancel_named_timer(&id);
            }
        }
        let verdict = match paid.cmp(&order.amount) {
            Ordering::Equal => self.matched,
            _ if count == 0 => self.unpaid,
            Ordering::Less => self.underpaid,
            Ordering::Greater => self.overpaid,
        };
        ctx.emit(
            verdict,
            &row! {
                "order_id": ctx.key(),
                "amount": order.amount.to_plain_string(),
                "paid": paid.to_plain_string(),
                "payments": count,
                "created_at": order.created_at,
            },
        )?;
        ctx.set_timer(Clock::Event, order.deadline + self.timeout);
        self.order.set(ctx, &Order { is_judged: true, ..order })
    }

    fn forget(&self, ctx: &Context) -> Result {
        for entry in self.payments.iter(ctx) {
            let (id, payment) = entry?;
            if payment.is_counted {
                self.payments.remove(ctx, &id);
            }
        }
        self.order.clear(ctx);
        Ok(())
    }
}

mortise_sdk::export!(rule = Reconcile);

#[cfg(test)]
mod tests;

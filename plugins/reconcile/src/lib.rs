//! Compares each order's amount with the sum of its payments, `timeout` after the order.

mod amount;
mod fields;

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use fields::{Fields, Values};
use mortise_sdk::prelude::*;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Config {
    timeout: Duration,
    order_input: Option<String>,
    order_amount_field: Option<String>,
    payment_amount_field: Option<String>,
    payment_id_field: Option<String>,
    status_field: Option<String>,
    paid: Option<Values>,
}

#[derive(Serialize, Deserialize)]
struct Order {
    amount: BigDecimal,
    created_at: Timestamp,
    deadline: Timestamp,
    /// A judged order stays for another `timeout`, so that it and its payments may be resent.
    is_judged: bool,
}

impl Order {
    /// Whether a record of this time bears on the verdict.
    fn is_open_at(&self, at: Timestamp) -> bool {
        !self.is_judged && at <= self.deadline
    }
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
    fields: Fields,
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
        if config.status_field.is_some() && config.paid.is_none() {
            fail!("`status-field` needs `paid`, the statuses in which a payment counts");
        }
        let or = |name: Option<String>, default: &str| name.unwrap_or_else(|| default.to_owned());
        Ok(Self {
            timeout: config.timeout.not_negative("timeout")?,
            fields: Fields {
                order_amount: or(config.order_amount_field, "amount"),
                payment_amount: or(config.payment_amount_field, "amount"),
                payment_id: or(config.payment_id_field, "payment_id"),
                status: or(config.status_field, "status"),
                paid: config.paid,
            },
            order_input: setup.input(&or(config.order_input, "orders"))?,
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
        let is_delete = record.bytes().is_none() && record.operation().is_some();
        match (record.input() == self.order_input, is_delete) {
            (true, false) => self.put_order(ctx, record),
            (true, true) => self.delete_order(ctx, record),
            (false, _) => self.put_payment(ctx, record, is_delete),
        }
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
    fn put_order(&self, ctx: &Context, record: &Record) -> Result {
        let (amount, created_at) = (amount::of(record, &self.fields.order_amount)?, record.at());
        let deadline = created_at + self.timeout;
        match self.order.get(ctx)? {
            Some(order) if record.operation().is_some() && order.is_open_at(record.at()) => {
                self.order.set(ctx, &Order { amount, ..order })?;
            }
            Some(_) => {}
            // An update of an order that was judged and forgotten.
            None if record.before::<IgnoredAny>()?.is_some() => {}
            None if deadline <= ctx.watermark() => record.forward(self.late),
            None => {
                ctx.set_timer(Clock::Event, deadline);
                self.order.set(ctx, &Order { amount, created_at, deadline, is_judged: false })?;
            }
        }
        Ok(())
    }

    /// A deleted order gets no verdict, so the payments that it had claimed become orphans.
    fn delete_order(&self, ctx: &Context, record: &Record) -> Result {
        let Some(order) = self.order.get(ctx)?.filter(|order| order.is_open_at(record.at())) else {
            return Ok(());
        };
        ctx.cancel_timer(Clock::Event, order.deadline);
        self.order.clear(ctx);
        for entry in self.payments.iter(ctx) {
            let (id, payment) = entry?;
            ctx.set_named_timer(&id, Clock::Event, payment.at + self.timeout);
        }
        Ok(())
    }

    fn put_payment(&self, ctx: &Context, record: &Record, is_delete: bool) -> Result {
        let (id, at) = (self.fields.payment_id(record)?, record.at());
        let is_paid = !is_delete && self.fields.is_paid(record)?;
        let amount = is_paid.then(|| amount::of(record, &self.fields.payment_amount)).transpose()?;
        match (self.payments.get(ctx, &id)?, amount) {
            (Some(known), _) if record.operation().is_none() || self.is_final(ctx, &known, at)? => {}
            (Some(known), Some(amount)) => self.payments.insert(ctx, &id, &Payment { amount, ..known })?,
            (Some(_), None) => {
                ctx.cancel_named_timer(&id);
                self.payments.remove(ctx, &id);
            }
            // A payment that was paid before this change has been reported and forgotten.
            (None, Some(amount)) if !self.fields.was_paid(record)? => {
                ctx.set_named_timer(&id, Clock::Event, at + self.timeout);
                self.payments.insert(ctx, &id, &Payment { amount, at, is_counted: false })?;
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// A verdict uses each payment as it was at the deadline, even if the watermark is not there yet.
    fn is_final(&self, ctx: &Context, payment: &Payment, changed_at: Timestamp) -> Result<bool> {
        let is_due = |order: Order| order.is_open_at(payment.at) && !order.is_open_at(changed_at);
        Ok(payment.is_counted || self.order.get(ctx)?.is_some_and(is_due))
    }

    /// A payment has waited `timeout`. Unless an order has claimed it, it is an orphan.
    fn expire_payment(&self, ctx: &Context, id: &String, order: Option<Order>) -> Result {
        let Some(Payment { amount, at, is_counted: false }) = self.payments.get(ctx, id)? else {
            return Ok(());
        };
        if order.is_some_and(|order| order.is_open_at(at)) {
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

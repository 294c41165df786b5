//! Makes up the demo's orders and payments.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

const BETWEEN_ORDERS: Duration = Duration::from_millis(50);
const FIRST_ORDER: u64 = 1001;
/// Past the job's timeout, so that a longer one makes a difference.
const SLOWEST_PAYMENT_MS: u64 = 14_000;

/// Goes on until a write fails.
pub fn trade(mut orders: impl Write, mut payments: impl Write) -> io::Result<()> {
    let mut closings = BTreeSet::new();
    for order in FIRST_ORDER.. {
        let now = Instant::now();
        write_event(&mut orders, order, "CREATE")?;
        let closing = match fastrand::u8(..100) {
            ..85 => Some("PAY"),
            85..90 => Some("CANCEL"),
            _ => None,
        };
        let due = now + Duration::from_millis(fastrand::u64(..SLOWEST_PAYMENT_MS));
        closings.extend(closing.map(|kind| (due, order, kind)));
        for (_, order, kind) in closings.extract_if(.., |(due, ..)| *due <= now) {
            write_event(&mut payments, order, kind)?;
        }
        thread::sleep(BETWEEN_ORDERS);
    }
    Ok(())
}

fn write_event(input: &mut impl Write, order: u64, kind: &str) -> io::Result<()> {
    let event = json!({ "order_id": order.to_string(), "type": kind, "ts": format!("{:.3}", Timestamp::now()) });
    input.write_all(format!("{event}\n").as_bytes())
}

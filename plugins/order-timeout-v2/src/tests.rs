use mortise_sdk::prelude::*;
use mortise_sdk::testing::{Harness, Json, json};

use super::OrderTimeout;

const MINUTE: i64 = 60_000;

/// Stores each record as the first version would have, with its timer 30 minutes on.
struct FirstVersion(Value<Json>);

impl Rule for FirstVersion {
    type Config = NoConfig;

    fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
        Ok(Self(setup.value("order")))
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        ctx.set_timer(Clock::Event, record.at() + Duration::from_mins(30));
        self.0.set(ctx, &record.parse()?)
    }
}

/// Ends the input, and gives an output's rows as `[order, status or type, minute]`.
fn ended(test: &mut Harness, output: &str) -> Result<Json> {
    test.finish()?;
    assert!(test.live_keys().is_empty());
    let brief = |row: Json| {
        let minute = row["at"].as_i64().unwrap() / MINUTE;
        json!([row["order_id"], row.get("status").unwrap_or(&row["type"]), minute])
    };
    Ok(test.take(output).into_iter().map(brief).collect())
}

#[test]
fn a_vip_order_gets_ten_more_minutes() -> Result {
    let mut test = Harness::new::<OrderTimeout>(json!({ "timeout": "30m" }))?;
    for (order, vip) in [("plain", false), ("vip", true), ("unpaid-vip", true)] {
        test.send(order, 0, json!({ "type": "CREATE", "vip": vip }))?;
    }
    for order in ["plain", "vip"] {
        test.send(order, 40 * MINUTE, json!({ "type": "PAY" }))?;
    }
    assert_eq!(ended(&mut test, "main")?, json!([["vip", "PAID", 40]]));
    assert_eq!(ended(&mut test, "timeout")?, json!([["plain", "TIMEOUT", 30], ["unpaid-vip", "TIMEOUT", 40]]));
    Ok(())
}

#[test]
fn a_risk_record_closes_an_order_whichever_arrives_first() -> Result {
    let mut test = Harness::new::<OrderTimeout>(json!({ "timeout": "30m" }))?;
    for (order, minute, kind) in
        [("a", 0, "CREATE"), ("a", 2, "RISK"), ("a", 3, "PAY"), ("b", 2, "RISK"), ("b", 1, "CREATE")]
    {
        test.send(order, minute * MINUTE, json!({ "type": kind }))?;
    }
    assert_eq!(ended(&mut test, "main")?, json!([["a", "RISK", 2], ["b", "RISK", 2]]));
    assert_eq!(ended(&mut test, "unmatched")?, json!([["a", "PAY", 3]]));
    assert_eq!(ended(&mut test, "timeout")?, json!([]));
    Ok(())
}

#[test]
fn an_order_of_the_first_version_keeps_its_deadline() -> Result {
    let mut test = Harness::new::<FirstVersion>(json!({}))?;
    test.send("paid", 0, json!({ "open": [0, 30 * MINUTE] }))?;
    test.send("untouched", 0, json!({ "open": [0, 30 * MINUTE] }))?;
    test.send("settled", 0, json!({ "settled": 0 }))?;
    test.send("held", 0, json!({ "held": ["CANCEL", 0, 30 * MINUTE] }))?;
    test.swap::<OrderTimeout>(json!({ "timeout": "5m" }))?;

    test.send("held", 0, json!({ "type": "CREATE" }))?;
    assert_eq!(test.timers("held").len(), 1);
    test.send("paid", 30 * MINUTE, json!({ "type": "PAY" }))?;
    test.send("settled", MINUTE, json!({ "type": "PAY" }))?;
    assert_eq!(ended(&mut test, "main")?, json!([["held", "CANCELLED", 0], ["paid", "PAID", 30]]));
    assert_eq!(ended(&mut test, "timeout")?, json!([["untouched", "TIMEOUT", 30]]));
    assert_eq!(ended(&mut test, "unmatched")?, json!([["settled", "PAY", 1]]));
    Ok(())
}

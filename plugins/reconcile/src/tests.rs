use mortise_sdk::testing::{Element, Harness, Job, Json, json};
use mortise_sdk::{Operation, Result};

use super::Reconcile;

fn open() -> Result<Harness> {
    let job = Job::new(json!({ "timeout": "100ms" }));
    job.inputs(&["orders", "payments"]).rule::<Reconcile>()
}

fn order(at: i64, amount: &str) -> Element {
    Element::raw("7", at, format!(r#"{{"amount":{amount}}}"#))
}

fn pay(at: i64, id: &str, amount: &str) -> Element {
    Element::raw("7", at, format!(r#"{{"payment_id":{id},"amount":{amount}}}"#)).input("payments")
}

/// Each row's output, and what was paid or, for an orphan, its amount. The watermark follows the records.
fn outcome<const N: usize>(records: [Element; N], times: [i64; N]) -> Result<Json> {
    let mut test = open()?;
    for (record, watermark) in records.into_iter().zip(times) {
        test.advance_watermark(watermark)?;
        test.process(record)?;
    }
    test.finish()?;
    assert!(test.live_keys().is_empty());
    let mut rows = Vec::new();
    for output in ["matched", "underpaid", "overpaid", "unpaid", "orphan", "late"] {
        for row in test.take(output) {
            rows.push(json!([output, row.get("paid").unwrap_or(&row["amount"])]));
        }
    }
    Ok(rows.into())
}

#[test]
fn decimals_add_exactly_and_an_id_counts_once() -> Result {
    let records = [order(0, "0.3"), pay(1, "1", "0.1"), pay(2, r#""1""#, "0.1"), pay(100, "2", r#""0.20""#)];
    assert_eq!(outcome(records, [0; 4])?, json!([["matched", "0.30"]]));
    Ok(())
}

#[test]
fn each_verdict_has_its_output() -> Result {
    let large = "100000000000000000000.01";
    assert_eq!(
        outcome([order(0, large), pay(1, "1", "1e20")], [0; 2])?,
        json!([["underpaid", "100000000000000000000"]])
    );
    assert_eq!(outcome([order(0, "5"), pay(1, "1", "5"), pay(2, "2", "5")], [0; 3])?, json!([["overpaid", "10"]]));
    assert_eq!(outcome([order(0, "5"), pay(101, "1", "5")], [0; 2])?, json!([["unpaid", "0"], ["orphan", "5"]]));
    Ok(())
}

#[test]
fn a_payment_waits_one_timeout_for_its_order() -> Result {
    assert_eq!(outcome([pay(0, "1", "5"), order(100, "5")], [-1, 99])?, json!([["matched", "5"]]));
    assert_eq!(outcome([pay(0, "1", "5"), order(101, "5")], [-1, 100])?, json!([["unpaid", "0"], ["orphan", "5"]]));
    Ok(())
}

#[test]
fn records_resent_after_the_verdict_get_no_second_one() -> Result {
    let records = [order(0, "5"), pay(1, "1", "5"), order(0, "5"), pay(1, "1", "5"), pay(2, "2", "3"), order(0, "5")];
    assert_eq!(outcome(records, [0, 0, 150, 150, 150, 200])?, json!([["matched", "5"], ["orphan", "3"], ["late", 5]]));
    Ok(())
}

#[test]
fn a_bad_amount_or_id_fails_with_the_cause() -> Result {
    let mut test = open()?;
    for (record, cause) in [
        (order(0, "null"), "no `amount`"),
        (order(0, r#""12,50""#), "not a decimal"),
        (order(0, "1e999999999"), "exponent"),
        (order(0, &"9".repeat(65)), "longer than"),
        (pay(0, "null", "1"), "no `payment_id`"),
    ] {
        let error = test.process(record).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(test.live_keys().is_empty());
    Ok(())
}

#[test]
fn without_a_row_id_a_delete_finds_its_payment_by_the_before_image() -> Result {
    let delete = Element::tombstone("7", 3).input("payments").operation(Operation::Delete);
    let records = [order(0, "5"), pay(1, "1", "5"), pay(2, "2", "5"), delete.before(json!({ "payment_id": 2 }))];
    assert_eq!(outcome(records, [0; 4])?, json!([["matched", "5"]]));
    Ok(())
}

#[test]
fn deleting_an_order_releases_a_payment_whose_own_timer_has_fired() -> Result {
    let records = [pay(0, "1", "5"), order(50, "5"), Element::tombstone("7", 120).operation(Operation::Delete)];
    assert_eq!(outcome(records, [0, 0, 110])?, json!([["orphan", "5"]]));
    Ok(())
}

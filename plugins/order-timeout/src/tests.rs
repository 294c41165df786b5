use mortise_sdk::testing::{Element, Harness, Json, json};
use mortise_sdk::{Operation, Result};

use super::OrderTimeout;

/// Sends these records of order 7, under a timeout of 100 ms.
fn after(records: &[(&str, i64)]) -> Result<Harness> {
    let mut test = Harness::new::<OrderTimeout>(json!({ "timeout": "100ms" }))?;
    for (kind, at) in records {
        test.send("7", *at, json!({ "type": kind }))?;
    }
    Ok(test)
}

/// The rows of `main`, `timeout` and `unmatched` once the input has ended.
fn outcome(records: &[(&str, i64)]) -> Result<[Vec<Json>; 3]> {
    let mut test = after(records)?;
    test.finish()?;
    assert!(test.live_keys().is_empty());
    Ok(["main", "timeout", "unmatched"].map(|output| test.take(output)))
}

fn closed(status: &str, at: i64) -> Vec<Json> {
    vec![json!({ "order_id": "7", "status": status, "created_at": 10, "at": at })]
}

fn unmatched(kind: &str, at: i64) -> Vec<Json> {
    vec![json!({ "order_id": "7", "type": kind, "at": at })]
}

#[test]
fn an_order_is_settled_up_to_its_deadline_in_either_order() -> Result {
    for (kind, status) in [("PAY", "PAID"), ("CANCEL", "CANCELLED")] {
        let expected = [closed(status, 110), vec![], vec![]];
        assert_eq!(outcome(&[("CREATE", 10), (kind, 110)])?, expected);
        assert_eq!(outcome(&[(kind, 110), ("CREATE", 10)])?, expected);
    }
    Ok(())
}

#[test]
fn a_payment_after_the_deadline_is_unmatched_in_either_order() -> Result {
    let expected = [vec![], closed("TIMEOUT", 110), unmatched("PAY", 111)];
    assert_eq!(outcome(&[("CREATE", 10), ("PAY", 111)])?, expected);
    assert_eq!(outcome(&[("PAY", 111), ("CREATE", 10)])?, expected);
    Ok(())
}

#[test]
fn only_the_first_record_of_each_sort_counts() -> Result {
    let expected = [closed("PAID", 20), vec![], unmatched("CANCEL", 30)];
    let resent = [("CREATE", 10), ("CREATE", 15), ("PAY", 20), ("CREATE", 25), ("CANCEL", 30)];
    assert_eq!(outcome(&resent)?, expected);
    assert_eq!(outcome(&[("PAY", 20), ("CANCEL", 30), ("CREATE", 10)])?, expected);
    Ok(())
}

#[test]
fn a_payment_without_an_order_is_unmatched() -> Result {
    assert_eq!(outcome(&[("PAY", 5)])?, [vec![], vec![], unmatched("PAY", 5)]);
    Ok(())
}

#[test]
fn an_order_whose_deadline_has_passed_is_late() -> Result {
    let mut test = after(&[])?;
    test.advance_watermark(110)?;
    test.send("7", 10, json!({ "type": "CREATE" }))?;
    test.send("8", 11, json!({ "type": "CREATE" }))?;
    assert_eq!(test.take("late"), [json!({ "type": "CREATE" })]);
    assert_eq!(test.live_keys(), ["8"]);
    Ok(())
}

#[test]
fn another_timeout_moves_no_deadline_that_was_given() -> Result {
    let mut test = after(&[("CREATE", 10)])?;
    test.send("8", 5, json!({ "type": "PAY" }))?;
    test.swap::<OrderTimeout>(json!({ "timeout": "1ms" }))?;
    test.send("7", 110, json!({ "type": "PAY" }))?;
    assert_eq!(test.take("main"), closed("PAID", 110));
    test.send("8", 200, json!({ "type": "CREATE" }))?;
    assert_eq!(test.timers("8").into_iter().map(|set| set.at.0).collect::<Vec<_>>(), [201]);
    Ok(())
}

#[test]
fn a_revisit_gives_an_open_order_the_current_timeout() -> Result {
    let mut test = after(&[("CREATE", 10)])?;
    test.swap::<OrderTimeout>(json!({ "timeout": "200ms" }))?;
    test.revisit()?;
    test.revisit()?;
    assert_eq!(test.value("7", "order"), Some(json!({ "open": [10, 210] })));
    test.finish()?;
    assert_eq!(test.take("timeout"), closed("TIMEOUT", 210));
    Ok(())
}

#[test]
fn only_a_payment_in_time_is_measured() -> Result {
    for (closing, seconds) in
        [(("PAY", 60), &[0.05][..]), (("PAY", 5), &[0.0]), (("PAY", 111), &[]), (("CANCEL", 60), &[])]
    {
        let mut test = after(&[("CREATE", 10), closing])?;
        assert_eq!(test.take_observed("seconds-to-pay"), seconds);
        assert_eq!(test.take_observed("paid"), vec![1.0; seconds.len()]);
    }
    Ok(())
}

#[test]
fn an_unknown_type_fails_the_call() {
    let error = after(&[("REFUND", 1)]).err().unwrap();
    assert!(error.to_string().contains("REFUND"));
}

#[test]
fn the_stored_bytes_are_those_of_the_other_languages() -> Result {
    for (records, stored, timer) in [
        (&[("CREATE", 10)][..], r#"{"open":[10,110]}"#, 110),
        (&[("PAY", 5)], r#"{"held":["PAY",5,105]}"#, 105),
        (&[("CANCEL", -5)], r#"{"held":["CANCEL",-5,95]}"#, 95),
        (&[("PAY", 5), ("CREATE", 10)], r#"{"settled":10}"#, 110),
    ] {
        let test = after(records)?;
        assert_eq!(test.value_bytes("7", "order"), Some(stored.as_bytes()));
        let timers: Vec<_> = test.timers("7").into_iter().map(|set| (set.at.0, set.name)).collect();
        assert_eq!(timers, [(timer, None)]);
    }
    Ok(())
}

#[test]
fn the_config_names_the_field_and_its_values() -> Result {
    let config = json!({ "timeout": "100ms", "type-field": "event.code", "create": "1", "pay": ["2", "3"] });
    let mut test = Harness::new::<OrderTimeout>(config)?;
    test.send("7", 10, json!({ "event": { "code": 1 } }))?;
    test.send("7", 20, json!({ "event": { "code": "3" } }))?;
    assert_eq!(test.take("main"), closed("PAID", 20));
    let error = Harness::new::<OrderTimeout>(json!({ "timeout": "1s", "pay": "CANCEL" })).err().unwrap();
    assert!(error.to_string().contains("listed twice"), "{error}");
    Ok(())
}

#[test]
fn only_deleting_the_orders_own_row_cancels_it() -> Result {
    let mut test = after(&[("CREATE", 10)])?;
    let delete = |row, at| Element::tombstone("7", at).operation(Operation::Delete).row_id(row);
    test.process(delete("event-1", 20))?;
    test.process(delete("7", 111))?;
    assert!(test.process(Element::tombstone("7", 25)).is_err());
    test.process(delete("7", 30))?;
    assert_eq!(test.take("main"), closed("CANCELLED", 30));
    Ok(())
}

#[test]
fn a_snapshots_payment_settles_an_order_that_follows() -> Result {
    let mut test = after(&[])?;
    for (kind, at) in [("PAY", 5), ("CREATE", 10)] {
        test.process(Element::new("7", at, json!({ "type": kind })).operation(Operation::Snapshot))?;
    }
    test.advance_watermark(105)?;
    assert_eq!(test.value("7", "order"), Some(json!({ "settled": 10 })));
    test.finish()?;
    assert_eq!(test.take("main"), closed("PAID", 5));
    assert!(test.live_keys().is_empty());
    Ok(())
}

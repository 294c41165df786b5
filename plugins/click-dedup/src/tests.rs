use mortise_sdk::Result;
use mortise_sdk::testing::{Element, Harness, Job, Json, json};

use super::ClickDedup;

fn job() -> Job {
    Job::new(json!({ "window": "10ms" }))
}

fn burst(count: u64, first: i64, last: i64) -> Json {
    json!({ "click": { "ts": first }, "count": count, "first_at": first, "last_at": last })
}

fn bursts(mut test: Harness, clicks: &[i64]) -> Result<Vec<Json>> {
    for at in clicks {
        test.send("k", *at, json!({ "ts": at }))?;
    }
    test.finish()?;
    assert!(test.live_keys().is_empty());
    Ok(test.take("main"))
}

#[test]
fn repeats_merge_without_prolonging_the_window() -> Result {
    for job in [job(), job().event_time_delivery()] {
        let bursts = bursts(job.rule::<ClickDedup>()?, &[0, 0, 10, 11, 20])?;
        assert_eq!(bursts, [burst(3, 0, 10), burst(2, 11, 20)]);
    }
    Ok(())
}

#[test]
fn a_click_out_of_order_joins_its_own_burst() -> Result {
    let bursts = bursts(job().rule::<ClickDedup>()?, &[5, 40, 2])?;
    assert_eq!(bursts, [burst(2, 2, 5), burst(1, 40, 40)]);
    Ok(())
}

#[test]
fn a_click_keeps_its_digits_and_a_late_one_is_not_counted() -> Result {
    let mut test = job().rule::<ClickDedup>()?;
    test.process(Element::raw("k", 0, r#"{"id":100000000000000000001}"#))?;
    test.advance_watermark(4)?;
    test.send("k", 4, json!({}))?;
    assert_eq!(test.take("late"), [json!({})]);
    test.advance_watermark(10)?;
    let row = test.take_messages("main").remove(0).value.unwrap();
    assert!(row.starts_with(br#"{"click":{"id":100000000000000000001},"count":1,"#));
    Ok(())
}

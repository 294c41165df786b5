use mortise_sdk::Result;
use mortise_sdk::testing::{Element, Harness, Job, json};

use super::TieredTimeout;

fn job() -> Job {
    Job::new(json!({ "timeout": "10ms", "levels": { "gold": "50ms", "3": "30ms" } }))
}

fn open() -> Result<Harness> {
    job().lookup("user").rule::<TieredTimeout>()
}

fn create() -> Element {
    Element::new("7", 0, json!({ "type": "CREATE", "user_id": "u1" }))
}

#[test]
fn the_level_sets_the_deadline_and_the_default_covers_the_rest() -> Result {
    for (record, deadline, warnings) in [
        (create().found("user", json!({ "level": "gold" })), 50, 0),
        (create().found("user", json!({ "level": 3 })), 30, 0),
        (create().found("user", json!({ "level": "tin" })), 10, 0),
        (create().found("user", json!({})), 10, 0),
        (create(), 10, 0),
        (create().lookup_failed("user", "timed out"), 10, 1),
    ] {
        let mut test = open()?;
        test.process(record)?;
        test.finish()?;
        let row = json!({ "order_id": "7", "status": "TIMEOUT", "created_at": 0, "at": deadline });
        assert_eq!(test.take("timeout"), [row]);
        assert_eq!(test.take_log().len(), warnings);
        assert!(test.live_keys().is_empty());
    }
    Ok(())
}

#[test]
fn a_payment_counts_up_to_the_users_own_deadline_even_if_it_arrives_first() -> Result {
    let mut test = open()?;
    test.send("7", 50, json!({ "type": "PAY" }))?;
    test.process(create().found("user", json!({ "level": "gold" })))?;
    test.send("7", 20, json!({ "type": "CANCEL" }))?;
    test.send("no-order", 1, json!({ "type": "PAY" }))?;
    test.finish()?;
    assert_eq!(test.take("main"), [json!({ "order_id": "7", "status": "PAID", "created_at": 0, "at": 50 })]);
    assert_eq!(
        test.take("unmatched"),
        [
            json!({ "order_id": "7", "type": "CANCEL", "at": 20 }),
            json!({ "order_id": "no-order", "type": "PAY", "at": 1 })
        ]
    );
    assert!(test.take("timeout").is_empty() && test.live_keys().is_empty());
    Ok(())
}

#[test]
fn a_job_without_the_lookup_is_refused() {
    let error = job().rule::<TieredTimeout>().err().unwrap();
    assert!(error.to_string().contains("a lookup named `user`"));
}

use mortise_sdk::Result;
use mortise_sdk::testing::{Harness, Job, Json, json};

use super::Heartbeat;

fn job() -> Job {
    Job::new(json!({ "timeout": "10ms", "forget-after": "1s" }))
}

fn changes(mut test: Harness, beats: &[i64]) -> Result<Json> {
    for at in beats {
        test.send("d1", *at, json!({}))?;
    }
    test.finish()?;
    assert!(test.live_keys().is_empty());
    let rows = test.take("main").into_iter();
    Ok(rows.map(|row| json!([row["status"], row["at"], row["last_seen"]])).collect())
}

#[test]
fn a_device_goes_offline_and_comes_back_under_either_delivery() -> Result {
    for job in [job(), job().event_time_delivery()] {
        assert_eq!(
            changes(job.rule::<Heartbeat>()?, &[0, 10, 21])?,
            json!([["ONLINE", 0, null], ["OFFLINE", 20, 10], ["ONLINE", 21, 10], ["OFFLINE", 31, 21]])
        );
    }
    Ok(())
}

#[test]
fn an_older_beat_does_not_shorten_the_deadline() -> Result {
    let changes = changes(job().rule::<Heartbeat>()?, &[8, 3])?;
    assert_eq!(changes, json!([["ONLINE", 8, null], ["OFFLINE", 18, 8]]));
    Ok(())
}

#[test]
fn a_forgotten_device_comes_back_as_a_new_one() -> Result {
    let changes = changes(job().event_time_delivery().rule::<Heartbeat>()?, &[0, 1011])?;
    assert_eq!(changes[2], json!(["ONLINE", 1011, null]));
    Ok(())
}

#[test]
fn a_late_beat_revives_nothing() -> Result {
    let mut test = job().rule::<Heartbeat>()?;
    test.advance_watermark(5)?;
    test.send("d1", 5, json!({ "n": 1 }))?;
    assert_eq!(test.take("late"), [json!({ "n": 1 })]);
    assert!(test.live_keys().is_empty());
    Ok(())
}

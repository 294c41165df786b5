//! The orders that end by themselves. The rest need a host to stop them.

use mortise_sdk::Result;
use mortise_sdk::testing::{Candidate, Harness, Job, json};

use super::{Misbehaving, Stateless};

#[test]
fn failures_leave_nothing_for_a_later_echo_to_find() -> Result {
    let mut test = Harness::new::<Misbehaving>(json!({ "tag": "v1" }))?;
    test.advance_watermark(3)?;
    for action in ["error", "panic", "bad-handle", "write-then-fail", "timer-fails", "rearm-forever"] {
        assert!(test.send("k", 1, json!({ "do": action })).is_err(), "{action}");
    }
    test.send("k", 5, json!({}))?;
    test.finish()?;
    let echo = json!({ "key": "k", "at": 5, "watermark": 3, "input": "input", "count": 1, "tag": "v1" });
    assert_eq!(test.take("main"), [echo]);
    Ok(())
}

#[test]
fn orders_fall_back_to_config() -> Result {
    let mut test = Harness::new::<Misbehaving>(json!({ "do": "map-fill", "count": 3, "ttl": "5ms" }))?;
    for (at, orders) in [
        (0, json!("not an object")),
        (0, json!({ "do": "map-count" })),
        (0, json!({ "do": "remember" })),
        (4, json!({ "do": "remember" })),
        (9, json!({ "do": "remember" })),
        (9, json!({ "do": "huge-output", "bytes": 5 })),
        (9, json!({ "do": "many-timers", "count": 1, "at": 20 })),
    ] {
        test.send("k", at, orders)?;
    }
    test.finish()?;
    assert_eq!(
        test.take("main"),
        [
            json!({ "key": "k", "entries": 3 }),
            json!({ "key": "k", "at": 0, "found": false }),
            json!({ "key": "k", "at": 4, "found": true }),
            json!({ "key": "k", "at": 9, "found": false }),
            json!("xxx"),
            json!({ "key": "k", "at": 20, "timer": "t0" }),
        ]
    );
    assert!(Harness::new::<Misbehaving>(json!({ "fail-open": true })).is_err());
    Ok(())
}

#[test]
fn a_merge_obeys_its_first_row() -> Result {
    let test = Job::new(json!({})).inputs(&["a", "b"]).merge::<Stateless>("regular")?;
    let merged = test.merge(Candidate::new("k").row("b", 2, json!({})))?;
    assert_eq!(merged.unwrap().json()["rows"], json!([null, 2]));
    assert!(test.merge(Candidate::new("k").row("b", 2, json!({ "do": "error" }))).is_err());
    Ok(())
}

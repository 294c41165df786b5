use mortise_sdk::Result;
use mortise_sdk::testing::{Harness, Json, json};

use super::Sessionize;

fn session(start: i64, end: i64, count: usize) -> Json {
    json!({ "key": "u1", "start": start, "end": end, "count": count })
}

fn after(clicks: &[i64]) -> Result<Harness> {
    let mut test = Harness::new::<Sessionize>(json!({ "gap": "10ms" }))?;
    for at in clicks {
        test.send("u1", *at, json!({}))?;
    }
    Ok(test)
}

#[test]
fn a_session_closes_one_gap_after_its_last_record() -> Result {
    let mut test = after(&[0, 20, 10])?;
    test.advance_watermark(29)?;
    assert!(test.take("main").is_empty());
    test.advance_watermark(30)?;
    assert_eq!(test.take("main"), [session(0, 20, 3)]);
    test.send("u1", 30, json!({ "n": 1 }))?;
    assert_eq!(test.take("late"), [json!({ "n": 1 })]);
    assert!(test.live_keys().is_empty());
    Ok(())
}

#[test]
fn any_arrival_order_gives_the_sessions_of_the_sorted_records() -> Result {
    for seed in 0..200_u64 {
        let mut random = seed;
        let mut clicks: Vec<i64> = (0..25)
            .map(|_| {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                (random >> 56).cast_signed() - 128
            })
            .collect();
        let mut test = after(&clicks)?;
        test.finish()?;
        clicks.sort_unstable();
        let runs = clicks.chunk_by(|earlier, later| later - earlier <= 10);
        let expected: Vec<_> = runs.map(|run| session(run[0], run[run.len() - 1], run.len())).collect();
        assert_eq!(test.take("main"), expected, "seed {seed}");
        assert!(test.live_keys().is_empty(), "seed {seed}");
    }
    Ok(())
}

#[test]
fn only_the_listed_values_count_or_are_late() -> Result {
    let config = json!({ "gap": "10ms", "field": "code", "values": ["ok", 200] });
    let mut test = Harness::new::<Sessionize>(config)?;
    test.advance_watermark(0)?;
    for (at, code) in [(0, json!("no")), (1, json!("ok")), (2, json!(200)), (3, json!("200")), (4, json!(null))] {
        test.send("u1", at, json!({ "code": code }))?;
    }
    test.finish()?;
    assert_eq!(test.take("main"), [session(1, 3, 3)]);
    assert!(test.take("late").is_empty());
    assert!(Harness::new::<Sessionize>(json!({ "gap": "1s", "field": "code" })).is_err());
    Ok(())
}

#[test]
fn open_sessions_survive_a_change_of_gap() -> Result {
    let mut test = after(&[0, 15, 30, 100])?;
    test.swap::<Sessionize>(json!({ "gap": "20ms" }))?;
    test.send("u1", 16, json!({}))?;
    test.finish()?;
    assert_eq!(test.take("main"), [session(0, 30, 4), session(100, 100, 1)]);
    assert!(test.live_keys().is_empty());
    Ok(())
}

#[test]
fn the_ends_of_time_do_not_overflow() -> Result {
    let (first, last) = (i64::MIN + 1, i64::MAX);
    let mut test = after(&[last, first, last - 1])?;
    test.finish()?;
    assert_eq!(test.take("main"), [session(first, first, 1), session(last - 1, last, 2)]);
    Ok(())
}

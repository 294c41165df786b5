use mortise_sdk::Operation;
use mortise_sdk::prelude::*;
use mortise_sdk::testing::{Element, Harness, Job, json};

use crate::{failure, rule};

#[test]
fn a_failed_call_leaves_only_its_log() -> Result {
    rule!(Fails, |kit, ctx, record| {
        kit.value.set(ctx, &1)?;
        ctx.set_timer(Clock::Event, Timestamp(5));
        ctx.emit(kit.main, &1)?;
        ctx.log(Level::Warn, "about to fail");
        assert!(record.at() == Timestamp(1), "too late");
        fail!("no {}", "luck")
    });
    let mut test = Harness::new::<Fails>(json!({}))?;
    assert!(failure(test.send("k", 1, json!({}))).starts_with("no luck (tests/sdk/calls.rs:"));
    assert_eq!(failure(test.send("k", 2, json!({}))), "panicked: too late");
    assert!(test.live_keys().is_empty() && test.take("main").is_empty());
    assert_eq!(test.take_log().len(), 2);
    Ok(())
}

#[test]
fn an_error_from_the_sdk_or_a_question_mark_points_at_the_rule() -> Result {
    rule!(Parses, |_, _, record| {
        record.parse::<&str>()?.parse::<u8>()?;
        Ok(())
    });
    let mut test = Harness::new::<Parses>(json!({}))?;
    let bad = [Element::new("k", 0, json!(1)), Element::new("k", 0, json!("x")), Element::tombstone("k", 0)];
    for (element, cause) in bad.into_iter().zip(["cannot read the record", "invalid digit", "tombstone"]) {
        let error = failure(test.process(element));
        assert!(error.contains(cause) && error.contains("(tests/sdk/calls.rs:"), "{error}");
    }
    Ok(())
}

rule!(SetsTimers, |_, ctx, record| {
    ctx.set_named_timer("b", Clock::Processing, Timestamp(1));
    for name in ["b", "a", "gone"] {
        ctx.set_named_timer(name, Clock::Event, record.at());
    }
    ctx.cancel_named_timer("gone");
    ctx.set_timer(Clock::Event, record.at());
    ctx.set_timer(Clock::Event, record.at());
    ctx.set_timer(Clock::Processing, Timestamp(70));
    ctx.set_timer(Clock::Processing, Timestamp(60));
    ctx.cancel_timer(Clock::Processing, Timestamp(60));
    Ok(())
});

#[test]
fn timers_fire_once_at_their_time_unnamed_first() -> Result {
    let mut test = Harness::new::<SetsTimers>(json!({}))?;
    test.send("k", 5, json!({}))?;
    test.advance_watermark(4)?;
    test.advance_clock(69)?;
    assert!(test.take("main").is_empty());
    test.advance_watermark(5)?;
    assert_eq!(test.take("main"), [json!([5, null, 5]), json!([5, "a", 5]), json!([5, "b", 5])]);
    test.advance_clock(70)?;
    assert_eq!(test.take("main"), [json!([70, null, 5])]);
    assert!(test.live_keys().is_empty());
    Ok(())
}

#[test]
fn a_timer_that_is_already_due_fires_at_once_and_the_rest_at_the_end() -> Result {
    let mut test = Harness::new::<SetsTimers>(json!({}))?;
    test.advance_watermark(9)?;
    test.advance_watermark(2)?;
    test.send("k", 5, json!({}))?;
    assert_eq!(test.take("main").len(), 3);
    test.finish()?;
    assert_eq!(test.take("main"), [json!([70, null, i64::MAX])]);
    Ok(())
}

#[test]
fn event_time_delivery_moves_the_watermark_in_step() -> Result {
    let mut test = Job::new(json!({})).event_time_delivery().rule::<SetsTimers>()?;
    test.send("k", 5, json!({}))?;
    test.send("k", 5, json!({}))?;
    assert!(test.take("main").is_empty());
    test.send("k", 50, json!({}))?;
    assert_eq!(test.take("main")[0], json!([5, null, 5]));
    test.send("k", 49, json!("slow"))?;
    assert_eq!(test.take("late"), [json!("slow")]);
    Ok(())
}

#[test]
fn an_endless_chain_of_timers_is_cut() -> Result {
    rule!(
        Rearms,
        |_, ctx, record| {
            ctx.set_timer(Clock::Event, record.at());
            Ok(())
        },
        |_, ctx, timer| {
            ctx.set_timer(Clock::Event, timer.at + Duration::from_secs(1));
            Ok(())
        }
    );
    let mut test = Harness::new::<Rearms>(json!({}))?;
    test.send("k", 0, json!({}))?;
    test.advance_watermark(10_000)?;
    assert_eq!(test.timers("k")[0].at, Timestamp(11_000));
    assert!(failure(test.finish()).contains("keeps setting timers"));
    assert!(test.live_keys().is_empty());
    Ok(())
}

#[test]
fn a_record_tells_where_it_came_from() -> Result {
    rule!(Describes, |kit, ctx, record| {
        let before = record.before::<i64>()?;
        ctx.emit(kit.main, &(record.input_name(), record.partition(), record.offset(), before))
    });
    let mut test = Job::new(json!({})).inputs(&["a", "b"]).rule::<Describes>()?;
    test.process(Element::tombstone("k", 0).input("b").position(2, 30).before(json!(7)))?;
    assert_eq!(test.take("main"), [json!(["b", 2, 30, 7])]);
    assert!(failure(test.process(Element::tombstone("k", 0).input("c"))).contains("a, b"));
    Ok(())
}

/// Version 3 of `SetsTimers`, which postpones its unnamed timer at 5.
struct Postpones<const OLDEST: u32>(Output);

impl<const OLDEST: u32> Rule for Postpones<OLDEST> {
    type Config = NoConfig;
    const STATE_VERSION: u32 = 3;
    const OLDEST_STATE_VERSION: u32 = OLDEST;

    fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
        Ok(Self(setup.output("main")))
    }

    fn process_element(&self, _: &Context, _: &Record) -> Result {
        Ok(())
    }

    fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
        ctx.emit(self.0, &timer.at)
    }

    fn migrate(&self, ctx: &Context, stored: u32) -> Result {
        if ctx.key() == "noisy" {
            ctx.emit(self.0, &"migrated")?;
        }
        ctx.cancel_timer(Clock::Event, Timestamp(5));
        ctx.set_timer(Clock::Event, Timestamp(5 + i64::from(stored)));
        Ok(())
    }
}

#[test]
fn a_swap_checks_versions_and_migrates_once_before_a_due_timer() -> Result {
    let mut test = Harness::new::<SetsTimers>(json!({}))?;
    test.send("k", 5, json!({}))?;
    assert!(failure(test.swap::<Postpones<2>>(json!({}))).contains("version 1"));
    test.swap::<Postpones<1>>(json!({}))?;
    test.advance_watermark(6)?;
    assert_eq!(test.take("main"), [5, 5, 6]);
    assert!(failure(test.swap::<SetsTimers>(json!({}))).contains("version 3"));
    Ok(())
}

#[test]
fn a_migration_that_emits_fails_and_changes_nothing() -> Result {
    let mut test = Harness::new::<SetsTimers>(json!({}))?;
    test.send("noisy", 5, json!({}))?;
    let timers = test.timers("noisy");
    test.swap::<Postpones<1>>(json!({}))?;
    assert!(failure(test.send("noisy", 6, json!({}))).contains("cannot emit"));
    assert_eq!(test.timers("noisy"), timers);
    Ok(())
}

#[test]
fn a_row_time_holds_for_the_rest_of_its_call() -> Result {
    rule!(
        Backdates,
        |kit, ctx, _| {
            ctx.emit(kit.main, &"own")?;
            ctx.set_row_time(Timestamp(3));
            ctx.set_timer(Clock::Event, Timestamp(20));
            ctx.emit(kit.main, &"set")
        },
        |kit, ctx, _| ctx.emit(kit.main, &"timer")
    );
    let mut test = Harness::new::<Backdates>(json!({}))?;
    test.send("k", 10, json!({}))?;
    test.finish()?;
    assert_eq!(test.take_timed("main"), [(10, json!("own")), (3, json!("set")), (20, json!("timer"))]);
    Ok(())
}

#[test]
fn a_change_has_an_operation_and_a_row_id() -> Result {
    rule!(Describes, |kit, ctx, record| {
        ctx.emit(kit.main, &(record.operation().map(|operation| format!("{operation:?}")), record.row_id()))
    });
    let mut test = Harness::new::<Describes>(json!({}))?;
    test.send("k", 0, json!({}))?;
    test.process(Element::tombstone("k", 0).operation(Operation::Delete).row_id("7"))?;
    assert_eq!(test.take("main"), [json!([null, null]), json!(["Delete", b"7"])]);
    Ok(())
}

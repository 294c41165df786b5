use mortise_sdk::prelude::*;
use mortise_sdk::testing::{Harness, json};

use crate::{Kit, failure, rule};

rule!(Stores, |kit, ctx, record| kit.value.set(ctx, &record.parse()?));

/// Migrates a number by multiplying it by ten. A revisit adds one, and then fails if it is negative.
struct Revisits(Kit);

impl Rule for Revisits {
    type Config = NoConfig;

    const STATE_VERSION: u32 = 2;
    const OLDEST_STATE_VERSION: u32 = 1;
    const REVISITS: bool = true;

    fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
        Ok(Self(Kit::new(setup)))
    }

    fn process_element(&self, _: &Context, _: &Record) -> Result {
        Ok(())
    }

    fn on_timer(&self, ctx: &Context, _: &Timer) -> Result {
        ctx.emit(self.0.main, &"fired")
    }

    fn migrate(&self, ctx: &Context, _: u32) -> Result {
        self.0.value.set(ctx, &(self.0.value.get(ctx)?.unwrap_or(0) * 10))
    }

    fn revisit(&self, ctx: &Context) -> Result {
        let n = self.0.value.get(ctx)?.unwrap_or(0) + 1;
        self.0.value.set(ctx, &n)?;
        ctx.set_timer(Clock::Event, ctx.watermark());
        ctx.emit(self.0.main, &ctx.key())?;
        if n < 0 {
            fail!("{n} is negative");
        }
        Ok(())
    }
}

#[test]
fn a_revisit_migrates_first_and_goes_on_past_a_failure() -> Result {
    let mut test = Harness::new::<Stores>(json!({}))?;
    test.send("a", 0, json!(-1))?;
    test.send("b", 0, json!(2))?;
    test.advance_watermark(50)?;
    test.swap::<Revisits>(json!({}))?;
    assert!(failure(test.revisit()).contains("-9 is negative"));
    assert_eq!([test.value("a", "value"), test.value("b", "value")], [Some(json!(-10)), Some(json!(21))]);
    assert_eq!(test.take_timed("main"), [(50, json!("b")), (50, json!("fired"))]);
    Ok(())
}

#[test]
fn a_rule_that_does_not_opt_in_is_refused() -> Result {
    assert!(failure(Harness::new::<Stores>(json!({}))?.revisit()).contains("REVISITS"));
    Ok(())
}

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use mortise_sdk::prelude::*;
use mortise_sdk::state::MapKey;
use mortise_sdk::testing::{Harness, json};
use serde::{Deserialize, Serialize};

use crate::rule;

#[test]
fn scans_agree_with_a_filter_for_every_kind_of_bound() -> Result {
    rule!(Scans, |kit, ctx, _| {
        let keys = || (-30..30).map(|n| n * 2);
        keys().try_for_each(|key| kit.map.insert(ctx, &key, &-key))?;
        let bounds = [Unbounded, Included(-50), Excluded(-50), Included(1), Included(40), Excluded(40)];
        for range in bounds.iter().flat_map(|lower| bounds.map(|upper| (*lower, upper))) {
            let mut expected: Vec<_> = keys().filter(|key| range.contains(key)).map(|key| (key, -key)).collect();
            assert_eq!(kit.map.range(ctx, range).collect::<Result<Vec<_>>>()?, expected);
            expected.reverse();
            assert_eq!(kit.map.range_rev(ctx, range).collect::<Result<Vec<_>>>()?, expected);
        }
        for entry in kit.map.range(ctx, -58..) {
            kit.map.remove(ctx, &entry?.0);
        }
        Ok(())
    });
    let mut test = Harness::new::<Scans>(json!({}))?;
    test.send("k", 0, json!({}))?;
    assert_eq!(test.map::<i64>("k", "map"), [(-60, json!(60))]);
    Ok(())
}

#[test]
fn stored_key_encodings_never_change() {
    assert_eq!(*Timestamp(-1).encode(), *b"\x7f\xff\xff\xff\xff\xff\xff\xff");
    assert_eq!(*258_i64.encode(), [0x80, 0, 0, 0, 0, 0, 1, 2]);
    assert_eq!(*258_u64.encode(), [0, 0, 0, 0, 0, 0, 1, 2]);
    assert_eq!(*"é".to_owned().encode(), [0xc3, 0xa9]);
}

#[test]
fn a_list_keeps_its_order_and_each_key_has_its_own() -> Result {
    rule!(KeepsThree, |kit, ctx, record| {
        kit.list.push(ctx, &record.at().0)?;
        if kit.list.iter(ctx).count() > 3 {
            ctx.emit(kit.main, &kit.list.pop_front(ctx)?)?;
        }
        Ok(())
    });
    let mut test = Harness::new::<KeepsThree>(json!({}))?;
    for (key, at) in [("a", 9), ("a", 3), ("b", 1), ("a", 7), ("a", 5)] {
        test.send(key, at, json!({}))?;
    }
    assert_eq!(test.take("main"), [9]);
    assert_eq!(test.list("a", "list"), [3, 7, 5]);
    assert_eq!(test.list("b", "list"), [1]);
    Ok(())
}

#[test]
fn state_is_gone_at_its_expiry_but_not_for_an_earlier_timer() -> Result {
    rule!(
        Remembers,
        |kit, ctx, record| {
            if record.parse()? {
                ctx.set_timer(Clock::Event, Timestamp(109));
                return kit.brief.set(ctx, &1);
            }
            ctx.emit(kit.main, &kit.brief.get(ctx)?)
        },
        |kit, ctx, _| ctx.emit(kit.main, &kit.brief.get(ctx)?)
    );
    let mut test = Harness::new::<Remembers>(json!({}))?;
    test.send("k", 100, json!(true))?;
    test.send("k", 109, json!(false))?;
    test.send("k", 110, json!(false))?;
    test.advance_watermark(500)?;
    assert_eq!(test.take("main"), [json!(1), json!(null), json!(1)]);
    assert!(test.live_keys().is_empty());
    Ok(())
}

#[derive(Default, Serialize, Deserialize)]
struct Mean(f64, f64);

impl Aggregate for Mean {
    type Item = i32;
    type Output = f64;

    fn add(&mut self, item: i32) {
        *self = Self(self.0 + f64::from(item), self.1 + 1.0);
    }

    fn result(self) -> f64 {
        self.0 / self.1
    }
}

struct Statistics(Reducing<i32>, Aggregating<Mean>, Output);

impl Rule for Statistics {
    type Config = NoConfig;

    fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
        Ok(Self(setup.reducing("max", i32::max), setup.aggregating("mean"), setup.output("main")))
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        self.1.add(ctx, record.parse()?)?;
        ctx.emit(self.2, &(self.0.add(ctx, record.parse()?)?, self.1.get(ctx)?))
    }
}

#[test]
fn reducing_and_aggregating_state_fold_what_is_added() -> Result {
    let mut test = Harness::new::<Statistics>(json!({}))?;
    test.send("k", 0, json!(-2))?;
    test.send("k", 0, json!(-5))?;
    assert_eq!(test.take("main"), [json!([-2, -2.0]), json!([-2, -3.5])]);
    assert_eq!(test.value("k", "mean"), Some(json!([-7.0, 2.0])));
    Ok(())
}

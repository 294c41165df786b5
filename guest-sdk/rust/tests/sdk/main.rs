//! The SDK as a plugin's author uses it.

mod calls;
mod fields;
mod merge;
mod metrics;
mod revisit;
mod state;
mod values;

/// Defines a rule with the state below, whose hooks are the given closures.
macro_rules! rule {
    ($name:ident, $on_record:expr, $on_timer:expr) => {
        struct $name(crate::Kit);

        impl Rule for $name {
            type Config = NoConfig;

            fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
                Ok(Self(crate::Kit::new(setup)))
            }

            fn process_element(&self, ctx: &Context, record: &Record) -> Result {
                let hook: fn(&crate::Kit, &Context, &Record) -> Result = $on_record;
                hook(&self.0, ctx, record)
            }

            fn on_timer(&self, ctx: &Context, timer: &Timer) -> Result {
                let hook: fn(&crate::Kit, &Context, &Timer) -> Result = $on_timer;
                hook(&self.0, ctx, timer)
            }
        }
    };
    ($name:ident, $on_record:expr) => {
        rule!($name, $on_record, |kit, ctx, timer| { ctx.emit(kit.main, &(timer.at, &timer.name, ctx.watermark())) });
    };
}
use mortise_sdk::prelude::*;
use rule;

struct Kit {
    main: Output,
    value: Value<i64>,
    brief: Value<i64>,
    list: List<i64>,
    map: Map<i64, i64>,
}

impl Kit {
    fn new(setup: &Setup) -> Self {
        Self {
            main: setup.output("main"),
            value: setup.value("value"),
            brief: setup.with_ttl(setup.value("brief"), Clock::Event, Duration::from_millis(10)),
            list: setup.list("list"),
            map: setup.map("map"),
        }
    }
}

fn failure<T>(outcome: Result<T>) -> String {
    outcome.err().expect("it succeeded").to_string()
}

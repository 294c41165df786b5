//! Emits what the lookup `user` gave for each record or match. The result goes out as text, to show every digit.

use mortise_sdk::prelude::*;
use mortise_sdk::serde_json::value::RawValue;

struct LookingUp {
    user: Lookup,
    main: Output,
}

impl LookingUp {
    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { user: setup.lookup("user")?, main: setup.output("main") })
    }
}

fn shown(result: Result<Option<Box<RawValue>>>) -> String {
    match result {
        Ok(found) => found.map_or("nothing".into(), |json| json.to_string()),
        Err(error) => error.to_string(),
    }
}

impl Rule for LookingUp {
    type Config = NoConfig;

    fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
        Self::new(setup)
    }

    fn process_element(&self, ctx: &Context, record: &Record) -> Result {
        ctx.emit(self.main, &(record.at(), shown(ctx.lookup(self.user))))
    }
}

impl Merge for LookingUp {
    type Config = NoConfig;

    fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
        Self::new(setup)
    }

    fn merge(&self, matched: &Match) -> Result {
        matched.emit(self.main, &(matched.key(), shown(matched.lookup(self.user))))
    }
}

mortise_sdk::export!(rule = LookingUp, merge = LookingUp);

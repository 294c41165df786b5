//! A rule that sees only the members that its inputs keep. All before it, dead letters too, has whole records.

use super::{Call, CallResult, Rule};
use crate::format::Keeper;
use crate::job::Plan;
use crate::model::{Extras, Record, Timer};

pub struct Keeping {
    rule: Box<dyn Rule>,
    /// By input.
    keepers: Vec<Option<Keeper>>,
}

impl Keeping {
    pub fn around(rule: Box<dyn Rule>, plan: &Plan) -> Box<dyn Rule> {
        let keepers =
            Vec::from_iter(plan.inputs.iter().map(|input| Some(Keeper::new(input.keep.as_ref()?, &plan.limits))));
        if keepers.iter().any(Option::is_some) { Box::new(Self { rule, keepers }) } else { rule }
    }
}

impl Rule for Keeping {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        let (Some(Some(keeper)), Some(whole)) = (self.keepers.get_mut(record.input.index()), record.value) else {
            return self.rule.on_record(call, record);
        };
        let cut = Record { value: Some(keeper.cut(whole)), ..*record };
        if record.at > call.watermark() {
            return self.rule.on_record(call, &cut);
        }
        // It may go to `late`, which gets it as it was read.
        let mut extras = Extras::decode(record.extras)?;
        extras.original.get_or_insert_with(|| whole.to_vec());
        self.rule.on_record(call, &Record { extras: &extras.encode(), ..cut })
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        self.rule.on_timer(call, timer)
    }

    fn on_continue(&mut self, call: &mut Call<'_>) -> CallResult {
        self.rule.on_continue(call)
    }

    fn state_version(&self) -> u32 {
        self.rule.state_version()
    }

    fn migrate(&mut self, call: &mut Call<'_>, stored: u32) -> CallResult {
        self.rule.migrate(call, stored)
    }

    fn revisit(&mut self, call: &mut Call<'_>) -> CallResult {
        self.rule.revisit(call)
    }

    fn retract(&mut self, call: &mut Call<'_>) -> CallResult {
        self.rule.retract(call)
    }
}

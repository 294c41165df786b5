//! A rule that sees only the members that its inputs keep. All before it, dead letters too, has whole records.

use super::{Call, CallResult, Rule};
use crate::format::Keeper;
use crate::job::Plan;
use crate::model::{Extras, Record, Timer};

pub struct Keeping {
    rule: Box<dyn Rule>,
    /// By input.
    keepers: Vec<Option<Keeper>>,
    /// A plugin can ask for the row before a change.
    reads_before: bool,
}

impl Keeping {
    pub fn around(rule: Box<dyn Rule>, plan: &Plan) -> Box<dyn Rule> {
        let keepers =
            Vec::from_iter(plan.inputs.iter().map(|input| Some(Keeper::new(input.keep.as_ref()?, &plan.limits))));
        if keepers.iter().any(Option::is_some) {
            Box::new(Self { rule, keepers, reads_before: plan.runs_own_rule() })
        } else {
            rule
        }
    }
}

impl Rule for Keeping {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        let Some(Some(keeper)) = self.keepers.get_mut(record.input.index()) else {
            return self.rule.on_record(call, record);
        };
        let (may_be_late, mut changed) = (record.at <= call.watermark(), None);
        if may_be_late || self.reads_before && !record.extras.is_empty() {
            let mut extras = Extras::decode(record.extras)?;
            // `late` gets it as it was read.
            extras.original = extras.original.or_else(|| record.value.filter(|_| may_be_late).map(Vec::from));
            extras.before = extras.before.map(|row| keeper.cut(&row).to_vec());
            changed = Some(extras.encode());
        }
        let (value, extras) =
            (record.value.map(|whole| keeper.cut(whole)), changed.as_deref().unwrap_or(record.extras));
        self.rule.on_record(call, &Record { value, extras, ..*record })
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

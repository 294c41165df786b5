//! `[select]`: typed columns and conditions in place of a plugin. It is a join's [`Merge`], or else a [`Rule`].

mod admit;
mod aggregate;
mod function;
mod keying;
mod matches;
mod projection;
mod write;

pub use function::ARGUMENTS;
pub use keying::Keying;

use crate::job::Plan;
use crate::shard::{Merge, Rule};

/// The merge of a join that has a `[select]`.
pub fn merge(plan: &Plan) -> Option<Box<dyn Merge>> {
    Some(Box::new(matches::Selection::new(plan, plan.select.clone()?)))
}

/// The rule of a `[select]` without a join. `function` is the plugin that its expressions may call.
pub fn rule(plan: &Plan, function: Option<Box<dyn Merge>>) -> Option<Box<dyn Rule>> {
    let select = plan.select.clone()?;
    Some(match plan.aggregate.clone() {
        Some(aggregate) => Box::new(aggregate::AggregateRule::new(plan, select, aggregate)),
        None => Box::new(projection::Projection::new(plan, select, function)),
    })
}

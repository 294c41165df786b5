//! Makes a tree of stages of a query.
//!
//! Binding folds what it can into the stage at hand, and begins a new one where it must. Then filters go down the
//! tree, and on the way back up each join and each window finds its kind, its keys and its time.

mod clock;
mod conditions;
mod group;
mod join;
mod join_keys;
mod join_kind;
mod lookup;
mod plugins;
mod pushdown;
mod relation;
mod scan;
mod scope;
mod shared_key;
mod stage;
mod time;

pub use clock::{Clock, ClockSource};
pub use conditions::{field, is_early, is_exact};
pub use plugins::functions;
pub use relation::union;
pub use scan::{metadata, stored_type};
pub use scope::{Columns, Named};
pub use stage::*;

use super::read::{Query, Script};
use crate::expression::{Checked, Fault};

/// The stage whose rows are the query's.
pub fn bind<'a>(script: &'a Script, query: &'a Query) -> Checked<Stage<'a>> {
    let (views, scans) = (Vec::from_iter(&script.views), Default::default());
    relation::Place { script, views: &views, depth: 0, scans: &scans }.query(query)
}

/// `is_whole_job` says that no other query stands beside this one.
pub fn optimise(stage: &mut Stage<'_>, script: &Script, is_whole_job: bool, warnings: &mut Vec<Fault>) -> Checked<()> {
    pushdown::push_filters(stage)?;
    for input in &mut stage.inputs {
        if let Origin::Stage(producer) = &mut input.origin {
            optimise(producer, script, false, warnings)?;
        }
        time::check_windows(input)?;
    }
    match stage.operator {
        Operator::Join(_) => {
            join_kind::decide(stage, &script.settings, is_whole_job, warnings)?;
            shared_key::merge(stage)?;
        }
        Operator::Aggregate(_) => group::decide(stage)?,
        Operator::Rule(_) => plugins::check_times(stage)?,
        Operator::Select(_) => {}
    }
    time::check_own_windows(stage)
}

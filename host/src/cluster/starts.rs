//! Fixes where each partition starts, so that `start = "latest"` means one position to all routers.

use anyhow::Result;

use super::node::Context;
use crate::job::Plan;
use crate::kafka::SourceOptions;
use crate::model::Timestamp;
use crate::runtime::{PartitionProgress, SourceProgress, open_source};
use crate::state::Changes;

/// For a new term, whose reading goes on from the job's stored positions.
pub(super) fn fix_all_starts(node: &Context, rows: &mut Changes) -> Result<()> {
    fix(node, SourceProgress::load(&*node.spec().store)?, &node.plan, rows)
}

/// For the inputs that have been added during this term.
pub(super) fn fix_starts(node: &Context, rows: &mut Changes) -> Result<()> {
    let reading = SourceProgress::load(&*node.spec().store)?;
    let new = node.plan.reading_only(|id| reading.partitions.iter().all(|known| known.id.input != id));
    fix(node, reading, &new, rows)
}

fn fix(node: &Context, mut reading: SourceProgress, plan: &Plan, rows: &mut Changes) -> Result<()> {
    let mut source =
        open_source(plan, &reading.positions().collect(), SourceOptions::fetching_nothing(), &node.spec().log)?;
    for mut partition in source.discover()? {
        let (id, position) = (partition.id(), partition.position()?);
        if reading.partitions.iter().all(|known| known.id != id) {
            reading.partitions.push(PartitionProgress { id, position, largest: Timestamp::MIN });
        }
    }
    reading.save(rows);
    Ok(())
}

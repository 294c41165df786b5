//! Bringing a store to whole commits of every shard, while a cluster goes on committing.
//!
//! A shard's place says what it has had, so the shards need not stand at one moment.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::commit::Restoring;
use crate::kafka::client::Isolation;
use crate::kafka::control::Control;
use crate::kafka::partition_queue::PartitionQueue;
use crate::kafka::replica::Replica;
use crate::kafka::restore::{Changelog, RestoreRange};
use crate::kafka::rows::RowQueue;
use crate::model::{Millis, ShardId};
use crate::state::Changes;
use crate::state::layout::{self, Table};

/// Longer than a dead node's transaction stays open.
const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(2);

pub fn follow(changelog: &Changelog<'_>, control: &mut Control, lasts: Millis, restoring: Restoring<'_>) -> Result<()> {
    let (connection, term) = (control.connection().clone(), control.term().cloned());
    let mut replicas = Vec::new();
    // Compaction may overtake a long restore and leave holes in it, which the second one fills.
    for _ in 0..2 {
        replicas =
            changelog.restore_all(control, &changelog.ends(&connection, Isolation::Committed)?, lasts, restoring)?;
    }
    let ends = changelog.ends(&connection, Isolation::Uncommitted)?;
    let consumer = changelog.settings.consumer(replicas.len(), Isolation::Committed)?;
    let starts: Vec<_> = (0..).zip(&replicas).map(|(number, replica)| (number, replica.offset)).collect();
    for ((queue, replica), end) in
        PartitionQueue::start(&consumer, &changelog.topic(), &starts)?.into_iter().zip(replicas).zip(ends)
    {
        let (shard, mut queue) = (ShardId(queue.number() as u16), RowQueue::from(queue));
        let rows = rest_of_commit(shard, &mut queue, end)?;
        let replica = Replica { offset: queue.resume_offset(), ..replica };
        changelog.write(rows, &[&mut RestoreRange { shard, replica, end }])?;
    }
    // Last, so that the version is no older than the state.
    control.catch_up(Isolation::Committed)?;
    ensure!(control.term() == term.as_ref(), "the job has just stopped running as a cluster; try again");
    changelog.store.write(&[&changelog.control_changes(control)?], false)
}

/// Each commit's last row for a shard is its place.
fn rest_of_commit(shard: ShardId, queue: &mut RowQueue, end: u64) -> Result<Changes> {
    let place = layout::table_prefix(shard, Table::ShuffleProgress);
    let (began, mut rows, mut is_whole) = (Instant::now(), Changes::default(), false);
    while !is_whole && (!rows.is_empty() || queue.position() < end) {
        let has_come = queue.take(&mut |key, value| {
            rows.set(&[key], value);
            is_whole = key == place;
            Ok(())
        })?;
        if !has_come {
            ensure!(began.elapsed() < PATIENCE, "a transaction stays open on the job's changelog; try again");
            thread::sleep(PAUSE);
        }
    }
    queue.check_whole().map(|()| rows)
}

//! What a job runs, and how that is changed from outside.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;

use crate::model::{DeadLetter, Timestamp};
use crate::shard::Rule;
use crate::state::{Changes, Store, Totals};

/// One version of a job's rule. Shards borrow an instance for a slice, so there are never more
/// instances than workers.
pub struct Program {
    /// Empty for a job with no plugin.
    pub version: String,
    /// When keys of an older state version start to be migrated in the background.
    pub migrate_from: Timestamp,
    make: Box<dyn Fn() -> Box<dyn Rule> + Send + Sync>,
    spare: Mutex<Vec<Box<dyn Rule>>>,
}

impl Program {
    /// The `ready` instances are used before `make` is asked for one.
    pub fn new(
        version: String,
        migrate_from: Timestamp,
        ready: Vec<Box<dyn Rule>>,
        make: impl Fn() -> Box<dyn Rule> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { version, migrate_from, make: Box::new(make), spare: Mutex::new(ready) })
    }

    /// An instance whose work ended in an error is not used again.
    pub fn lend<T>(&self, work: impl FnOnce(&mut dyn Rule) -> Result<T>) -> Result<T> {
        let spare = self.spare.lock().pop();
        let mut rule = spare.unwrap_or_else(&self.make);
        let outcome = work(&mut *rule)?;
        self.spare.lock().push(rule);
        Ok(outcome)
    }
}

/// A job's last commit, at a moment when no other is on its way.
pub struct Committed<'a> {
    pub store: &'a Arc<dyn Store>,
    pub totals: &'a Totals,
    /// Shards have gone on since, so they may hold keys that `totals` does not count.
    pub running: bool,
}

/// A change that becomes part of one commit.
#[derive(Default)]
pub struct Amendment {
    /// Rows of the control shard.
    pub changes: Changes,
    /// The rule from this commit on.
    pub program: Option<Arc<Program>>,
    /// Work to hand to the rule again. Only for a running job.
    pub retries: Vec<DeadLetter>,
}

/// Drafts an amendment. If the commit's fate is unknown it is asked again after the recovery, so
/// it must notice when its change has already been made. Records wait meanwhile: it must be quick.
pub type Draft = Box<dyn FnMut(&Committed<'_>) -> Result<Amendment> + Send>;

/// Reads a committed row of the control shard.
pub type Peek<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Option<Vec<u8>>>;

/// Knows which version a job's stored state calls for.
pub trait Programs: Send + Sync {
    /// The outputs of the version that the job starts with.
    fn outputs(&self) -> Vec<String>;

    /// Refuses a start before it takes the job from another process.
    fn vet(&self, peek: Peek<'_>) -> Result<()>;

    /// Asked after every recovery. The amendment must have a program.
    fn recover(&self, committed: &Committed<'_>) -> Result<Amendment>;

    /// Every state version that the job is known to have written.
    fn state_versions(&self, store: &dyn Store) -> Result<Vec<u32>>;

    /// Says whether recovering at once will mend this failure, by going on with another program.
    fn mends(&self, failure: &anyhow::Error) -> bool;
}

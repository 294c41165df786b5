//! The seam through which traces, tests, diffs and shadows watch a shard.

use std::sync::Arc;

use anyhow::Result;

use super::Edit;
use crate::model::{Item, Record, Row, ShardId, TimeDomain, Timer, Timestamp};
use crate::state::KeyedState;

/// Asked once per shard, and again after each recovery, when uncommitted calls are made anew.
pub type MakeObserver = Arc<dyn Fn(ShardId) -> Box<dyn Observer> + Send + Sync>;

/// Runs on the shard's thread, so it must be quick and must never wait.
pub trait Observer: Send {
    /// Whether the other functions are to hear of this key.
    fn wants(&self, key: &[u8]) -> bool;

    /// Whether [`Self::call`] is to hear of it too, for which each call's effects are written down.
    fn wants_calls(&self, key: &[u8]) -> bool {
        self.wants(key)
    }

    /// The key is open and nothing has been done to it yet, so it can be exported as it was.
    fn before_touch(&mut self, _state: &mut KeyedState, _watermark: Timestamp) -> Result<()> {
        Ok(())
    }

    /// An item has reached the shard. Its call may come later, if it is held.
    fn item(&mut self, _item: &Item<'_>, _watermark: Timestamp, _now: Timestamp) {}

    fn call(&mut self, _report: &CallReport<'_>) {}

    /// Everything due by these times has been done, for every key. `steps` are the values that the
    /// watermark took on its way, as in [`crate::model::Batch`].
    fn caught_up(&mut self, _steps: &Arc<[Timestamp]>, _watermark: Timestamp, _now: Timestamp) {}
}

#[derive(Clone, Copy, Debug)]
pub enum Trigger<'a> {
    Record(&'a Record<'a>),
    Timer(&'a Timer),
    Continuation,
    Migration { stored: u32 },
    Revisit,
    Edit(&'a Edit),
}

/// What a call did. If it failed, its effects were undone and it has no rows.
#[derive(Debug)]
pub struct CallReport<'a> {
    pub key: &'a [u8],
    pub trigger: Trigger<'a>,
    pub watermark: Timestamp,
    pub now: Timestamp,
    /// Only the first [`super::MAX_EFFECTS`].
    pub effects: &'a [Effect],
    pub rows: &'a [Row<'a>],
    pub failure: Option<&'a str>,
}

/// `entry` is the key within a map. A write of no value is a removal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Read { state: String, entry: Option<Vec<u8>>, value: Option<Vec<u8>> },
    Write { state: String, entry: Option<Vec<u8>>, value: Option<Vec<u8>> },
    ClearMap { state: String },
    SetTimer(Timer),
    CancelTimer { domain: TimeDomain, at: Timestamp },
    CancelNamedTimer(String),
}

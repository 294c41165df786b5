//! A plugin as a shard's rule or a join's merge.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;
use wasmtime::component::{ComponentNamedList, Lower};

use super::Plugin;
use super::guest::{Export, Exports, Guest, MergeRow};
use super::scope::{Scope, Task};
use super::stop::{Stop, refuse};
use crate::model::{Record, Timer};
use crate::shard::{Call, CallError, CallResult, Match, MatchRow, Merge, Merged, Rule};

/// A match of up to this many inputs is passed without allocating.
const FEW_INPUTS: usize = 8;

/// One worker's copy of a plugin.
pub struct Instance {
    runner: Runner,
    merged: Merged,
}

struct Runner {
    plugin: Arc<Plugin>,
    /// Made on first use, and again after it was stopped.
    guest: Option<Guest>,
}

impl Instance {
    pub(super) fn new(plugin: Arc<Plugin>) -> Self {
        Self { runner: Runner { plugin, guest: None }, merged: Merged::default() }
    }

    /// Instantiates now, so that the first call does not have to.
    pub fn warm(&mut self) -> Result<()> {
        self.runner.guest().map(drop)
    }
}

impl Runner {
    /// No record is to blame if a plugin that opened once does not open again, so that stops the job.
    #[inline]
    fn guest(&mut self) -> Result<&mut Guest> {
        match &mut self.guest {
            Some(guest) => Ok(guest),
            none => Ok(none.insert(self.plugin.start_guest()?)),
        }
    }

    /// Makes the call packed if it can, or else through the export that `pick` gives. Says whether it emitted anything.
    #[inline]
    fn call<'p, P>(
        &mut self,
        task: Task<'_, '_>,
        timer: Option<&Timer>,
        pick: impl Fn(&Exports<'p>) -> Option<Export<P>>,
        params: P,
    ) -> CallResult<bool>
    where
        P: ComponentNamedList + Lower + Copy,
    {
        let mut scope = RefCell::new(Scope::new(task));
        let mut first_try = true;
        loop {
            let guest = self.guest()?;
            let outcome = match (guest.call_packed(&scope, timer), pick(&guest.exports)) {
                (Some(outcome), _) => outcome,
                (None, Some(export)) => guest.call(export, params, &scope),
                (None, None) => refuse!("the plugin exports no function for this call"),
            };
            let stop = match outcome {
                Ok(Ok(())) => return Ok(scope.get_mut().has_emitted()),
                Ok(Err(reason)) => Err(CallError::Failed(reason)),
                Err(stop) => Ok(stop),
            };
            scope.get_mut().forget_observations();
            let stop = stop?;
            self.guest = None;
            // The machine may have stalled, or earlier calls may have leaked the memory.
            if !(first_try && matches!(stop, Stop::OutOfTime(_) | Stop::OutOfMemory(_))) {
                return Err(stop.blame());
            }
            first_try = false;
            scope.get_mut().roll_back()?;
        }
    }
}

impl Rule for Instance {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        let Some(input) = self.runner.plugin.setup.positions[record.input.index()] else {
            refuse!("its input has been removed from the job");
        };
        let params = (input as u32, record.at.0, record.value);
        self.runner.call(Task::Element(call, record), None, |exports| exports.process_element, params).map(drop)
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        let params = (timer.domain.into(), timer.at.0, timer.name.as_deref());
        self.runner.call(Task::Unprompted(call), Some(timer), |exports| exports.on_timer, params).map(drop)
    }

    fn state_version(&self) -> u32 {
        self.runner.plugin.declarations.state_version
    }

    fn migrate(&mut self, call: &mut Call<'_>, stored: u32) -> CallResult {
        let oldest = self.runner.plugin.declarations.oldest_state_version;
        if stored < oldest {
            refuse!("the plugin converts only state of version {oldest} or later");
        }
        self.runner.call(Task::Migration(call), None, |exports| exports.migrate, (stored,)).map(drop)
    }

    /// A version that was deployed during the walk may have no hook.
    fn revisit(&mut self, call: &mut Call<'_>) -> CallResult {
        if !self.runner.plugin.declarations.revisits {
            return Ok(());
        }
        self.runner.call(Task::Unprompted(call), None, |exports| exports.revisit, ()).map(drop)
    }
}

impl Merge for Instance {
    fn merge(&mut self, call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        let listed = &self.runner.plugin.setup.listed;
        let lower = |MatchRow { at, value, .. }| MergeRow { at: at.0, value };
        let (lowered, count) = (listed.iter().map(|id| matched.rows[id.index()].map(lower)), listed.len());
        let (mut few, many): ([_; FEW_INPUTS], Vec<_>);
        let rows = if count <= FEW_INPUTS {
            few = [None; FEW_INPUTS];
            few.iter_mut().zip(lowered).for_each(|(slot, row)| *slot = row);
            &few[..count]
        } else {
            many = lowered.collect();
            &many
        };
        let accepted =
            self.runner.call(Task::Merge(call, matched, &mut self.merged), None, |exports| exports.merge, (rows,))?;
        Ok(accepted.then_some(&self.merged))
    }
}

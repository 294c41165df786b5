//! What each kind of call may reach, and how much of its limits it has used.

use super::stop::refuse;
use crate::model::{Limits, Observation, Record};
use crate::shard::{Call, CallResult, Match, Merged};

/// Counted for each row, entry and timer, so that a flood of empty ones meets a limit too.
const OVERHEAD_BYTES: usize = 32;
const MAX_OBSERVATIONS: usize = 4096;

pub(super) enum Task<'a, 'c> {
    Element(&'a mut Call<'c>, &'a Record<'a>),
    /// For a timer or a revisit, which have no record.
    Unprompted(&'a mut Call<'c>),
    Migration(&'a mut Call<'c>),
    Merge(&'a Call<'c>, &'a Match<'a>, &'a mut Merged),
}

pub(super) struct Scope<'a, 'c> {
    pub task: Task<'a, 'c>,
    output_bytes: usize,
    state_bytes: usize,
    /// How many the shard's call had before this one began.
    earlier_observations: usize,
}

impl<'a, 'c> Scope<'a, 'c> {
    #[inline]
    pub fn new(task: Task<'a, 'c>) -> Self {
        let scope = Self { task, output_bytes: 0, state_bytes: 0, earlier_observations: 0 };
        Self { earlier_observations: scope.call().observations(), ..scope }
    }

    /// Undoes the call, for another try.
    pub fn roll_back(&mut self) -> anyhow::Result<()> {
        (self.output_bytes, self.state_bytes) = (0, 0);
        match &mut self.task {
            Task::Element(call, _) | Task::Unprompted(call) | Task::Migration(call) => call.roll_back(),
            Task::Merge(..) => Ok(()),
        }
    }

    pub fn observe(&self, observation: Observation) -> CallResult {
        if self.call().observations() - self.earlier_observations == MAX_OBSERVATIONS {
            refuse!("one call may observe at most {MAX_OBSERVATIONS} values; add them up first");
        }
        self.call().observe(observation);
        Ok(())
    }

    pub fn forget_observations(&self) {
        self.call().forget_observations(self.earlier_observations);
    }

    #[inline]
    pub fn call(&self) -> &Call<'c> {
        match &self.task {
            Task::Element(call, _) | Task::Unprompted(call) | Task::Migration(call) => call,
            Task::Merge(call, ..) => call,
        }
    }

    #[inline]
    pub fn state(&mut self) -> CallResult<&mut Call<'c>> {
        match &mut self.task {
            Task::Element(call, _) | Task::Unprompted(call) | Task::Migration(call) => Ok(call),
            Task::Merge(..) => refuse!("`merge` has no state or timers"),
        }
    }

    /// The state, for a change of `bytes`.
    #[inline]
    pub fn change(&mut self, bytes: usize, limits: &Limits) -> CallResult<&mut Call<'c>> {
        self.state_bytes += bytes + OVERHEAD_BYTES;
        if self.state_bytes > limits.call_state_bytes {
            let max = limits.call_state_bytes;
            refuse!("the call wrote more than {max} bytes of state and timers (`limits.call-state`)");
        }
        self.state()
    }

    #[inline]
    pub fn count_row(&mut self, bytes: usize, limits: &Limits) -> CallResult {
        self.output_bytes += bytes + OVERHEAD_BYTES;
        if self.output_bytes > limits.call_output_bytes {
            refuse!("the call emitted more than {} bytes (`limits.call-output`)", limits.call_output_bytes);
        }
        Ok(())
    }

    #[inline]
    pub fn has_emitted(&self) -> bool {
        self.output_bytes > 0
    }

    pub fn record(&self) -> CallResult<&'a Record<'a>> {
        let Task::Element(_, record) = self.task else {
            refuse!("only `process-element` has a record to read or forward");
        };
        Ok(record)
    }

    pub fn matched(&self) -> CallResult<&'a Match<'a>> {
        let Task::Merge(_, matched, _) = self.task else {
            refuse!("only `merge` has a match to ask about");
        };
        Ok(matched)
    }
}

//! Makes a rule's calls for the open key, each as a transaction.

use anyhow::{Result, bail};

use super::call::Times;
use super::{Call, CallError, CallReport, Edit, Observer, Pending, Rule, Settings, Trigger, complete_large_columns};
use crate::format::large_columns::missing_cause;
use crate::job::Delivery;
use crate::model::wire::Cursor;
use crate::model::{Extras, Item, Marks, Millis, Record, RuleMetric, Subject, TimeDomain, Timer, Timestamp};
use crate::state::{Clocks, Due, KeyedState};

pub(super) struct Caller<'a> {
    pub state: &'a mut KeyedState,
    pub pending: &'a mut Pending,
    pub settings: &'a Settings,
    pub rule: &'a mut dyn Rule,
    pub observers: &'a mut [Box<dyn Observer>],
    pub watermark: Timestamp,
    pub settled: Timestamp,
    pub now: Timestamp,
}

/// The limits up to which timers fire. Once every input has ended, all of them do.
pub(super) fn due_clocks(watermark: Timestamp, now: Timestamp) -> Clocks {
    Clocks { event: watermark, processing: if watermark == Timestamp::MAX { watermark } else { now } }
}

impl Caller<'_> {
    /// Lets observers see the key that has just been opened.
    pub fn opened(&mut self) -> Result<()> {
        self.pending.counters.key_reads += 1;
        for observer in self.observers.iter_mut() {
            if observer.wants(self.state.key()) {
                observer.before_touch(self.state, self.watermark)?;
            }
        }
        Ok(())
    }

    pub fn handle(&mut self, item: &Item<'_>) -> Result<()> {
        for observer in self.observers.iter_mut().filter(|observer| observer.wants(item.key())) {
            observer.item(item, self.watermark, self.now);
        }
        match item {
            Item::Record(record) if Marks::of(record.extras).has(Marks::LARGE) => {
                let id = if self.settings.keys_are_rows { &[] } else { record.id };
                let completed = complete_large_columns(self.state, id, record, self.settings.row_ttl, self.now)?;
                self.take(&Item::Record(completed.applied_to(record)))
            }
            _ => self.take(item),
        }
    }

    #[inline]
    pub fn take(&mut self, item: &Item<'_>) -> Result<()> {
        match item {
            // Only a snapshot row can be behind the watermark. Holding it would turn time back for its call.
            Item::Record(record) if self.settings.delivery == Delivery::EventTime && record.at > self.watermark => {
                self.state.hold(record)
            }
            Item::Record(record) | Item::RetriedRecord(record) => {
                let unmigrated = self.migrate(self.watermark)?;
                self.deliver(record, self.watermark, unmigrated)
            }
            Item::RetriedTimer { timer, .. } => {
                let unmigrated = self.migrate(self.watermark)?;
                self.fire(timer, unmigrated)
            }
        }
    }

    /// Does the first thing that is due for the key, and says whether there was one.
    pub fn take_due(&mut self, domain: TimeDomain) -> Result<bool> {
        let limit = due_clocks(self.watermark, self.now).of(domain);
        // Migration comes first, as it may move the very timer that is due.
        let mut unmigrated = None;
        if self.state.state_version() != self.rule.state_version()
            && let Some(at) = self.state.first_due(domain)?.filter(|at| *at <= limit)
        {
            let event_time = if domain == TimeDomain::EventTime { at - Millis::ONE } else { self.watermark };
            unmigrated = self.migrate(event_time)?;
        }
        match self.state.take_due(domain, limit)? {
            None => return Ok(false),
            Some(Due::Upkeep) => {}
            Some(Due::Record(encoded)) => {
                let record = Record::decode(&mut Cursor(&encoded))?;
                self.deliver(&record, record.at - Millis::ONE, unmigrated)?;
            }
            Some(Due::Timer { timer, chained }) => {
                if !chained {
                    self.state.end_chain();
                }
                let max = self.settings.timer_chain;
                let runaway = (chained && self.state.lengthen_chain() > max).then(|| {
                    format!("the key fired {max} timers in a row that were already due when set (`limits.timer-chain`)")
                });
                self.fire(&timer, unmigrated.or(runaway))?;
            }
            Some(Due::Continuation { watermark, event_time }) => {
                if let Some(cause) = self.call(Trigger::Continuation, self.times(watermark, event_time), None)? {
                    bail!("a join could not go on with key {:?}: {cause}", String::from_utf8_lossy(self.state.key()));
                }
            }
        }
        Ok(true)
    }

    /// Brings the key to the rule's state version, or gives the reason why it stays behind.
    pub fn migrate(&mut self, event_time: Timestamp) -> Result<Option<String>> {
        let (stored, current) = (self.state.state_version(), self.rule.state_version());
        if stored == current {
            return Ok(None);
        }
        if stored > current {
            bail!("a key has state of version {stored}, which a rule of state version {current} cannot read");
        }
        let failure = self.call(Trigger::Migration { stored }, self.times(self.watermark, event_time), None)?;
        if failure.is_none() {
            self.state.set_state_version(current);
            self.pending.counters.migrations += 1;
        }
        Ok(failure.map(|cause| format!("its state could not be migrated from version {stored}: {cause}")))
    }

    pub fn revisit(&mut self) -> Result<()> {
        let unmigrated = self.migrate(self.watermark)?;
        self.pending.counters.revisits += 1;
        self.pending.snapshot = false;
        self.state.end_chain();
        self.call(Trigger::Revisit, self.times(self.watermark, self.watermark), unmigrated).map(drop)
    }

    /// A key that cannot be migrated is edited as it is stored, which may be just what it needs.
    pub fn edit(&mut self, edit: &Edit) -> Result<()> {
        self.migrate(self.watermark)?;
        while self.state.is_continuing()? {
            self.take_due(TimeDomain::EventTime)?;
        }
        self.pending.snapshot = false;
        self.state.end_chain();
        self.call(Trigger::Edit(edit), self.times(self.watermark, self.watermark), None).map(drop)
    }

    fn deliver(&mut self, record: &Record<'_>, watermark: Timestamp, mut refusal: Option<String>) -> Result<()> {
        self.pending.counters.records += 1;
        self.pending.snapshot = record.snapshot;
        if Marks::of(record.extras).has(Marks::INCOMPLETE) && record.value.is_some() && !self.settings.keys_are_rows {
            refusal = Some(missing_cause(&Extras::decode(record.extras)?.facts.columns));
        }
        if self.settings.removed_inputs >> record.input.0 & 1 == 1 {
            refusal = Some("its input was removed from the job while it waited".to_owned());
        }
        self.state.end_chain();
        self.call(Trigger::Record(record), self.times(watermark, watermark.max(record.at)), refusal).map(drop)
    }

    fn fire(&mut self, timer: &Timer, refusal: Option<String>) -> Result<()> {
        self.pending.counters.timers += 1;
        self.pending.snapshot = false;
        let mut times = self.times(self.watermark, self.watermark);
        match timer.domain {
            TimeDomain::EventTime if self.settings.delivery == Delivery::EventTime => {
                times = self.times(timer.at, timer.at)
            }
            TimeDomain::EventTime => times.clocks.event = timer.at,
            // At the end of the input it fires early, and then the clock reads its time.
            TimeDomain::ProcessingTime => times.clocks.processing = self.now.max(timer.at),
        }
        self.call(Trigger::Timer(timer), times, refusal).map(drop)
    }

    fn times(&self, watermark: Timestamp, event: Timestamp) -> Times {
        Times {
            watermark,
            clocks: Clocks { event, processing: self.now },
            due: due_clocks(self.watermark, self.now),
            settled: self.settled,
        }
    }

    /// Calls the rule, unless there is a `refusal`, and gives the cause if the call failed.
    fn call(&mut self, trigger: Trigger<'_>, times: Times, refusal: Option<String>) -> Result<Option<String>> {
        let observed = self.observers.iter().any(|observer| observer.wants_calls(self.state.key()));
        let timed = self.pending.call_timer.start();
        let mut call = Call::begin(self.state, self.pending, self.settings, times, observed);
        let outcome = match (refusal, trigger) {
            (Some(cause), _) => Err(CallError::Failed(cause)),
            (None, Trigger::Record(record)) => self.rule.on_record(&mut call, record),
            (None, Trigger::Timer(timer)) => self.rule.on_timer(&mut call, timer),
            (None, Trigger::Continuation) => self.rule.on_continue(&mut call),
            (None, Trigger::Migration { stored }) => self.rule.migrate(&mut call, stored),
            (None, Trigger::Revisit) => self.rule.revisit(&mut call),
            (None, Trigger::Edit(edit)) => edit.apply(&mut call, self.rule),
        };
        let failure = match outcome {
            Ok(()) => None,
            Err(CallError::Failed(cause)) => Some(cause),
            Err(CallError::Host(error)) => return Err(error),
        };
        let mut policy = Ok(());
        if let Some(cause) = &failure {
            call.roll_back()?;
            policy = match trigger {
                Trigger::Record(record) => call.fail_part(cause, Subject::record(record)),
                Trigger::Timer(timer) => {
                    call.fail_part(cause, Subject::Timer { key: call.key().to_vec(), timer: timer.clone() })
                }
                Trigger::Revisit | Trigger::Edit(_) => call.fail_part(cause, Subject::Key(call.key().to_vec())),
                Trigger::Continuation | Trigger::Migration { .. } => Ok(()),
            };
        }
        if let (Some(effects), first_row) = (call.effects.take(), call.first_row) {
            let key = self.state.key();
            let report = CallReport {
                key,
                trigger,
                watermark: times.watermark,
                now: times.clocks.processing,
                effects: &effects,
                rows: &self.pending.outputs.since(first_row).collect::<Vec<_>>(),
                failure: failure.as_deref(),
            };
            self.observers
                .iter_mut()
                .filter(|observer| observer.wants_calls(key))
                .for_each(|observer| observer.call(&report));
        }
        if let Some(started) = timed {
            self.pending.call_timer.stop(started);
        }
        for observation in self.pending.observations.get_mut().drain(..) {
            RuleMetric::observe(&mut self.pending.metrics, &observation, self.now);
        }
        policy.map(|()| failure)
    }
}

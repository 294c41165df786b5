//! Drives a rule: records, both clocks, swaps and revisits.

use std::collections::BTreeMap;

use super::host::Frame;
use super::job::Opened;
use super::store::{KeyStore, Now};
use super::{Element, Job, Json};
use crate::plugin::AnyRule;
use crate::{Clock, Context, Error, Input, Message, Record, Result, Rule, Timer, Timestamp};

/// How many timers of one key may fire in a step, beyond those that were set when it began.
const LONGEST_CHAIN: usize = 1000;

/// A rule with its state, timers and outputs.
///
/// The watermark starts at the smallest time and the wall clock at 0, and only the test moves
/// them. Each step ends by firing every timer that is due. A call that fails or panics is undone;
/// the step goes on, and returns its first failure.
pub struct Harness {
    job: Job,
    pub(super) opened: Opened,
    clocks: Now,
    pub(super) keys: BTreeMap<String, KeyStore>,
    pub(super) emitted: BTreeMap<String, Vec<(Timestamp, Message)>>,
}

impl Harness {
    /// Opens a rule with this `[plugin.config]`. [`Job`] has more options.
    pub fn new<R: Rule>(config: Json) -> Result<Self> {
        Job::new(config).rule::<R>()
    }

    pub(super) fn start(job: Job, opened: Opened) -> Self {
        Self { job, opened, clocks: Now::default(), keys: BTreeMap::new(), emitted: BTreeMap::new() }
    }

    /// Delivers a JSON record of the first input.
    pub fn send(&mut self, key: &str, at: i64, value: Json) -> Result {
        self.process(Element::new(key, at, value))
    }

    /// Delivers any record.
    pub fn process(&mut self, element: Element) -> Result {
        let input = element.input.as_ref().map_or(Ok(Input(0)), |name| self.opened.input(name))?;
        let mut earlier = Ok(());
        if self.job.in_event_time {
            if element.at <= self.clocks.event {
                self.emitted.entry("late".to_owned()).or_default().push((element.at, element.message));
                return Ok(());
            }
            earlier = self.advance_watermark(element.at.0 - 1);
        }
        let outcome = self.migrate(&element.key).and_then(|()| {
            let mut frame = self.frame(&element.key);
            frame.now.event = frame.now.event.max(element.at);
            frame.fetched = element.fetched.clone();
            frame.element = Some(element.clone());
            self.call(frame, |rule, ctx| {
                let value = element.message.value.as_deref();
                rule.process_element(ctx, &Record { instance: ctx.instance, input, at: element.at, value })
            })
        });
        earlier.and(outcome).and(self.fire_until(self.clocks))
    }

    /// Moves the watermark, which never goes back.
    pub fn advance_watermark(&mut self, to: i64) -> Result {
        let event = self.clocks.event.max(Timestamp(to));
        self.fire_until(Now { event, ..self.clocks })
    }

    /// Moves the wall clock, which never goes back.
    pub fn advance_clock(&mut self, to: i64) -> Result {
        self.clocks.processing = self.clocks.processing.max(Timestamp(to));
        self.fire_until(self.clocks)
    }

    /// Ends the input: every timer of either clock fires, and all state with a TTL expires.
    pub fn finish(&mut self) -> Result {
        self.fire_until(Now { event: Timestamp::MAX, processing: Timestamp::MAX })
    }

    /// Swaps in another rule or config. A key's state is migrated when it is next touched.
    pub fn swap<R: Rule>(&mut self, config: Json) -> Result {
        let mut job = self.job.clone();
        job.config = config;
        let opened = job.open_rule::<R>()?;
        let (current, oldest) = *opened.instance.host.versions.borrow();
        let mut versions = self.keys.values().map(|store| store.version);
        if let Some(stored) = versions.find(|stored| !(oldest..=current).contains(stored)) {
            return Err(Error::in_job(format!(
                "state is at version {stored}, but the rule reads only {oldest} to {current}"
            )));
        }
        (self.job, self.opened) = (job, opened);
        Ok(())
    }

    /// Revisits every key that has state or timers, in order, as `mortise revisit` does.
    pub fn revisit(&mut self) -> Result {
        if !self.opened.instance.host.revisits.get() {
            return Err(Error::in_job("the rule cannot be revisited: set `const REVISITS: bool = true`".to_owned()));
        }
        let mut outcome = Ok(());
        for key in self.keys.keys().cloned().collect::<Vec<_>>() {
            let revisited =
                self.migrate(&key).and_then(|()| self.call(self.frame(&key), |rule, ctx| rule.revisit(ctx)));
            outcome = outcome.and(revisited);
        }
        outcome.and(self.fire_until(self.clocks))
    }

    fn fire_until(&mut self, target: Now) -> Result {
        if !self.job.in_event_time {
            self.clocks.event = target.event;
        }
        let mut allowed: BTreeMap<String, usize> =
            (self.keys.iter()).map(|(key, store)| (key.clone(), store.timers.len() + LONGEST_CHAIN)).collect();
        let mut outcome = Ok(());
        while let Some((timer, key)) = self.first_due(target) {
            let left = allowed.entry(key.clone()).or_default();
            *left = left.saturating_sub(1);
            outcome = outcome.and(self.fire(&key, &timer, *left > 0));
        }
        self.clocks = target;
        self.keys.retain(|_, store| store.sweep(target));
        outcome
    }

    fn first_due(&self, now: Now) -> Option<(Timer, String)> {
        let due = self
            .keys
            .iter()
            .filter_map(|(key, store)| Some((store.timers.iter().find(|timer| now.is_due(timer))?, key)));
        due.min().map(|(timer, key)| (timer.clone(), key.clone()))
    }

    fn fire(&mut self, key: &str, timer: &Timer, is_allowed: bool) -> Result {
        let clock = match timer.clock {
            Clock::Event => &mut self.clocks.event,
            Clock::Processing => &mut self.clocks.processing,
        };
        *clock = timer.at.max(*clock);
        let before = self.keys[key].version;
        let migrated = self.migrate(key);
        if self.keys[key].version != before {
            // The migration may have moved this timer, or set an earlier one.
            return Ok(());
        }
        self.keys.entry(key.to_owned()).or_default().timers.remove(timer);
        migrated?;
        if !is_allowed {
            return Err(Error::in_job(format!("key `{key}` keeps setting timers that are already due")));
        }
        let mut frame = self.frame(key);
        if timer.clock == Clock::Event {
            frame.now.event = timer.at;
        }
        self.call(frame, |rule, ctx| rule.on_timer(ctx, timer))
    }

    fn migrate(&mut self, key: &str) -> Result {
        let stored = self.keys.get(key).map(|store| store.version);
        let Some(stored) = stored.filter(|stored| *stored != self.version()) else {
            return Ok(());
        };
        let frame = Frame { is_migration: true, ..self.frame(key) };
        self.call(frame, |rule, ctx| rule.migrate(ctx, stored))
    }

    fn version(&self) -> u32 {
        self.opened.instance.host.versions.borrow().0
    }

    fn frame(&self, key: &str) -> Frame {
        let store = self.keys.get(key).cloned().unwrap_or_default();
        Frame { key: key.to_owned(), clocks: self.clocks, now: self.clocks, store, ..Frame::default() }
    }

    fn call(&mut self, frame: Frame, hook: impl FnOnce(&dyn AnyRule, &Context) -> Result) -> Result {
        let Opened { plugin, instance } = &self.opened;
        let ((), mut done) = instance.host.transact(frame, || hook(plugin.rule()?, &Context(instance.call())))?;
        instance.host.metrics.borrow_mut().commit(done.observed);
        done.store.version = self.version();
        self.keys.insert(done.key, done.store);
        for (output, at, message) in done.emitted {
            self.emitted.entry(output).or_default().push((at, message));
        }
        Ok(())
    }
}

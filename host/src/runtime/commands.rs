//! What a job can be asked to do, and the queue that keeps each request across recoveries until it is done.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Sender};
use serde::{Deserialize, Serialize};

use super::dead_letters::StoredDeadLetter;
use super::rules::{Committed, RuleFactory, Switch, SwitchOutcome};
use super::snapshot::Snapshot;
use super::status::PAUSED_BY_REQUEST;
use crate::job::Plan;
use crate::model::Timestamp;
use crate::shard::{Edit, KeyEdit};
use crate::state::{Changes, Direction, Store};

pub type Reply<T = ()> = Sender<Result<T>>;

pub type Rows = Box<dyn Iterator<Item = Result<Changes>>>;

pub enum Command {
    /// Commits all that the job has done so far.
    Flush(Reply),
    /// Begins to read the last commit. There is none to read where this process has only a part of it.
    Snapshot(Reply<Option<Snapshot>>),
    /// Switches some stages in one commit. Also resumes a job that has failed, or that `on-error` has paused.
    Switch(Vec<Switch>, Reply<SwitchOutcome>),
    /// Hands dead letters to the rule again, and forgets them in the same commit.
    RetryDeadLetters(Retry, Reply<RetryCounts>),
    /// Changes keys in one commit, also in a job that stands still.
    Edit(Edits, Reply),
    /// Drops the job's state for another, and goes on from there.
    ReplaceState(Replacement, Reply),
    /// Commits, and goes on with a watermark no later than this. Answers with how far time had come.
    SetWatermark(Timestamp, Reply<Timestamp>),
    /// Commits, then waits for [`Self::Resume`].
    Pause(Reply),
    Resume(Reply),
    /// Commits and ends. Time stays where it is.
    Stop,
}

/// A whole state, to take the place of a job's own.
pub struct Replacement {
    pub name: String,
    /// Called again if an outage cuts the loading short.
    pub rows: Box<dyn Fn() -> Result<Rows> + Send>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Edits {
    /// Their positions in the job file.
    pub stages: Vec<usize>,
    pub keys: Vec<KeyEdit>,
    /// The numbers of dead letters to forget. They belong to no shard, so they never go to another node.
    #[serde(skip)]
    pub dead_letters: Vec<u64>,
}

impl Edits {
    fn change(&self, store: &dyn Store) -> Result<ControlChange> {
        let erased =
            BTreeSet::from_iter(self.keys.iter().filter(|own| matches!(own.edit, Edit::Erase)).map(|own| &own.key[..]));
        let mut change = ControlChange { edits: self.clone(), ..ControlChange::default() };
        self.dead_letters.iter().for_each(|number| change.changes.delete(&StoredDeadLetter::key(*number)));
        StoredDeadLetter::scan(store, Direction::Ascending, |stored| {
            if stored.letter.key().is_some_and(|key| erased.contains(key)) {
                change.changes.delete(&StoredDeadLetter::key(stored.number));
            }
            !erased.is_empty()
        })?;
        Ok(change)
    }
}

pub struct Retry {
    /// All, if absent.
    numbers: Option<Vec<u64>>,
    /// Those of every stage, if absent.
    stage: Option<String>,
    /// The newest letter at the first try, and what that try found. Later letters may be these very ones, failed anew.
    first_try: Option<(u64, RetryCounts)>,
    /// Asked just before the commit. The letters stay if it says no.
    is_due: Box<dyn Fn() -> bool + Send>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RetryCounts {
    pub retried: u64,
    pub not_retriable: u64,
}

/// What a command adds to one commit.
#[derive(Default)]
pub struct ControlChange {
    /// Rows of the control shard.
    pub changes: Changes,
    /// The rules from this commit on, by their stages' positions in the job file.
    pub rules: BTreeMap<usize, Arc<RuleFactory>>,
    pub retries: Vec<StoredDeadLetter>,
    pub edits: Edits,
}

impl Retry {
    pub fn new(numbers: Option<Vec<u64>>, stage: Option<String>) -> Self {
        Self { numbers, stage, first_try: None, is_due: Box::new(|| true) }
    }

    pub fn only_if(self, is_due: impl Fn() -> bool + Send + 'static) -> Self {
        Self { is_due: Box::new(is_due), ..self }
    }

    /// The chosen letters that are still stored, oldest first.
    pub fn select(&mut self, plan: &Plan, store: &dyn Store) -> Result<ControlChange> {
        let (mut change, mut not_retriable, mut newest) = (ControlChange::default(), 0, 0);
        StoredDeadLetter::scan(store, Direction::Ascending, |stored| {
            newest = stored.number;
            let chosen = self.first_try.is_none_or(|(last, _)| stored.number <= last)
                && self.stage.as_ref().is_none_or(|stage| *stage == stored.stage)
                && self.numbers.as_ref().is_none_or(|numbers| numbers.contains(&stored.number));
            if chosen && stored.is_retriable(plan) {
                change.changes.delete(&StoredDeadLetter::key(stored.number));
                change.retries.push(stored);
            } else {
                not_retriable += u64::from(chosen);
            }
            true
        })?;
        if !(self.is_due)() {
            change = ControlChange::default();
        }
        self.first_try.get_or_insert((newest, RetryCounts { retried: change.retries.len() as u64, not_retriable }));
        Ok(change)
    }

    pub fn counts(&self) -> RetryCounts {
        self.first_try.map(|(_, counts)| counts).unwrap_or_default()
    }
}

impl Command {
    fn refuse(self, error: anyhow::Error) {
        match self {
            Self::Flush(reply)
            | Self::Edit(_, reply)
            | Self::ReplaceState(_, reply)
            | Self::Pause(reply)
            | Self::Resume(reply) => drop(reply.send(Err(error))),
            Self::SetWatermark(_, reply) => drop(reply.send(Err(error))),
            Self::Snapshot(reply) => drop(reply.send(Err(error))),
            Self::Switch(_, reply) => drop(reply.send(Err(error))),
            Self::RetryDeadLetters(_, reply) => drop(reply.send(Err(error))),
            Self::Stop => {}
        }
    }
}

/// Why a job stands still.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Halt {
    /// By request or by a quota. A new rule does not end it.
    Asked(String),
    /// By `on-error`.
    Paused(String),
    Failed(String),
}

pub struct CommandQueue {
    pub incoming: Receiver<Command>,
    /// The commands that need the committed state. The first stays until its commit is known to have succeeded.
    waiting: VecDeque<Command>,
    /// The first of them has been put into a commit.
    submitted: bool,
    pub replacements: VecDeque<(Replacement, Reply)>,
    pub watermarks: VecDeque<(Timestamp, Reply<Timestamp>)>,
    pub halt: Option<Halt>,
    /// Those who wait to hear that the job has paused.
    awaiting_pause: Vec<Reply>,
    pub stop: bool,
}

impl CommandQueue {
    pub fn new(incoming: Receiver<Command>, paused: bool) -> Self {
        let (waiting, replacements, watermarks, awaiting_pause) = Default::default();
        let halt = paused.then(|| Halt::Asked(PAUSED_BY_REQUEST.to_owned()));
        Self { incoming, waiting, submitted: false, replacements, watermarks, halt, awaiting_pause, stop: false }
    }

    pub fn collect(&mut self) {
        while let Ok(command) = self.incoming.try_recv() {
            self.enqueue(command);
        }
    }

    /// Waits for a command, for `timeout` at most.
    pub fn wait(&mut self, timeout: Duration) {
        if let Ok(command) = self.incoming.recv_timeout(timeout) {
            self.enqueue(command);
        }
    }

    /// Waits for all of `span`, unless told to stop.
    pub fn sleep(&mut self, span: Duration) {
        let end = Instant::now() + span;
        while !self.stop && Instant::now() < end {
            self.wait(end.saturating_duration_since(Instant::now()));
            self.confirm_pause();
        }
    }

    fn enqueue(&mut self, command: Command) {
        match command {
            Command::Flush(_)
            | Command::Snapshot(_)
            | Command::Switch(..)
            | Command::RetryDeadLetters(..)
            | Command::Edit(..) => self.waiting.push_back(command),
            Command::ReplaceState(replacement, reply) => self.replacements.push_back((replacement, reply)),
            Command::SetWatermark(at, reply) => self.watermarks.push_back((at, reply)),
            Command::Pause(reply) => {
                self.halt = Some(Halt::Asked(PAUSED_BY_REQUEST.to_owned()));
                self.awaiting_pause.push(reply);
            }
            Command::Resume(reply) => {
                self.halt = None;
                self.confirm_pause();
                reply.send(Ok(())).ok();
            }
            Command::Stop => self.stop = true,
        }
    }

    pub fn confirm_pause(&mut self) {
        self.awaiting_pause.drain(..).for_each(|reply| drop(reply.send(Ok(()))));
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Answers the waiting commands that need no commit, and gives the change of the first that needs one.
    /// After that commit, call [`Self::confirm`]. Records wait meanwhile, so all of this is quick.
    pub fn next_change(&mut self, committed: &Committed<'_>) -> Option<ControlChange> {
        loop {
            // Still set only if the last commit's fate was unknown.
            let was_submitted = std::mem::take(&mut self.submitted);
            let change = match self.waiting.front_mut()? {
                Command::Snapshot(reply) => {
                    reply.send(Snapshot::begin(committed.store.clone()).map(Some)).ok();
                    Ok(None)
                }
                Command::Switch(switches, reply) => {
                    let refusal = if was_submitted {
                        Ok(Some(SwitchOutcome::Outdated))
                    } else {
                        Switch::refusal(switches, committed)
                    };
                    refusal.map(|refusal| match refusal {
                        Some(outcome) => reply.send(Ok(outcome)).ok().and(None),
                        None => Some(ControlChange {
                            changes: Switch::changes_of(switches),
                            rules: switches.iter().map(|switch| (switch.stage, switch.rule.clone())).collect(),
                            ..ControlChange::default()
                        }),
                    })
                }
                Command::RetryDeadLetters(retry, _) => {
                    retry.select(committed.plan, &**committed.store).and_then(|change| {
                        anyhow::ensure!(
                            committed.running || change.retries.is_empty(),
                            "the job is not running; resume it first"
                        );
                        Ok(Some(change))
                    })
                }
                Command::Edit(edits, _) => edits.change(&**committed.store).map(Some),
                _ => Ok(Some(ControlChange::default())),
            };
            match change {
                Ok(None) => drop(self.waiting.pop_front()),
                Err(error) => self.waiting.pop_front()?.refuse(error),
                Ok(change) => {
                    self.submitted = true;
                    return change;
                }
            }
        }
    }

    /// Answers the command whose change is now committed.
    pub fn confirm(&mut self) {
        match self.waiting.pop_front_if(|_| std::mem::take(&mut self.submitted)) {
            Some(Command::Flush(reply) | Command::Edit(_, reply)) => drop(reply.send(Ok(()))),
            Some(Command::Switch(_, reply)) => drop(reply.send(Ok(SwitchOutcome::Committed))),
            Some(Command::RetryDeadLetters(retry, reply)) => drop(reply.send(Ok(retry.counts()))),
            _ => {}
        }
    }

    /// Refuses every command that needs the job's state.
    pub fn refuse_all(&mut self, error: &anyhow::Error) {
        let replacements = self.replacements.drain(..).map(|(state, reply)| Command::ReplaceState(state, reply));
        let watermarks = self.watermarks.drain(..).map(|(at, reply)| Command::SetWatermark(at, reply));
        self.waiting
            .drain(..)
            .chain(replacements)
            .chain(watermarks)
            .for_each(|command| command.refuse(anyhow!("{error:#}")));
        self.submitted = false;
    }

    /// A new rule or a new state may mend what made the job halt.
    pub fn forgive_failure(&mut self) {
        self.halt.take_if(|halt| !matches!(halt, Halt::Asked(_)));
    }

    /// Whether a command waits that only a recovery carries out.
    fn needs_recovery(&self) -> bool {
        !self.replacements.is_empty() || !self.watermarks.is_empty()
    }

    /// Whether the shards are to make one more commit and then stand still.
    pub fn winding_down(&self) -> bool {
        self.stop || self.halt.is_some() || self.needs_recovery()
    }

    /// Whether the job stands still, and its shards are needed for an edit. They then do nothing else.
    pub fn only_edits(&self) -> bool {
        self.halt.is_some()
            && !self.stop
            && !self.needs_recovery()
            && matches!(self.waiting.front(), Some(Command::Edit(..)))
    }

    pub fn has_work(&self) -> bool {
        self.halt.is_none() || self.has_waiting() || self.needs_recovery()
    }
}

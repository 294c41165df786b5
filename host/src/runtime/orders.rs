//! What a job has been asked to do, kept across recoveries until it is done.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};

use super::program::Draft;
use super::status::PAUSED_BY_REQUEST;
use crate::state::Changes;

pub(super) type Reply = Sender<Result<()>>;

pub type Rows = Box<dyn Iterator<Item = Result<Changes>>>;

/// A whole state, to take the place of a job's own.
pub struct Replacement {
    pub name: String,
    /// Called again if an outage cuts the loading short.
    pub rows: Box<dyn Fn() -> Result<Rows> + Send>,
}

pub(super) enum Order {
    Amend(Draft, Reply),
    Replace(Replacement, Reply),
    Pause(Reply),
    Resume(Reply),
    Stop,
}

/// Why a job stands still.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Halt {
    /// By request or by a quota. A new program does not end it.
    Asked(String),
    /// By `on-error`.
    Paused(String),
    Failed(String),
}

pub(super) struct Orders {
    pub incoming: Receiver<Order>,
    /// The first stays here until its commit is known to have succeeded.
    pub drafts: VecDeque<(Draft, Reply)>,
    pub replacements: VecDeque<(Replacement, Reply)>,
    pub halt: Option<Halt>,
    /// Those who wait to hear that the job has paused.
    pub awaiting_pause: Vec<Reply>,
    pub stop: bool,
}

impl Orders {
    pub fn new(incoming: Receiver<Order>, paused: bool) -> Self {
        let (drafts, replacements, awaiting_pause) = Default::default();
        let halt = paused.then(|| Halt::Asked(PAUSED_BY_REQUEST.to_owned()));
        Self { incoming, drafts, replacements, halt, awaiting_pause, stop: false }
    }

    pub fn collect(&mut self) {
        while let Ok(order) = self.incoming.try_recv() {
            self.note(order);
        }
    }

    /// Waits for an order, for `timeout` at most.
    pub fn wait(&mut self, timeout: Duration) {
        if let Ok(order) = self.incoming.recv_timeout(timeout) {
            self.note(order);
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

    fn note(&mut self, order: Order) {
        match order {
            Order::Amend(draft, reply) => self.drafts.push_back((draft, reply)),
            Order::Replace(replacement, reply) => self.replacements.push_back((replacement, reply)),
            Order::Pause(reply) => {
                self.halt = Some(Halt::Asked(PAUSED_BY_REQUEST.to_owned()));
                self.awaiting_pause.push(reply);
            }
            Order::Resume(reply) => {
                self.halt = None;
                self.confirm_pause();
                reply.send(Ok(())).ok();
            }
            Order::Stop => self.stop = true,
        }
    }

    pub fn confirm_pause(&mut self) {
        self.awaiting_pause.drain(..).for_each(|reply| drop(reply.send(Ok(()))));
    }

    /// Gives the first draft its answer.
    pub fn answer_draft(&mut self, answer: Result<()>) {
        self.drafts.pop_front().map(|(_, reply)| reply.send(answer));
    }

    /// A new rule or a new state may mend what made the job halt.
    pub fn forgive_failure(&mut self) {
        self.halt.take_if(|halt| !matches!(halt, Halt::Asked(_)));
    }

    /// Whether the shards are to make one more commit and then stand still.
    pub fn winding_down(&self) -> bool {
        self.stop || self.halt.is_some() || !self.replacements.is_empty()
    }

    pub fn has_work(&self) -> bool {
        self.halt.is_none() || !self.drafts.is_empty() || !self.replacements.is_empty()
    }
}

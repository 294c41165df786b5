//! A job's life: recover from the last commit, run, and decide what each failure calls for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};

use super::attempt::{self, Ending};
use super::control::Manifest;
use super::edges;
use super::handle::{Board, JobSpec};
use super::handover::Handover;
use super::orders::{Halt, Orders, Replacement};
use super::peers::Reassigned;
use super::program::{Amendment, Committed, Program};
use super::status::Phase;
use crate::commit::{Commit, Committer};
use crate::model::{Fenced, ShardId, Transient};
use crate::shard::{Paused, Progress};
use crate::state::{Changes, Totals};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// An outage is mentioned again after this long.
const REMINDER: Duration = Duration::from_secs(60);

struct Supervisor<'a> {
    spec: &'a JobSpec,
    board: &'a Board,
    orders: Orders,
    first_state: Option<Replacement>,
    /// Made once the start has been vetted, and then kept, since it knows who owns the job.
    committer: Option<Box<dyn Committer>>,
    outage: Option<Outage>,
}

struct Outage {
    retry_after: Duration,
    mentioned: Instant,
    commits_before: u64,
}

pub(super) fn supervise(spec: &JobSpec, board: &Board, orders: Orders, first_state: Option<Replacement>) {
    let mut supervisor = Supervisor { spec, board, orders, first_state, committer: None, outage: None };
    let ending = catch_unwind(AssertUnwindSafe(|| supervisor.run()));
    drop(supervisor);
    match ending.unwrap_or_else(|_| Err(anyhow!("the job panicked, which is a fault in Mortise"))) {
        Ok(phase) => board.enter(phase, None),
        Err(error) => board.enter(Phase::Failed, Some(format!("{error:#}"))),
    }
}

impl Supervisor<'_> {
    fn run(&mut self) -> Result<Phase> {
        while !self.orders.stop {
            match self.recover_and_run() {
                Ok(Ending::Finished) => return Ok(Phase::Finished),
                Ok(Ending::WoundDown) => {}
                Err(error) if error.chain().any(|cause| cause.is::<Fenced>()) => return Err(error),
                Err(error) if error.is::<Reassigned>() || self.spec.programs.mends(&error) => {}
                Err(error) if Transient::explains(&error) => self.wait_out(&error),
                Err(error) if self.orders.stop => return Err(error),
                Err(error) if error.is::<Paused>() => self.orders.halt = Some(Halt::Paused(format!("{error:#}"))),
                Err(error) => self.orders.halt = Some(Halt::Failed(format!("{error:#}"))),
            }
            while !self.orders.stop && !self.orders.has_work() {
                self.announce_halt();
                self.orders.wait(REMINDER);
            }
        }
        Ok(Phase::Stopped)
    }

    fn announce_halt(&mut self) {
        match self.orders.halt.clone() {
            Some(Halt::Asked(cause) | Halt::Paused(cause)) => self.board.enter(Phase::Paused, Some(cause)),
            Some(Halt::Failed(cause)) => self.board.enter(Phase::Failed, Some(cause)),
            None => {}
        }
        self.orders.confirm_pause();
    }

    fn wait_out(&mut self, error: &anyhow::Error) {
        if self.orders.stop {
            return self.spec.log.warn(format!("stopping at the last commit: {error:#}"));
        }
        let commits = self.board.status.lock().commits;
        self.outage.take_if(|outage| commits > outage.commits_before || outage.mentioned.elapsed() > REMINDER);
        let outage = self.outage.get_or_insert_with(|| {
            self.spec.log.warn(format!("{error:#}; the job will go on from its last commit"));
            Outage { retry_after: FIRST_RETRY, mentioned: Instant::now(), commits_before: commits }
        });
        self.board.enter(Phase::Waiting, Some(format!("{error:#}")));
        self.orders.sleep(outage.retry_after);
        outage.retry_after = (outage.retry_after * 2).min(LONGEST_RETRY);
    }

    fn recover_and_run(&mut self) -> Result<Ending> {
        let (program, totals) = self.recover().inspect_err(|error| {
            // Orders that need the state would otherwise be tried for ever.
            if !Transient::explains(error) && !error.is::<Reassigned>() {
                let (drafts, replacements) = (self.orders.drafts.drain(..), self.orders.replacements.drain(..));
                let replies = drafts.map(|(_, reply)| reply).chain(replacements.map(|(_, reply)| reply));
                replies.for_each(|reply| drop(reply.send(Err(anyhow!("{error:#}")))));
            }
        })?;
        match &mut self.committer {
            Some(committer) if !self.orders.winding_down() => {
                attempt::run(self.spec, self.board, &mut self.orders, &mut **committer, program, totals)
            }
            _ => Ok(Ending::WoundDown),
        }
    }

    fn recover(&mut self) -> Result<(std::sync::Arc<Program>, Totals)> {
        let (spec, board) = (self.spec, self.board);
        if self.committer.is_none() {
            self.committer = Some(self.vet()?);
        }
        let (Some(committer), orders) = (&mut self.committer, &mut self.orders) else {
            unreachable!("it was just made")
        };
        if let Some(first) = &self.first_state {
            committer.replace(&mut (first.rows)()?)?;
            self.first_state = None;
        }
        while let Some((replacement, reply)) = orders.replacements.front() {
            committer.replace(&mut (replacement.rows)()?)?;
            reply.send(Ok(())).ok();
            orders.replacements.pop_front();
            orders.forgive_failure();
        }
        committer.recover(&mut |done, total| {
            board.status.lock().restored = Some(done as f64 / total.max(1) as f64);
            orders.collect();
            !orders.stop
        })?;

        let mut totals = Totals::default();
        for shard in (0..spec.plan.shards).map(ShardId) {
            totals.add(&Progress::load(&*spec.store, shard)?.totals);
        }
        let committed = Committed { store: &spec.store, totals: &totals, running: false };
        let manifest = Manifest::load(&*spec.store)?;
        manifest.as_ref().map(|manifest| manifest.admit(&spec.plan)).transpose()?;
        let Amendment { mut changes, program: Some(mut program), .. } = spec.programs.recover(&committed)? else {
            bail!("the job has no rule to run")
        };
        if manifest.is_none() {
            Manifest::of(&spec.plan).save(&mut changes);
        }
        if spec.peers.is_none() {
            let handover = Handover::from_cluster(&*spec.store, spec.plan.shards)?;
            ensure!(
                handover.is_empty() || spec.routes.reach_a_topic(),
                "the state folder holds only one node's part of a cluster's state; run the job once without `--out`"
            );
            commit_alone(&mut **committer, handover)?;
        }
        commit_alone(&mut **committer, changes)?;

        while let (Some(_), Some((draft, _))) = (&orders.halt, orders.drafts.front_mut()) {
            let amendment = draft(&committed).and_then(|amendment| {
                ensure!(amendment.retries.is_empty(), "the job is not running; resume it first");
                Ok(amendment)
            });
            let Amendment { changes, program: next, .. } = match amendment {
                Ok(amendment) => amendment,
                Err(error) => {
                    orders.answer_draft(Err(error));
                    continue;
                }
            };
            commit_alone(&mut **committer, changes)?;
            if let Some(next) = next {
                program = next;
                orders.forgive_failure();
            }
            board.status.lock().version.clone_from(&program.version);
            orders.answer_draft(Ok(()));
        }
        let mut status = board.status.lock();
        status.set_totals(&totals);
        status.version.clone_from(&program.version);
        Ok((program, totals))
    }

    /// Makes every check that can be made without disturbing a process that runs the same job.
    fn vet(&mut self) -> Result<Box<dyn Committer>> {
        let mut committer = edges::open_committer(self.spec)?;
        let Some(stored) = committer.peek(&Manifest::key())? else { return Ok(committer) };
        let stored = Manifest::decode(&stored)?;
        if let Some(first) = &self.first_state {
            ensure!(
                stored.started_from.as_ref() == Some(&first.name),
                "the job already has state, which the savepoint would replace; delete it with `mortise reset` first"
            );
            self.spec.log.info("the job already started from this savepoint, and goes on from its last commit");
            self.first_state = None;
        }
        stored.admit(&self.spec.plan)?;
        self.spec.programs.vet(&mut |key| committer.peek(key))?;
        Ok(committer)
    }
}

fn commit_alone(committer: &mut dyn Committer, changes: Changes) -> Result<()> {
    if changes.is_empty() { Ok(()) } else { committer.commit(Commit { changes: vec![changes], ..Commit::default() }) }
}

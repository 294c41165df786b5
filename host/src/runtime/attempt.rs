//! A job from one recovery until it ends or fails: read a round, hand it out, commit now and then.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Select, Sender, unbounded};

use super::budget::Budget;
use super::control::Reading;
use super::crew::{Crew, Passage, Report, Survey};
use super::handle::{Board, JobSpec, Usage, Verdict};
use super::intake::{Inputs, Intake};
use super::ledger::{Cut, Ledger, Receipt};
use super::orders::{Halt, Orders};
use super::pace::{LONGEST_WAIT, Pace};
use super::pool::CpuMeter;
use super::program::{Amendment, Committed, Program};
use super::reader::Supply;
use super::reporter::Reporter;
use super::status::Phase;
use super::writer;
use crate::commit::Committer;
use crate::kafka::SourceOptions;
use crate::model::{ShardId, Timestamp, Transient};
use crate::shard::{Settings, Shard};
use crate::state::Totals;

/// How long a barrier waits for a shard to finish its batches, at most.
const MOST_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Every input has ended, and all its work is committed.
    Finished,
    /// The orders called for one last commit, and it is made.
    WoundDown,
}

/// The commit on its way. There is never more than one.
struct Flight {
    /// Here until every shard has passed the barrier, and then with the writer.
    cut: Option<Cut>,
    answers_draft: bool,
    ending: Option<Ending>,
    drained: bool,
    overdue: bool,
    /// The longest of any shard, if this commit switches the program.
    switch_pause: Option<Duration>,
}

struct Attempt<'a> {
    spec: &'a JobSpec,
    board: &'a Board,
    orders: &'a mut Orders,
    crew: Crew,
    reader: Box<dyn Intake>,
    outage: Option<String>,
    reporter: Reporter<'a>,
    reports: Receiver<Report>,
    cuts: Sender<Cut>,
    receipts: Receiver<Result<Receipt>>,
    budget: Budget,
    program: Arc<Program>,
    totals: Totals,
    pace: Pace,
    flight: Option<Flight>,
    next_commit: Instant,
    throttled_until: Option<Instant>,
    /// The last commit holds a backlog, which another must clear.
    backlog: bool,
    input_ended: bool,
    /// Readers of the outputs have waited through the recovery, so the first rows do not wait for the interval.
    hurried: bool,
}

pub(super) fn run(
    spec: &JobSpec,
    board: &Board,
    orders: &mut Orders,
    committer: &mut dyn Committer,
    program: Arc<Program>,
    totals: Totals,
) -> Result<Ending> {
    let JobSpec { plan, store, share, .. } = spec;
    let (ids, reader) = open_intake(spec)?;
    let recover = |id| Ok((id, Shard::recover(id, store.clone(), Settings::of(plan))?));
    let shards = ids.iter().copied().map(recover).collect::<Result<_>>()?;
    let (mut ledger, budget) = (Ledger::new(plan, &**store)?, Budget::of(plan));
    if let (Some(_), Some(first)) = (&spec.peers, ids.first()) {
        ledger.among_peers(*first, plan.shards);
    }
    let ((report, reports), (cuts, cuts_to_write), (receipt, receipts)) = (unbounded(), unbounded(), unbounded());

    thread::scope(|scope| {
        let write = move || writer::write(committer, ledger, share, &cuts_to_write, &receipt);
        thread::Builder::new().name("committer".to_owned()).spawn_scoped(scope, write)?;
        let mut attempt = Attempt {
            spec,
            board,
            orders,
            crew: Crew::new(shards, &program, (share.clone(), budget), spec.observers.clone(), report),
            reader,
            outage: None,
            reporter: Reporter::new(spec, board, Timestamp::now()),
            reports,
            cuts,
            receipts,
            budget,
            program,
            totals,
            pace: Pace::default(),
            flight: None,
            next_commit: Instant::now() + plan.commit_interval.to_duration(),
            throttled_until: None,
            backlog: true,
            input_ended: false,
            hurried: plan.reads_topics(),
        };
        board.enter(Phase::Running, None);
        attempt.coordinate().inspect_err(|_| attempt.await_last_commit())
    })
}

fn open_intake(spec: &JobSpec) -> Result<(Vec<ShardId>, Box<dyn Intake>)> {
    if let Some(peers) = &spec.peers {
        return peers.open_intake();
    }
    let options = SourceOptions { commit_group_offsets: !spec.routes.reach_a_topic(), ..SourceOptions::default() };
    let inputs = Inputs::open(&spec.plan, Reading::load(&*spec.store)?, options, &spec.store, &spec.log)?;
    Ok(((0..spec.plan.shards).map(ShardId).collect(), Box::new(inputs)))
}

impl Attempt<'_> {
    fn coordinate(&mut self) -> Result<Ending> {
        let mut meter = CpuMeter::start();
        self.consult_gate(0);
        loop {
            self.orders.collect();
            self.take_reports()?;
            if let Some(ending) = self.take_receipt()? {
                return Ok(ending);
            }
            let now = Timestamp::now();
            let survey = self.crew.survey(now);
            if self.throttled_until.is_some_and(|until| until <= Instant::now()) {
                self.consult_gate(0);
            }
            let fetching = self.reader.holds_round();
            if self.flight.is_none() && !fetching && self.should_commit(&survey)? {
                self.begin_commit()?;
            }
            let wait = if fetching || self.may_read(&survey) {
                self.read(now)?
            } else {
                self.pace.wait_after(Supply::Ended, false)
            };
            self.reporter.tick(&*self.reader, now);
            meter.charge(&self.spec.share);
            self.wait(wait);
        }
    }

    fn may_read(&self, survey: &Survey) -> bool {
        survey.has_room
            && !(self.input_ended || self.orders.winding_down() || self.throttled_until.is_some())
            && self.reader.pending_bytes() < self.budget.pending_bytes
    }

    fn read(&mut self, now: Timestamp) -> Result<Duration> {
        let (batches, supply) = self.reader.read_round(self.pace.round, now)?;
        self.report_outage()?;
        let wait = self.pace.wait_after(supply, batches.iter().any(|batch| !batch.items.is_empty()));
        self.crew.deliver(batches);
        self.input_ended = supply == Supply::Ended;
        Ok(wait.min(LONGEST_WAIT))
    }

    /// Shows an outage in the job's status. If orders wait behind it, gives the round up: it is read
    /// again after the job has recovered from its last commit.
    fn report_outage(&mut self) -> Result<()> {
        let outage = self.reader.outage();
        if outage != self.outage {
            self.board.enter(if outage.is_some() { Phase::Waiting } else { Phase::Running }, outage.clone());
            self.outage = outage;
        }
        let urgent = self.orders.winding_down() || !self.orders.drafts.is_empty();
        self.outage.clone().filter(|_| urgent).map_or(Ok(()), |cause| Err(Transient(cause).into()))
    }

    fn wait(&self, longest: Duration) {
        let until_commit = self.next_commit.checked_duration_since(Instant::now());
        let mut any = Select::new();
        any.recv(&self.reports);
        any.recv(&self.receipts);
        any.recv(&self.orders.incoming);
        any.ready_timeout(until_commit.map_or(longest, |until| until.min(longest))).ok();
    }

    fn should_commit(&mut self, survey: &Survey) -> Result<bool> {
        if self.orders.winding_down() || !self.orders.drafts.is_empty() {
            return Ok(true);
        }
        if self.throttled_until.is_some() {
            return Ok(false);
        }
        let reader_is_filling = self.reader.pending_bytes() > self.budget.pending_bytes / 2;
        if survey.wants_commit
            || reader_is_filling
            || survey.resting && (self.input_ended || self.hurried && survey.has_pending)
        {
            return Ok(true);
        }
        if Instant::now() < self.next_commit {
            return Ok(false);
        }
        self.next_commit = Instant::now() + self.spec.plan.commit_interval.to_duration();
        Ok(self.input_ended || self.backlog || survey.has_pending || self.reader.has_moved()?)
    }

    fn begin_commit(&mut self) -> Result<()> {
        self.hurried = false;
        let amendment = self.draft_amendment();
        let answers_draft = amendment.is_some();
        let Amendment { changes, program, retries } = amendment.unwrap_or_default();
        self.crew.deliver(self.reader.retry(&retries)?);
        let version = self.program.version.clone();
        let cut = Cut { reader: self.reader.checkpoint()?, shards: Vec::new(), control: changes, version };
        let interval = self.spec.plan.commit_interval.to_duration();
        self.crew.barrier((interval / 2).min(MOST_PATIENCE), program.as_ref());
        self.next_commit = Instant::now() + interval;

        let ending = self.orders.winding_down().then_some(Ending::WoundDown);
        let ending = ending.or(self.input_ended.then_some(Ending::Finished));
        let switch_pause = program.is_some().then_some(Duration::ZERO);
        self.flight =
            Some(Flight { cut: Some(cut), answers_draft, ending, drained: true, overdue: false, switch_pause });
        self.program = program.unwrap_or_else(|| self.program.clone());
        // A node of a cluster may have no shard to wait for.
        self.write_if_gathered();
        Ok(())
    }

    fn draft_amendment(&mut self) -> Option<Amendment> {
        let committed = Committed { store: &self.spec.store, totals: &self.totals, running: true };
        let (draft, _) = self.orders.drafts.front_mut()?;
        draft(&committed).map_err(|refusal| self.orders.answer_draft(Err(refusal))).ok()
    }

    fn take_reports(&mut self) -> Result<()> {
        while let Ok(report) = self.reports.try_recv() {
            match report {
                Report::Changed => {}
                Report::Passed(passage) => self.gather(*passage),
                Report::Failed(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn gather(&mut self, Passage { checkpoint, drained, overdue, busy, pause }: Passage) {
        self.board.status.lock().shards[checkpoint.shard.index()].busy_seconds += busy.as_secs_f64();
        let flight = self.flight.as_mut().expect("a barrier is sent only with a flight");
        flight.drained &= drained;
        flight.overdue |= overdue;
        flight.switch_pause = flight.switch_pause.map(|longest| longest.max(pause));
        flight.cut.as_mut().expect("a shard passes each barrier once").shards.push(checkpoint);
        self.write_if_gathered();
    }

    fn write_if_gathered(&mut self) {
        let Some(flight) = &mut self.flight else { return };
        if let Some(cut) = flight.cut.take_if(|cut| cut.shards.len() == self.crew.size()) {
            self.pace.barrier_passed(flight.overdue);
            // A writer that has gone has left its reason among the receipts.
            self.cuts.send(cut).ok();
        }
    }

    fn take_receipt(&mut self) -> Result<Option<Ending>> {
        match self.receipts.try_recv() {
            Ok(receipt) => self.settle(receipt),
            Err(error) if error.is_empty() => Ok(None),
            Err(_) => Err(anyhow!("the committer ended without a reason, which is a fault in Mortise")),
        }
    }

    /// A commit that the writer has may well succeed, whatever else has failed.
    fn await_last_commit(&mut self) {
        if self.flight.as_ref().is_some_and(|flight| flight.cut.is_none()) {
            self.receipts.recv().map(|receipt| self.settle(receipt)).ok();
        }
    }

    fn settle(&mut self, receipt: Result<Receipt>) -> Result<Option<Ending>> {
        let flight = self.flight.take();
        let receipt = receipt.inspect_err(|_| self.board.status.lock().commit_failures += 1)?;
        let flight = flight.expect("a receipt answers a flight");
        receipt.shards.iter().for_each(|shard| self.crew.written(shard.index, shard.epoch));
        self.reader.committed(receipt.reader_epoch, self.budget.cache_bytes);
        self.reporter.committed(&receipt, Timestamp::now());
        (self.totals, self.backlog) = (receipt.totals, !flight.drained);
        if let Some(pause) = flight.switch_pause {
            let mut status = self.board.status.lock();
            (status.version, status.switch_pause_seconds) = (self.program.version.clone(), Some(pause.as_secs_f64()));
        }
        if flight.answers_draft {
            self.orders.answer_draft(Ok(()));
        }
        let ending = flight.ending.filter(|ending| *ending == Ending::WoundDown || flight.drained);
        match ending {
            Some(Ending::Finished) => self.reporter.refresh(&*self.reader, None),
            Some(Ending::WoundDown) => {}
            None => self.consult_gate(receipt.output_bytes),
        }
        Ok(ending)
    }

    fn consult_gate(&mut self, output_bytes: usize) {
        let was_throttled = self.throttled_until.take().is_some();
        let usage = Usage { totals: &self.totals, output_bytes };
        match self.spec.gate.as_ref().map_or(Verdict::Go, |gate| gate.judge(&usage)) {
            Verdict::Go if was_throttled => self.board.enter(Phase::Running, None),
            Verdict::Go => {}
            Verdict::Throttle(span, cause) => {
                self.throttled_until = Some(Instant::now() + span);
                self.board.enter(Phase::Running, Some(cause));
            }
            Verdict::Pause(cause) => self.orders.halt = Some(Halt::Asked(cause)),
        }
    }
}

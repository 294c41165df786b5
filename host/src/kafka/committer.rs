//! One transaction holds a commit's outputs, changed rows and group offsets. The store follows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use rdkafka::consumer::ConsumerGroupMetadata;

use super::client::Isolation;
use super::cluster;
use super::control::{self, Control, Generation};
use super::generations::{self, Generations};
use super::group_offsets::GroupOffsets;
use super::outputs::OutputTopics;
use super::ownership::Ownership;
use super::queries::{self, Bound};
use super::replica::{self, Replica};
use super::restore::Changelog;
use super::rows::RowSender;
use super::settings::Settings;
use super::topics::Admin;
use super::writer::Writer;
use crate::commit::{Commit, Committer, Restoring, Routes};
use crate::job::{Guarantee, Plan};
use crate::model::{Log, PartitionId, ShardId, Timestamp, Transient};
use crate::state::{Changes, Store};

pub struct TopicCommitter {
    settings: Settings,
    shards: u16,
    guarantee: Guarantee,
    /// By their first partitions.
    input_topics: BTreeMap<PartitionId, String>,
    outputs: OutputTopics,
    store: Arc<dyn Store>,
    log: Log,
    ownership: Ownership,
    /// Kept from the first peek to the takeover, so that all peeks see one commit and the topic is read once.
    peeked: Option<Control>,
    session: Option<Session>,
}

/// Lasts from a recovery to the next failure.
struct Session {
    writer: Writer,
    /// Under at-least-once, outputs go through this one, ahead of the transaction.
    eager: Option<Writer>,
    group: Arc<ConsumerGroupMetadata>,
    group_offsets: GroupOffsets,
    generation: Generation,
    /// By shard, which is also the delivery tag of its rows.
    replicas: Vec<Replica>,
    /// Where the control topic ends unless another process has written to it.
    control_end: u64,
}

impl TopicCommitter {
    pub fn new(plan: &Plan, routes: Routes, store: Arc<dyn Store>, log: Log) -> Result<Self> {
        let settings = Settings::of(plan)?;
        let input_topics = plan.named_topics().map(|(first, topic)| (first, topic.clone()));
        Ok(Self {
            shards: plan.shards,
            guarantee: plan.guarantee,
            input_topics: input_topics.collect(),
            outputs: OutputTopics::new(plan, settings.clone(), routes, log.clone()),
            settings,
            store,
            log,
            ownership: Ownership::new(),
            peeked: None,
            session: None,
        })
    }

    /// Claims the job under a token that other processes share.
    pub(super) fn owned_as(self, token: &str) -> Self {
        Self { ownership: Ownership::shared(token), ..self }
    }

    /// The control topic as last committed, which disturbs no process.
    fn survey(&mut self) -> Result<Control> {
        let Some(mut control) = self.peeked.take() else { return Control::read(&self.settings, Isolation::Committed) };
        control.catch_up(Isolation::Committed)?;
        Ok(control)
    }

    /// Refuses what cannot work, while a running process is still undisturbed.
    fn check_fit(&self, control: &Control) -> Result<()> {
        match control.generation {
            Some(generation) => self.changelog(generation).discard_damaged_store(control.connection())?,
            // As plain text, so that nothing waits for a rebuild.
            None => self
                .store
                .check()
                .map_err(|error| if Transient::explains(&error) { error } else { anyhow!("{error}") })?,
        }
        replica::check_replaceable(&*self.store, control.generation.as_ref(), &self.settings.job)?;
        let Some(generation) = control.generation else {
            return generations::check_none_orphaned(control.connection(), &self.settings);
        };
        ensure!(
            generation.shards == self.shards,
            "the job's state has {} shards, not {}; change their number through a savepoint, or start afresh with \
             `mortise reset`",
            generation.shards,
            self.shards
        );
        self.changelog(generation).check_exists(control.connection())
    }

    /// Fences any other process, and reads `control` on to the last commit that any of them made.
    fn take_over(&mut self, control: &mut Control, admin: &Admin) -> Result<Writer> {
        let spec = control::spec(&self.settings);
        if !self.ownership.is_claimed() {
            admin.ensure(control.connection(), &spec)?;
            admin.check_compacted(control.connection(), &spec.name)?;
        }
        let writer = self.ownership.take(&self.settings)?;
        control.open()?;
        control.catch_up(Isolation::Uncommitted)?;
        self.ownership.confirm(control)?;
        if let (Some(generation), Some(_)) = (control.generation, control.term())
            && control.owner.as_deref() != Some(cluster::OWNER)
        {
            cluster::fence(&self.settings, &(0..generation.shards).map(ShardId).collect::<Vec<_>>())?;
            control.catch_up(Isolation::Uncommitted)?;
            self.ownership.confirm(control)?;
        }
        Ok(writer)
    }

    /// Takes the job over, and begins its changelog if it has none.
    pub(super) fn seize(&mut self) -> Result<(Control, Admin, Writer, Generation)> {
        let mut control = self.survey()?;
        if !self.ownership.is_claimed() {
            self.check_fit(&control)?;
        }
        let admin = Admin::connect(&self.settings)?;
        let writer = self.take_over(&mut control, &admin)?;
        self.check_fit(&control)?;
        if control.generation.is_none() {
            let generations = Generations { settings: &self.settings, admin: &admin, writer: &writer };
            generations.begin(&control, self.shards, &mut std::iter::empty())?;
            control.catch_up(Isolation::Uncommitted)?;
        }
        let generation = control.generation.context("the control topic does not name a changelog")?;
        Ok((control, admin, writer, generation))
    }

    fn changelog(&self, generation: Generation) -> Changelog<'_> {
        Changelog { settings: &self.settings, generation, store: &*self.store, log: &self.log }
    }

    /// Gives the local rows that go with the commit.
    fn transact(&mut self, session: &mut Session, commit: &Commit) -> Result<Changes> {
        if let Some(eager) = &session.eager {
            self.outputs.send(eager, &commit.outputs)?;
            eager.drain()?;
        }
        session.writer.begin()?;
        if session.eager.is_none() {
            self.outputs.send(&session.writer, &commit.outputs)?;
        }
        let mut rows = RowSender::new(&self.settings, &session.generation, &session.writer, Some(&*self.store));
        commit.changes.iter().try_for_each(|changes| rows.send(changes))?;
        let offsets = session.group_offsets.news(&self.input_topics, &commit.positions)?;
        if offsets.count() > 0 {
            session.writer.send_offsets(offsets, session.group.clone())?;
        }
        session.writer.commit()?;
        // The transaction's marker takes an offset too.
        session.control_end += rows.control_records + rows.control_records.min(1);
        Ok(rows.marks)
    }
}

impl Session {
    fn writers(&self) -> impl Iterator<Item = &Writer> {
        [&self.writer].into_iter().chain(&self.eager)
    }

    /// The rows that say how far the store will have followed once it has the last commit.
    fn replica_rows(&mut self) -> Changes {
        let (mut rows, now) = (Changes::default(), Timestamp::now());
        for (shard, replica) in (0..).map(ShardId).zip(&mut self.replicas) {
            let offset = self.writer.end_of(shard.index());
            if offset > replica.offset {
                (replica.offset, replica.followed_at) = (offset, now);
                replica.save(shard, &mut rows);
            }
        }
        Replica::empty(&self.generation).save(ShardId::CONTROL, &mut rows);
        rows
    }
}

impl Committer for TopicCommitter {
    fn peek(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let control = self.peeked.take().map_or_else(|| self.survey(), Ok)?;
        Ok(self.peeked.insert(control).rows.get(key).cloned())
    }

    fn recover(&mut self, restoring: Restoring<'_>) -> Result<()> {
        self.session = None;
        let (control, admin, writer, generation) = self.seize()?;
        let eager = (self.guarantee == Guarantee::AtLeastOnce).then(|| Writer::plain(&self.settings)).transpose()?;
        self.outputs.open(eager.as_ref().unwrap_or(&writer), &admin, control.has_committed())?;

        let changelog = self.changelog(generation);
        let tombstones_last = admin.check_compacted(writer.connection(), &changelog.topic())?;
        // Closing it takes 100 ms, a third of a restart.
        std::thread::spawn(move || drop(admin));
        for topic in [changelog.topic(), self.settings.control_topic()] {
            queries::locate(writer.connection(), &topic);
        }
        let ends = changelog.ends(writer.connection(), Isolation::Uncommitted)?;
        let replicas = changelog.restore_all(&control, &ends, tombstones_last, restoring)?;
        writer.track(replicas.len());
        let (group, control_end) = (control.group()?.into(), control.position());
        self.session = Some(Session {
            writer,
            eager,
            group,
            group_offsets: GroupOffsets::default(),
            generation,
            replicas,
            control_end,
        });
        Ok(())
    }

    fn commit(&mut self, commit: Commit) -> Result<()> {
        self.peeked = None;
        let mut session = self.session.take().ok_or_else(|| Transient("the last commit failed".into()))?;
        let marks = self.transact(&mut session, &commit).or_else(|error| {
            if session.writer.is_shut_out() && Transient::explains(&error) {
                self.ownership.check(&self.settings)?;
            }
            Err(self.outputs.blame(error, &session.writer))
        })?;
        let replicas = session.replica_rows();
        // Unsynced, since a power cut costs only a tail that the changelog has.
        self.store.write(&commit.changes.iter().chain([&replicas, &marks]).collect::<Vec<_>>(), false)?;
        self.session = Some(session);
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        self.peeked = None;
        let Some(session) = &mut self.session else { return Ok(()) };
        let (connection, topic) = (session.writer.connection(), self.settings.control_topic());
        session.writers().for_each(|writer| writer.connection().serve());
        // A question would wait for as long as the broker holds this client back.
        if session.writer.is_throttled() {
            return Ok(());
        }
        if queries::offsets(connection, &[(&topic, 0)], Bound::End(Isolation::Uncommitted))?[0] > session.control_end {
            session.control_end = self.ownership.check(&self.settings)?;
        }
        Ok(())
    }

    fn is_throttled(&self) -> bool {
        self.session.iter().flat_map(Session::writers).any(Writer::is_throttled)
    }

    fn replace(&mut self, rows: &mut dyn Iterator<Item = Result<Changes>>) -> Result<()> {
        self.session = None;
        let mut control = self.survey()?;
        let admin = Admin::connect(&self.settings)?;
        let writer = self.take_over(&mut control, &admin)?;
        let generations = Generations { settings: &self.settings, admin: &admin, writer: &writer };
        let generation = generations.begin(&control, self.shards, rows)?;
        // Waits for the commit's marker, so that the next reader of the control topic sees it.
        control.catch_up(Isolation::Uncommitted)?;
        self.store.clear()?;
        if let Err(error) = generations.remove_older(&generation) {
            self.log.warn(format!("an old changelog topic is left over, and can be deleted by hand: {error:#}"));
        }
        Ok(())
    }
}

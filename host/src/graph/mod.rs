//! A job as a graph of keyed stages: those of its file, and those that they imply.

mod describe;
mod materializer;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};

use crate::encode::{self, RowEncoder, RowEncoders};
use crate::job::{Delivery, FieldPath, OnError, Origin, Plan, Serialization};
use crate::join::{self, DirectoryRule, RowDirectory};
use crate::model::{InputId, MAIN, Millis, Timestamp, Transient};
use crate::shard::{Rule, Settings};
use materializer::Materializer;
pub use materializer::{GENERATION_LEAP, inherit};

/// Ends the name of the stage that writes a keyed output. No name in a job file has a dot.
const MATERIALIZER: &str = ".key";

pub struct Graph {
    /// Each comes after all that it reads.
    pub stages: Vec<Stage>,
    /// The whole job's.
    pub plan: Arc<Plan>,
    /// Otherwise the reader keeps the row directory of the stage that has no name.
    directory_stages: bool,
}

pub struct Stage {
    /// What its state is stored under.
    pub name: String,
    pub role: Role,
    /// The position in the job file of the stage that this is, or that it serves.
    pub owner: usize,
    /// That stage's.
    pub plan: Arc<Plan>,
    pub links: Vec<Link>,
    /// The stages that have a link to this one.
    pub upstream: Vec<usize>,
    /// How far its watermark trails the job's, so that no earlier stage's row is behind it.
    pub lag: Millis,
    /// For each input of a [`Role::Rule`], the stage that its records go to first: this, or its directory.
    pub entries: Vec<usize>,
    encoders: OnceLock<Arc<RowEncoders>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Rule,
    /// Knows which key each row of a change stream is under.
    Directory,
    /// Holds the live rows of this keyed output, and writes each key's survivor.
    Materializer {
        output: String,
        forgets_after: Option<Millis>,
    },
}

pub struct Link {
    pub output: String,
    pub to: usize,
    pub kind: LinkKind,
}

pub enum LinkKind {
    /// To this input of the stage at this index, or of the one that `to` is the directory of.
    Input(usize, InputId),
    /// From a directory, whose rows are records that have their keys.
    Routed,
    /// To a materializer, under these fields.
    Keyed(Vec<FieldPath>),
}

pub fn is_materializer(stage: &str) -> bool {
    stage.ends_with(MATERIALIZER)
}

/// The end of time reaches every stage.
#[inline]
pub fn held_back(watermark: Timestamp, lag: Millis) -> Timestamp {
    if watermark == Timestamp::MAX { watermark } else { watermark - lag }
}

impl Graph {
    pub fn new(plan: &Arc<Plan>, directory_stages: bool) -> Self {
        let mut graph = Self { stages: Vec::new(), plan: plan.clone(), directory_stages };
        for owner in 0..plan.stage_names().len() {
            graph.add_rule(plan.stored_name(owner), owner, Arc::new(plan.stage(owner)));
        }
        graph
    }

    /// One stage whose inputs all come from outside, and whose rows all go there.
    pub fn alone(plan: &Arc<Plan>) -> Self {
        let mut graph = Self { stages: Vec::new(), plan: plan.clone(), directory_stages: false };
        graph.add(String::new(), Role::Rule, 0, plan);
        graph.stages[0].entries = vec![0; plan.inputs.len()];
        graph
    }

    fn add(&mut self, name: String, role: Role, owner: usize, plan: &Arc<Plan>) -> usize {
        let (links, upstream, entries, encoders) = Default::default();
        self.stages.push(Stage {
            name,
            role,
            owner,
            plan: plan.clone(),
            links,
            upstream,
            lag: Millis::ZERO,
            entries,
            encoders,
        });
        self.stages.len() - 1
    }

    fn link(&mut self, from: usize, link: Link, hold_back: Millis) {
        let lag = Millis(self.stages[from].lag.0.saturating_add(hold_back.0));
        let to = &mut self.stages[link.to];
        to.lag = to.lag.max(lag);
        to.upstream.extend((!to.upstream.contains(&from)).then_some(from));
        self.stages[from].links.push(link);
    }

    fn add_rule(&mut self, name: &str, owner: usize, plan: Arc<Plan>) {
        let directory_stages = self.directory_stages || !name.is_empty();
        let moves = |input: &crate::job::Input| {
            let names_old_key = matches!(&input.origin, Origin::Link(link) if link.retracts);
            directory_stages && !names_old_key && RowDirectory::lists(&plan, input)
        };
        let directory =
            plan.inputs.iter().any(moves).then(|| self.add(format!("{name}.directory"), Role::Directory, owner, &plan));
        let own = self.add(name.to_owned(), Role::Rule, owner, &plan);
        for (id, input) in plan.inputs_by_id() {
            let to = directory.filter(|_| moves(input)).unwrap_or(own);
            self.stages[own].entries.push(to);
            if let Origin::Link(link) = &input.origin {
                let from = self.rules().find(|(_, stage)| self.title(stage) == link.stage);
                let from = from.expect("the job file was checked").0;
                let hold_back = Millis(join::hold_back(&self.stages[from].plan).0.saturating_add(input.out_of_order.0));
                self.link(from, Link { output: link.output.clone(), to, kind: LinkKind::Input(own, id) }, hold_back);
            }
        }
        if let Some(directory) = directory {
            self.link(directory, Link { output: MAIN.to_owned(), to: own, kind: LinkKind::Routed }, Millis::ZERO);
        }
        for (output, fields) in plan.output_keys.iter().filter(|_| plan.retracts()) {
            let role = Role::Materializer { output: output.clone(), forgets_after: self.longest_ttl(own) };
            let to = self.add(format!("{name}.{output}{MATERIALIZER}"), role, owner, &plan);
            self.link(own, Link { output: output.clone(), to, kind: LinkKind::Keyed(fields.clone()) }, Millis::ZERO);
        }
    }

    /// Of this stage and those before it, which forget rows without withdrawing them.
    fn longest_ttl(&self, index: usize) -> Option<Millis> {
        let own = self.stages[index].plan.ttl();
        self.stages[index].upstream.iter().map(|from| self.longest_ttl(*from)).fold(own, Option::max)
    }

    /// The stages of the job file, in its order, each with its index here.
    pub fn rules(&self) -> impl Iterator<Item = (usize, &Stage)> {
        self.stages.iter().enumerate().filter(|(_, stage)| stage.role == Role::Rule)
    }

    pub fn reader_keeps_directory(&self, index: usize) -> bool {
        !self.directory_stages && self.stages[index].name.is_empty()
    }

    /// The index of a stage that another node has named, unless the job has had it and no longer does.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let index = self.stages.iter().position(|stage| stage.name == name);
        let is_known = index.is_some() || self.plan.retired_stages.iter().any(|retired| retired == name);
        ensure!(is_known, Transient(format!("another node has a stage `{name}`, which this one has yet to hear of")));
        Ok(index)
    }

    /// For each input whose records go from the reader to this stage: the job's input, and whether nothing
    /// earlier reads that.
    pub fn sources_through(&self, entry: usize) -> BTreeMap<InputId, (InputId, bool)> {
        let mut read = BTreeSet::new();
        let all = self.stages.iter().flat_map(|stage| {
            // Records that were on their way when their input was removed still reach their shards.
            let removed = stage.plan.inputs_by_id().filter_map(|(own, input)| match input.origin {
                Origin::Removed(source) if stage.role == Role::Rule => Some((source?, own)),
                _ => None,
            });
            stage.sources().chain(removed).map(|(source, own)| (stage.entries[own.index()], source, own))
        });
        let marked = all.map(|(to, source, own)| (to, (own, (source, read.insert(source)))));
        marked.filter(|(to, _)| *to == entry).map(|(_, input)| input).collect()
    }

    /// How far the watermark of the stage `to` trails that of an earlier one.
    pub fn lag_between(&self, from: usize, to: usize) -> Millis {
        match self.stages[to].lag {
            endless @ Millis(i64::MAX) => endless,
            lag => Millis(lag.0 - self.stages[from].lag.0),
        }
    }

    pub fn has_links(&self) -> bool {
        self.stages.len() > 1
    }

    /// The name in the job under which the rows of a stage's output are written, unless they only go to later stages.
    pub fn published_as(&self, index: usize, output: &str) -> Option<String> {
        let Stage { role, owner, plan, links, .. } = &self.stages[index];
        let mut links = links.iter().filter(|link| link.output == output);
        match role {
            Role::Directory => None,
            Role::Materializer { output, .. } => Some(self.plan.output_name(*owner, output)),
            Role::Rule if links.any(|link| matches!(link.kind, LinkKind::Keyed(_))) => None,
            Role::Rule => plan.publishes(output).then(|| self.plan.output_name(*owner, output)),
        }
    }

    /// Whether a stage's rows are the job's as they are.
    pub fn publishes_directly(&self, index: usize) -> bool {
        let Stage { role, owner, plan, links, .. } = &self.stages[index];
        *role == Role::Rule
            && links.is_empty()
            && plan.output_keys.is_empty()
            && plan.output_formats.is_empty()
            && self.plan.output_name(*owner, MAIN) == MAIN
    }

    pub fn settings(&self, index: usize) -> Settings {
        let (stage, direct) = (&self.stages[index], self.publishes_directly(index));
        let own = Settings::of(&stage.plan);
        // Later stages need the rows from before `emit-from` too, so it applies where rows leave the job.
        let own = Settings { times_rows: !direct, emit_from: own.emit_from.filter(|_| direct), ..own };
        match stage.role {
            Role::Rule => own,
            _ => Settings {
                delivery: Delivery::Arrival,
                on_error: OnError::Pause,
                row_bytes: usize::MAX,
                keys_are_rows: true,
                ..own
            },
        }
    }

    /// The rule of a stage that the job file only implies.
    pub fn implied_rule(&self, index: usize) -> Option<Box<dyn Rule>> {
        let stage = &self.stages[index];
        match &stage.role {
            Role::Rule => None,
            Role::Directory => Some(Box::new(DirectoryRule::new(&stage.plan, self.stages[index + 1].lag))),
            Role::Materializer { forgets_after, output } => {
                let format = stage.plan.output_formats.get(output);
                Some(Box::new(Materializer::new(
                    *forgets_after,
                    format.is_some_and(|own| own.value == Serialization::Debezium),
                )))
            }
        }
    }
}

impl Stage {
    /// The first call registers their schemas.
    pub fn encoders(&self) -> Result<Arc<RowEncoders>> {
        if let Some(known) = self.encoders.get() {
            return Ok(known.clone());
        }
        let mut encoders = encode::encoders(&self.plan)?;
        encoders.values_mut().try_for_each(RowEncoder::register)?;
        Ok(self.encoders.get_or_init(|| encoders.into()).clone())
    }

    pub fn is_materializer(&self) -> bool {
        matches!(self.role, Role::Materializer { .. })
    }

    /// The job's input that each of this stage's inputs reads, if it reads one.
    pub fn sources(&self) -> impl Iterator<Item = (InputId, InputId)> {
        self.plan.inputs_by_id().filter(|_| self.role == Role::Rule).filter_map(|(own, input)| match input.origin {
            Origin::Source(source, _) => Some((source, own)),
            Origin::Link(_) | Origin::Removed(_) => None,
            _ => Some((own, own)),
        })
    }
}

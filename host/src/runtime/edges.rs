//! Connects a job to its topics and files.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::handle::JobSpec;
use crate::commit::{Commit, Committer, Restoring};
use crate::files::{self, FileCommitter, FileOutputs};
use crate::job::{Destination, Origin, Plan};
use crate::kafka::{SourceOptions, TopicCommitter, TopicSource};
use crate::model::{DEAD_LETTER, LATE, Log, MAIN, Partition, PartitionId, Position, Source};
use crate::state::{Changes, Store};

struct AllInputs {
    unannounced_files: Vec<Box<dyn Partition>>,
    topics: Option<TopicSource>,
}

impl Source for AllInputs {
    fn discover(&mut self) -> Result<Vec<Box<dyn Partition>>> {
        let mut found = std::mem::take(&mut self.unannounced_files);
        if let Some(topics) = &mut self.topics {
            found.extend(topics.discover()?);
        }
        Ok(found)
    }
}

/// Opens all of a job's inputs where reading is to go on.
pub fn open_source(
    plan: &Plan,
    positions: &BTreeMap<PartitionId, Position>,
    options: SourceOptions,
    log: &Log,
) -> Result<Box<dyn Source>> {
    let (topics, files): (Vec<_>, _) = plan
        .inputs_by_id()
        .filter(|(_, input)| !input.is_removed())
        .partition(|(_, input)| matches!(input.origin, Origin::Topic(_)));
    let open_file = |(id, input)| {
        files::open(id, input, &plan.limits, positions.get(&PartitionId { input: id, number: 0 }).copied())
    };
    let unannounced_files = files.into_iter().map(open_file).collect::<Result<_>>()?;
    let topics = (!topics.is_empty()).then(|| TopicSource::open(plan, &topics, positions, options, log.clone()));
    Ok(Box::new(AllInputs { unannounced_files, topics: topics.transpose()? }))
}

pub(super) fn open_committer(spec: &JobSpec) -> Result<Box<dyn Committer>> {
    let JobSpec { plan, routes, store, durable, log, .. } = spec;
    let mut expected = spec.rules.outputs();
    expected.extend([MAIN, LATE, DEAD_LETTER].map(str::to_owned).into_iter().chain(plan.outputs.keys().cloned()));
    expected.sort();
    expected.dedup();
    refuse_clashing_files(spec, &expected)?;
    let files = FileOutputs::new(routes.clone(), expected, store.clone(), *durable, log.clone());
    if !routes.reach_a_topic() {
        return Ok(Box::new(FileCommitter::new(files, store.clone(), *durable)));
    }
    let topics = TopicCommitter::new(plan, routes.clone(), store.clone(), log.clone())?;
    Ok(Box::new(TopicsAndFiles { topics, files, store: store.clone(), durable: *durable }))
}

/// `--out` can name a folder in which an output would overwrite an input or another output.
fn refuse_clashing_files(spec: &JobSpec, outputs: &[String]) -> Result<()> {
    let identify = |path: &std::path::Path| path.canonicalize().or_else(|_| std::path::absolute(path));
    let mut users = BTreeMap::new();
    for input in &spec.plan.inputs {
        if let Origin::File(path) = &input.origin {
            users.insert(identify(path)?, format!("input `{}`", input.name));
        }
    }
    for output in outputs {
        let Destination::File(path) = spec.routes.of(output) else { continue };
        let other = users.insert(identify(&path)?, format!("output `{output}`"));
        ensure!(
            other.is_none() || path.metadata().is_ok_and(|found| !found.is_file()),
            "output `{output}` would overwrite {}, the file of {}; choose another `--out` folder",
            path.display(),
            other.unwrap_or_default()
        );
    }
    Ok(())
}

/// Files are written before the transaction, so after a crash their rows may repeat.
struct TopicsAndFiles {
    topics: TopicCommitter,
    files: FileOutputs,
    store: Arc<dyn Store>,
    durable: bool,
}

impl Committer for TopicsAndFiles {
    fn peek(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.topics.peek(key)
    }

    fn recover(&mut self, restoring: Restoring<'_>) -> Result<()> {
        self.topics.recover(restoring)?;
        self.files.recover()
    }

    fn commit(&mut self, commit: Commit) -> Result<()> {
        let lengths = self.files.write(&commit.outputs)?;
        if !lengths.is_empty() {
            self.store.write(&[&lengths], self.durable)?;
        }
        self.topics.commit(commit)
    }

    fn idle(&mut self) -> Result<()> {
        self.topics.idle()
    }

    fn is_throttled(&self) -> bool {
        self.topics.is_throttled()
    }

    fn replace(&mut self, rows: &mut dyn Iterator<Item = Result<Changes>>) -> Result<()> {
        self.topics.replace(rows)
    }
}

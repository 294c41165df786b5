//! Removing all that a job holds under some keys, and saying where else they may still be.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::LiveJob;
use super::repair::check_count;
use crate::format::spellings;
use crate::job::{Destination, Origin};
use crate::join::RowDirectory;
use crate::kafka;
use crate::model::Timestamp;
use crate::runtime::{Command, Edits, StoredDeadLetter};
use crate::savepoint::{KEPT_FOR_DEPLOYS, Reason, Savepoint};
use crate::shard::{Edit, KeyEdit};
use crate::state::Direction;

#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Erased {
    /// How many of the keys had state, timers or held records.
    pub keys: usize,
    /// The others.
    pub unknown: Vec<String>,
    pub dead_letters: usize,
    /// Each place that holds them or may, and until when.
    pub still_held: Vec<String>,
}

impl LiveJob {
    /// Erases the keys in one stage, or else in all.
    pub fn erase(&self, stage: Option<&str>, keys: &[String], by: &str) -> Result<Erased> {
        check_count(keys.len())?;
        ensure!(keys.iter().all(|key| !key.is_empty()), "a key cannot be empty");
        let stages = match stage {
            Some(_) => vec![self.plan().find_stage(stage)?],
            None => (0..self.plan().stage_names().len()).collect(),
        };
        let (spelt, mut done) = (BTreeSet::from_iter(keys.iter().flat_map(|key| spellings(key))), Erased::default());
        self.job.ask(Command::Flush)?;
        for key in keys {
            let found = stages.iter().find_map(|at| self.stage(*at).spelling_with_state(key).transpose());
            match found.transpose()? {
                Some(_) => done.keys += 1,
                None => done.unknown.push(key.clone()),
            }
        }
        let mut unreadable = 0;
        StoredDeadLetter::scan(self.store(), Direction::Ascending, |stored| {
            done.dead_letters += usize::from(stored.letter.key().is_some_and(|key| spelt.contains(key)));
            unreadable += usize::from(stored.letter.key().is_none());
            true
        })?;
        let edits = spelt.iter().map(|key| KeyEdit { key: key.clone(), edit: Edit::Erase }).collect();
        self.edit(Edits { stages, keys: edits, ..Edits::default() })?;
        self.job.spec.log.warn(format!("{by} has erased {} keys and {} dead letters", done.keys, done.dead_letters));

        let unknown =
            |what: &str, error: anyhow::Error| vec![format!("{what}, which could not be looked at: {error:#}")];
        done.still_held = self.savepoints_holding(&spelt).unwrap_or_else(|error| unknown("savepoints", error));
        done.still_held.extend(self.edges_holding().unwrap_or_else(|error| unknown("topics", error)));
        done.still_held.extend(self.parts_holding(unreadable));
        Ok(done)
    }

    fn savepoints_holding(&self, keys: &BTreeSet<Vec<u8>>) -> Result<Vec<String>> {
        self.finish_savepoints();
        let mut holding = Vec::new();
        for listed in self.savepoint_store.list()? {
            let until = match (listed.reason, self.savepoint_store.keep) {
                (Reason::Deploy, _) => format!(
                    "{KEPT_FOR_DEPLOYS} deploys have followed its own and no rollback needs it, or it is deleted"
                ),
                (Reason::Manual, Some(keep)) => format!("{keep} later ones have been taken by hand, or it is deleted"),
                (Reason::Manual, None) => "it is deleted".to_owned(),
            };
            if Savepoint::open(&listed.location)?.holds_any(keys)? {
                holding.push(format!("savepoint {}: until {until}", listed.location));
            }
        }
        Ok(holding)
    }

    fn edges_holding(&self) -> Result<Vec<String>> {
        let (plan, mut topics, mut files) = (self.plan(), Vec::new(), Vec::new());
        for output in self.outputs() {
            match self.job.spec.routes.of(&output) {
                Destination::Topic(topic) => topics.push(topic),
                Destination::File(path) if path.metadata().is_ok_and(|found| found.len() > 0) => files.push(path),
                _ => {}
            }
        }
        let read = plan
            .inputs
            .iter()
            .filter_map(|input| if let Origin::File(path) = &input.origin { Some(path.clone()) } else { None });
        let files = read.chain(files).map(|path| format!("file {}: until it is deleted", path.display()));
        let topics = plan.kafka.as_ref().map(|_| kafka::retentions(plan, &topics, Timestamp::now())).transpose()?;
        Ok(topics.into_iter().flatten().map(|(topic, until)| format!("topic {topic}: {until}")).chain(files).collect())
    }

    fn parts_holding(&self, unreadable: usize) -> Vec<String> {
        let stages = Vec::from_iter((0..self.plan().stage_names().len()).map(|position| self.plan().stage(position)));
        let has_directory =
            stages.iter().any(|stage| stage.inputs.iter().any(|input| RowDirectory::lists(stage, input)));
        let parts = [
            (unreadable > 0)
                .then(|| format!("{unreadable} kept dead letters that have no key: until later ones replace them")),
            has_directory
                .then(|| "the row directory, which notes each row's key: until the source deletes the row".to_owned()),
            stages.iter().any(|stage| stage.leaves_deleted_rows()).then(|| {
                "whatever has read the outputs, as not all of the job's rows can be retracted: for good".to_owned()
            }),
            (stages.len() > 1)
                .then(|| "stages that keep its rows under other keys: until those are retracted or erased".to_owned()),
            Some("the state folder's files: until they are next compacted".to_owned()),
        ];
        parts.into_iter().flatten().collect()
    }
}

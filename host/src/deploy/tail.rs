//! The latest rows of an output, read back from where they were written.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{LiveJob, Version};
use crate::job::{Destination, suggest};
use crate::model::{DEAD_LETTER, Payload, Row};
use crate::state::inspect::readable;
use crate::{files, kafka};

/// A page ends with the row that takes it past this, for each partition's share.
const PAGE_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct TailPage {
    /// As an output file has them. The oldest comes first.
    #[schema(value_type = Vec<Value>)]
    pub rows: Vec<Box<RawValue>>,
    /// Pass it as `from` to get the rows that follow.
    pub next: String,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct OutputView {
    pub name: String,
    /// The stage that writes it. Absent if the job has no stages, and for `dead-letter`.
    pub stage: Option<String>,
}

impl LiveJob {
    pub fn list_outputs(&self) -> Vec<OutputView> {
        let writer = |output: &String| {
            let mut stages = self.versions.stages.iter().filter(|own| !own.name.is_empty());
            let publishes = |version: Arc<Version>, at| version.published(self.plan(), at).contains(output);
            stages.rfind(|own| own.last_loaded().is_some_and(|version| publishes(version, own.position)))
        };
        let view = |name| OutputView { stage: writer(&name).map(|stage| stage.name.clone()), name };
        self.outputs().into_iter().map(view).collect()
    }

    /// Those of the version that the job started with, and of the one that it loaded last.
    pub(super) fn outputs(&self) -> BTreeSet<String> {
        let of_stages =
            self.versions.stages.iter().filter_map(|own| Some(own.last_loaded()?.published(self.plan(), own.position)));
        of_stages.flatten().chain(self.job.spec.rules.outputs()).chain([DEAD_LETTER.to_owned()]).collect()
    }

    /// Up to `max` committed rows: the latest, or those after an earlier page.
    pub fn tail(&self, output: &str, from: Option<&str>, max: usize) -> Result<TailPage> {
        let outputs = self.outputs();
        let outputs = Vec::from_iter(outputs.iter().map(String::as_str));
        ensure!(outputs.contains(&output), "the job has no output {output:?}; {}", suggest(output, &outputs));
        let from =
            from.map(|from| from.split_terminator(',').map(str::parse).collect::<Result<Vec<u64>, _>>()).transpose();
        let from = from.context("`from` must be the `next` of an earlier page")?;
        let (lines, next) = match self.job.spec.routes.of(output) {
            Destination::Topic(topic) => {
                let (records, next) = kafka::tail(self.plan(), &topic, from.as_deref(), (max, PAGE_BYTES))?;
                let line = |(key, value): &kafka::KeyValue| {
                    let (payload, mut line) =
                        (value.as_deref().map_or(Payload::Retraction(None), Payload::Value), Vec::new());
                    files::push_line(&Row { output, key: key.as_deref(), payload, headers: &[] }, &mut line);
                    line
                };
                (records.iter().map(line).collect(), next)
            }
            Destination::File(path) => {
                let from = from.map(|from| from.first().copied().unwrap_or(0));
                let read = files::tail(&path, from, (max, PAGE_BYTES));
                read.map(|(lines, next)| (lines, vec![next]))
                    .with_context(|| format!("cannot read {}", path.display()))?
            }
            Destination::Terminal => {
                bail!("`{output}` goes to the job's terminal and is not kept; run the job with --out")
            }
        };
        let next = Vec::from_iter(next.iter().map(u64::to_string)).join(",");
        Ok(TailPage { rows: lines.iter().map(|line: &Vec<u8>| readable(line.trim_ascii_end())).collect(), next })
    }
}

//! What a change of a job's shape will do, in the job file's words.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::job::Plan;
use crate::model::Log;
use crate::runtime::{Consequences, StoredShape};

/// A history is one row, so it keeps only this many of a deploy's changes.
const CHANGES_IN_HISTORY: usize = 12;

#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ShapePlan {
    pub changes: Vec<String>,
    pub kept: Vec<String>,
    pub starts_empty: Vec<String>,
    pub not_recovered: Vec<String>,
    /// It deletes state, which only a rollback with state brings back.
    pub discards_state: bool,
}

impl ShapePlan {
    pub(super) fn new(plan: &Plan, stored: &StoredShape, consequences: Consequences) -> Result<Self> {
        let Consequences { kept, starts_empty, mut not_recovered, discards_state } = consequences;
        let changes =
            stored.text.as_ref().map(|text| plan.definition.changes_from(text)).transpose()?.unwrap_or_default();
        let option_of = |change: &str| change.rsplit_once(": ").map_or(String::new(), |(label, _)| label.to_owned());
        if changes.iter().any(|change| option_of(change).ends_with(": where")) {
            not_recovered.push("records that the earlier `where` dropped. Those that it let through stay".to_owned());
        }
        Ok(Self { changes, kept, starts_empty, not_recovered, discards_state })
    }

    pub(super) fn summary(&self) -> Vec<String> {
        let more = self.changes.len().checked_sub(CHANGES_IN_HISTORY).filter(|more| *more > 0);
        self.changes
            .iter()
            .take(CHANGES_IN_HISTORY)
            .cloned()
            .chain(more.map(|more| format!("and {more} more")))
            .collect()
    }

    pub(super) fn tell(&self, log: &Log) {
        self.changes.iter().for_each(|change| log.info(format!("the job changes: {change}")));
        self.starts_empty.iter().for_each(|what| log.warn(format!("starts empty: {what}")));
        self.not_recovered.iter().for_each(|what| log.warn(format!("cannot be recovered: {what}")));
    }

    pub fn lines(&self) -> Vec<String> {
        let parts = [
            ("Changes", &self.changes),
            ("Kept", &self.kept),
            ("Starts empty", &self.starts_empty),
            ("Cannot be recovered", &self.not_recovered),
        ];
        let part = |(title, items): (&str, &Vec<String>)| {
            Vec::from_iter([format!("{title}:")].into_iter().chain(items.iter().map(|item| format!("  {item}"))))
        };
        parts.into_iter().filter(|(_, items)| !items.is_empty()).flat_map(part).collect()
    }
}

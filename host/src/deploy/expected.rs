//! A change may name what it was decided on, and is then refused if the job has moved on.

use anyhow::{Result, ensure};

use super::LiveJob;
use crate::runtime::Command;

/// The job, or its shadow, is not the one that a change expected.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(pub(super) String);

#[derive(Clone, Copy, Default)]
pub struct Expected<'a> {
    /// The one that the change is for.
    pub stage: Option<&'a str>,
    /// The version of that stage or of the whole job, or the number of the stage's deployment. Absent, any will do.
    pub running: Option<&'a str>,
}

impl LiveJob {
    /// A switch is refused if the history changes after it was prepared, so a check between the two leaves no gap.
    pub fn check_expected(&self, Expected { stage, running }: Expected<'_>) -> Result<()> {
        let Some(expected) = running else { return Ok(()) };
        self.job.ask(Command::Flush)?;
        let all = (0..self.plan().stage_names().len()).map(|position| self.stage(position).current());
        let all = all.collect::<Result<Vec<_>>>()?;
        let whole = self.plan().version_of(&Vec::from_iter(all.iter().map(|own| own.version.clone())));
        let own = match self.plan().find_plugin_stage(stage) {
            Ok(position) => Some(&all[position]),
            Err(_) if stage.is_none() => None,
            Err(error) => return Err(error),
        };
        let found = own.map_or(format!("version {whole:?}"), |own| {
            let note = own.note.as_ref().map_or(String::new(), |note| format!(": {note}"));
            format!("version {:?} (deployment {}, by {}{note})", own.version, own.number, own.by)
        });
        ensure!(
            expected == whole || own.is_some_and(|own| expected == own.version || expected.parse() == Ok(own.number)),
            Conflict(format!(
                "the job now runs {found}, and the change expected {expected:?}, so nothing was changed; look at its \
                 history, and decide again"
            ))
        );
        Ok(())
    }
}

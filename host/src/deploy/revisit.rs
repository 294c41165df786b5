//! Beginning and cancelling a walk over a stage's keys. Each is a deployment of the running version, so it is
//! committed, reaches every node and shows in the history as a deploy does.

use anyhow::{Result, ensure};

use super::switch::Prepared;
use super::{Deployment, Expected, LiveStage, Version, in_stage};
use crate::job::Plan;

/// Which of a deploy's stages it revisits, if it is asked to: those that can be, of which there must be one.
pub(super) fn choose<'a>(
    is_asked: bool,
    job: &Plan,
    versions: impl Iterator<Item = (usize, &'a Version)>,
) -> Result<Vec<usize>> {
    let (mut chosen, mut refusal) = (Vec::new(), None);
    for (position, version) in versions.filter(|_| is_asked) {
        let stage = job.stage(position);
        match in_stage(job.stage_names()[position], version.check_revisits(&stage)) {
            Ok(()) => chosen.push(position),
            Err(error) if refusal.is_none() || stage.runs_own_rule() => refusal = Some(error),
            Err(_) => {}
        }
    }
    refusal.filter(|_| chosen.is_empty()).map_or(Ok(chosen), Err)
}

impl LiveStage<'_> {
    /// Walks the keys that start with `prefix` in the background.
    pub fn start_revisit(&self, prefix: &str, expected: Expected<'_>, by: &str) -> Result<Deployment> {
        let _turn = self.live.changing.lock();
        let (current, max) = (self.settled_history()?.1, self.plan().limits.key_bytes);
        ensure!(prefix.len() <= max, "the prefix is longer than any key may be (`limits.key-size`)");
        self.versions.of(&current, &*self.store)?.check_revisits(self.plan())?;
        ensure!(
            !self.is_revisiting(&current),
            "a revisit is under way; wait for it, or end it with `mortise revisit --cancel`"
        );
        let prepared = self.prepare_revisit(Some(prefix), by)?;
        self.live.check_expected(expected)?;
        Ok(self.live.switch(vec![prepared], false)?.remove(0))
    }

    /// The keys that it has reached stay as it left them.
    pub fn cancel_revisit(&self, by: &str) -> Result<Deployment> {
        let _turn = self.live.changing.lock();
        ensure!(self.is_revisiting(&self.settled_history()?.1), "no revisit is under way");
        Ok(self.live.switch(vec![self.prepare_revisit(None, by)?], false)?.remove(0))
    }

    fn is_revisiting(&self, current: &Deployment) -> bool {
        let (Some(revisit), status) = (&current.revisit, self.live.job.status()) else { return false };
        let mut shown = status.revisits.iter().filter(|shown| shown.stage == self.name() && shown.id == revisit.number);
        !shown.any(|shown| shown.shards_done >= status.shards.len())
    }

    /// With no prefix, it cancels.
    pub(super) fn prepare_revisit(&self, prefix: Option<&str>, by: &str) -> Result<Prepared> {
        let (history, current) = (self.history()?, self.current()?);
        let note = match prefix {
            None => "revisit cancelled".to_owned(),
            Some("") => "revisit of all keys".to_owned(),
            Some(prefix) => format!("revisit of the keys that start with {prefix:?}"),
        };
        let (revisit, probation_until) = (prefix.map(|prefix| current.next_revisit(prefix)), current.probation_until);
        let deployment = Deployment { revisit, probation_until, ..current.repeated(by, note) };
        let rule = self.versions.rule_of(&deployment, history.previous(), &*self.store, self.live.workers)?;
        Ok(Prepared { stage: self.position(), base: current.id, deployment, candidate: None, rule })
    }
}

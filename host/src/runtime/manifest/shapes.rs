//! The shapes that a job has had, kept with its state. So every node of a cluster runs the same one, a restart goes
//! on with the one that was deployed, and a rollback can return to an earlier one.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::selections::Selections;
use super::{Consequences, Manifest};
use crate::job::{Claim, Plan};
use crate::model::wire::Damaged;
use crate::model::{ShardId, Timestamp};
use crate::runtime::Peek;
use crate::state::layout::{self, Table};
use crate::state::{Changes, Store};

const KEPT_SHAPES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct ShapeLog {
    /// Counts the changes of shape.
    revision: u32,
    /// The last one runs.
    digests: Vec<String>,
    first: Option<String>,
    /// The shape that the job file last had. A restart changes to the file's only if that is another.
    from_job_file: Option<String>,
    /// Of the shape that runs.
    #[serde(default)]
    selections: Selections,
}

/// What a job's last commit says of its shape. State of an earlier release has only the manifest.
#[derive(Clone, Debug, Default)]
pub struct StoredShape {
    pub manifest: Option<Manifest>,
    log: ShapeLog,
    /// Of the shape that runs.
    pub text: Option<String>,
}

/// The job cannot go on with the plan that it has. It must start again with one that is made for this state.
#[derive(Debug, thiserror::Error)]
#[error("the job is changing its shape; try again")]
pub struct Superseded(pub Box<StoredShape>);

fn text_key(digest: &str) -> Vec<u8> {
    layout::row_key(ShardId::CONTROL, Table::Shape, digest.as_bytes())
}

impl StoredShape {
    /// Of the row that every change of shape changes.
    pub fn key() -> [u8; 3] {
        layout::table_prefix(ShardId::CONTROL, Table::Shape)
    }

    pub fn load(store: &dyn Store) -> Result<Self> {
        Self::read(&mut |key| store.get(key))
    }

    pub fn read(peek: Peek<'_>) -> Result<Self> {
        let manifest = peek(&Manifest::key())?.map(|row| Manifest::decode(&row)).transpose()?;
        let log = peek(&Self::key())?.map(|row| serde_json::from_slice::<ShapeLog>(&row).map_err(|_| Damaged));
        let log = log.transpose()?.unwrap_or_default();
        let text = log.digests.last().map(|digest| Self::text_of(digest, peek)).transpose()?;
        Ok(Self { manifest, log, text })
    }

    pub fn text_of(digest: &str, peek: Peek<'_>) -> Result<String> {
        let row = peek(&text_key(digest))?.context("that shape of the job is no longer kept; deploy its job file")?;
        Ok(String::from_utf8(row).map_err(|_| Damaged)?)
    }

    pub fn digest(&self) -> Option<&str> {
        self.log.digests.last().map(String::as_str)
    }

    /// Whether the plan has the shape that the job had when its shapes were first kept.
    pub fn began_as(&self, plan: &Plan) -> bool {
        self.log.first.as_ref().is_none_or(|first| *first == plan.definition.digest)
    }

    /// Whether the job file's shape is nothing new. In a cluster, one node's file may be older than another's.
    pub fn has_seen(&self, file: &Plan) -> bool {
        let is_seen = |digest: &String| {
            self.log.from_job_file.as_ref() == Some(digest) || file.cluster && self.log.digests.contains(digest)
        };
        // An upgrade is no edit, and must not undo what was deployed over the script.
        is_seen(&file.definition.digest)
            || file.earlier_digest.as_ref().is_some_and(|earlier| is_seen(earlier) && self.digest() != Some(earlier))
    }

    /// The plan, with the right to follow this shape.
    pub fn claimed_by(&self, plan: &Plan, from_job_file: bool) -> Arc<Plan> {
        plan.claiming(Claim { replaces: Some(self.log.revision), from_job_file, at: Timestamp::now() })
    }

    fn manifest_for(&self, plan: &Plan) -> Result<(Manifest, Consequences)> {
        let fresh = || Ok((Manifest::of(plan.as_written(), None), Consequences::default()));
        self.manifest.as_ref().map_or_else(fresh, |stored| stored.after(plan, &self.log.selections))
    }

    /// The plan as it runs on this state, unless the state does not fit it.
    pub fn fit(&self, plan: &Plan) -> Result<(Arc<Plan>, Consequences)> {
        self.manifest_for(plan).map(|(manifest, consequences)| (manifest.arrange(plan).into(), consequences))
    }

    /// The rows to commit before the plan runs, if any.
    pub fn update(&self, plan: &Plan) -> Result<Changes> {
        let (digest, mut log, mut changes) = (&plan.definition.digest, self.log.clone(), Changes::default());
        let is_new = self.digest() != Some(digest);
        if is_new && self.digest().is_some() && plan.claim.replaces != Some(log.revision) {
            bail!(Superseded(self.clone().into()));
        }
        let manifest = self.manifest_for(plan)?.0;
        if manifest.arrange(plan) != *plan {
            bail!(Superseded(self.clone().into()));
        }
        if is_new {
            changes.put(&text_key(digest), plan.definition.text().as_bytes());
            log.push(digest, &mut changes);
        }
        log.selections = Selections::of(plan.as_written(), &manifest);
        if plan.claim.from_job_file {
            log.from_job_file = Some(digest.clone());
        }
        if self.manifest.as_ref() != Some(&manifest) {
            manifest.save(&mut changes);
        }
        if log != self.log {
            log.save(&mut changes);
        }
        Ok(changes)
    }

    /// The rows that make an earlier shape the one that runs, in a state that was saved while it did.
    pub fn return_to(&self, digest: &str, changes: &mut Changes) {
        let mut log = self.log.clone();
        log.push(digest, changes);
        // They are noted again when that shape starts.
        log.selections = Selections::default();
        log.save(changes);
    }
}

impl ShapeLog {
    fn push(&mut self, digest: &str, changes: &mut Changes) {
        self.revision += 1;
        self.first.get_or_insert_with(|| digest.to_owned());
        self.digests.retain(|known| known != digest);
        self.digests.push(digest.to_owned());
        let surplus = self.digests.len().saturating_sub(KEPT_SHAPES);
        self.digests.drain(..surplus).for_each(|old| changes.delete(&text_key(&old)));
    }

    fn save(&self, changes: &mut Changes) {
        changes.put(&StoredShape::key(), &serde_json::to_vec(self).expect("plain data always serialises"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{self, Context, Trust};

    #[test]
    fn a_script_that_only_an_upgrade_has_changed_leaves_a_deployed_shape_running() {
        let plan = |options: &str| {
            let text = format!("[[input]]\nname = 'a'\nfile = 'a.jsonl'\nkey = 'id'\ntimestamp = 'ts'\n{options}");
            job::parse(&text, &Context { file: "job.toml".into(), trust: Trust::Operator }).unwrap()
        };
        let (earlier, edited) = (plan("").definition.digest.clone(), plan("keep = 'id'"));
        let script = Plan { earlier_digest: Some(edited.definition.digest_without_keep()), ..edited.clone() };
        let running = |digest: &str| StoredShape {
            log: ShapeLog {
                digests: vec![digest.to_owned()],
                from_job_file: Some(earlier.clone()),
                ..ShapeLog::default()
            },
            ..StoredShape::default()
        };
        assert!(running("deployed").has_seen(&script));
        assert!(!running("deployed").has_seen(&edited) && !running(&earlier).has_seen(&script));
    }
}

//! A keyed output that passes from one stage to another. Its new writer learns the keys of the rows that stand, and
//! retracts those that a revisit has not replaced.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::rules::RuleFactory;
use crate::commit::{Commit, Committer};
use crate::graph::{self, Graph};
use crate::job::Inheritance;
use crate::model::{ShardId, Timestamp};
use crate::shard::{KeyEdit, Revisit, Shard};
use crate::state::{StageRows, Store, inspect};

const KEYS_AT_ONCE: usize = 20_000;
/// For the revisit's last rows to arrive. One that comes later follows its own retraction.
const GRACE: Duration = Duration::from_secs(5);

fn heirs(graph: &Graph) -> impl Iterator<Item = (usize, &Inheritance)> {
    let all = graph.plan.inheritances.iter();
    all.filter_map(|own| Some((graph.stages.iter().position(|stage| stage.name == own.heir)?, own)))
}

/// Comes before the earlier writer's rows are deleted, and before the shards run. So it can be repeated.
pub(super) fn hand_over(
    graph: &Graph,
    shards: &[ShardId],
    store: &Arc<dyn Store>,
    committer: &mut dyn Committer,
) -> Result<()> {
    for (index, Inheritance { heir, from, .. }) in
        heirs(graph).filter(|(_, own)| graph.plan.retired_stages.contains(&own.from))
    {
        let [old, new] = [from, heir].map(|name| StageRows(name).within(store, graph.plan.shards));
        let mut rule = graph.implied_rule(index).expect("an heir is a materializer");
        for id in shards {
            let mut place = Some(Vec::new());
            while let Some(first) = place {
                let inspect::Outdated { keys, next } =
                    inspect::outdated_keys(&*old, *id, &first, u32::MAX, KEYS_AT_ONCE)?;
                if !keys.is_empty() {
                    let mut shard = Shard::recover(*id, new.clone(), graph.settings(index))?;
                    for key in keys {
                        shard.edit(&mut *rule, &KeyEdit { key, edit: graph::inherit() }, Timestamp::now())?;
                    }
                    let changes = vec![StageRows(heir).wrap(shard.checkpoint().changes)];
                    committer.commit(Commit { changes, ..Commit::default() })?;
                }
                place = next;
            }
        }
    }
    Ok(())
}

/// Decides when each heir walks its keys, to retract the rows that are still inherited.
pub(super) struct Sweeps {
    graph: Arc<Graph>,
    /// The last of each stage of the job file.
    revisits: Vec<Option<Revisit>>,
    /// The heirs that have yet to begin.
    waiting: Vec<usize>,
    /// Since when no stage has been walking its keys.
    calm_since: Option<Instant>,
}

impl Sweeps {
    pub fn new(graph: &Arc<Graph>, rules: &[Arc<RuleFactory>]) -> Self {
        let (revisits, waiting) =
            (rules.iter().map(|rule| rule.revisit.clone()).collect(), heirs(graph).map(|(index, _)| index).collect());
        Self { graph: graph.clone(), revisits, waiting, calm_since: None }
    }

    pub fn switch(&mut self, stage: usize, rule: &RuleFactory) {
        (self.revisits[stage], self.calm_since) = (rule.revisit.clone(), None);
    }

    /// Whether every stage that had given the heir's rows has begun to give them all again.
    fn is_ready(&self, index: usize) -> bool {
        let is_revisited = |source: &String, since: Timestamp| {
            let revisits = self.graph.rules().filter(|(_, stage)| stage.name == *source);
            revisits
                .map(|(_, stage)| &self.revisits[stage.owner])
                .all(|own| own.as_ref().is_some_and(|own| own.prefix.is_empty() && own.began >= since))
        };
        self.waiting.contains(&index)
            && heirs(&self.graph)
                .any(|(heir, own)| heir == index && own.sources.iter().all(|source| is_revisited(source, own.at)))
    }

    /// Whether a commit is needed for one to begin.
    pub fn is_awaited(&self) -> bool {
        self.waiting.iter().any(|index| self.is_ready(*index))
    }

    pub fn committed(&mut self, is_revisiting: bool, now: Instant) {
        self.calm_since = (!is_revisiting).then(|| self.calm_since.unwrap_or(now));
    }

    /// The rule that this stage of the graph is to switch to, if its walk begins now.
    pub fn begin(&mut self, index: usize, now: Instant) -> Option<Arc<RuleFactory>> {
        if !self.is_ready(index) || self.calm_since.is_none_or(|since| now < since + GRACE) {
            return None;
        }
        self.waiting.retain(|other| *other != index);
        let once = Revisit { id: 1, prefix: Vec::new(), began: Timestamp::MIN };
        Some(RuleFactory::implied(&self.graph, index).revisiting(Some(once)))
    }
}

//! Which changes of a job its stored state can take, and what each of them costs.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};

use super::inputs::{self, InputManifest, Numbered, Removal};
use super::selections::Selections;
use super::{DIRECTORY, Manifest, Past, StageManifest};
use crate::job::{Inheritance, Join, JoinKind, Origin, Plan};
use crate::model::Millis;
use crate::state::layout::RESHAPED_FORMAT_VERSION;

/// What a change means for the job's state, in the job file's words.
#[derive(Clone, Debug, Default)]
pub struct Consequences {
    pub kept: Vec<String>,
    pub starts_empty: Vec<String>,
    pub not_recovered: Vec<String>,
    /// Only a savepoint has what it deletes.
    pub discards_state: bool,
}

/// Either what the stored state lacks for the change, or another reason to refuse it.
enum Refusal {
    NeedsNewState(String),
    Other(String),
}

impl From<String> for Refusal {
    fn from(difference: String) -> Self {
        Self::NeedsNewState(difference)
    }
}

struct Transition<'a> {
    old: &'a Manifest,
    /// As written, but with its first stage under the name that the state has for it.
    plan: &'a Plan,
    consequences: Consequences,
}

impl Manifest {
    /// What the manifest is once `plan` runs on the state that is stored under this one.
    pub(super) fn after(&self, plan: &Plan, selections: &Selections) -> Result<(Self, Consequences)> {
        let mut plan = plan.as_written().clone();
        if let Some(clash) =
            plan.script.as_ref().zip(self.script.as_ref()).and_then(|(new, old)| new.clash(old, &plan.name))
        {
            bail!(clash);
        }
        if let Some(first) = plan.stages.first_mut() {
            first.arrangement.is_unnamed = !self.has_stages() || self.stored_name(&first.name) == Some("");
        }
        if let Some(input) = self.listed_by_reader(&plan).filter(|_| plan.cluster) {
            bail!(
                "the job's state was begun without `cluster`, where one process tracks which key each row of `{input}` \
                 is under. Remove `cluster`, or start afresh with `mortise reset`"
            );
        }
        let other_script = match plan.script.is_some() && self.script.is_none() {
            true => ". If that state is another script's, give this one its own job with SET 'pipeline.name' = 'NAME'",
            false => "",
        };
        let mut transition = Transition { old: self, plan: &plan, consequences: Consequences::default() };
        let new = transition.manifest().and_then(|mut new| {
            selections.follow(&plan, &mut new, &mut transition.consequences)?;
            Ok(new)
        });
        let new = new.map_err(|refusal| match refusal {
            Refusal::Other(reason) => anyhow!("{reason}{other_script}"),
            Refusal::NeedsNewState(difference) => anyhow!(
                "the job does not fit its stored state: {difference}. Change it back, or start afresh with `mortise \
                 reset`. Or keep it running, and run the changed job beside it with another `name`, state folder and \
                 outputs, until that has caught up{other_script}"
            ),
        })?;
        Ok((new, transition.consequences))
    }
}

fn names(inputs: &[InputManifest], ids: impl IntoIterator<Item = usize>) -> String {
    Vec::from_iter(ids.into_iter().map(|id| inputs[id].name.as_str())).join(", ")
}

/// The stage of the job file that implies this one.
fn owner(stage: &StageManifest) -> String {
    stage.name.split('.').next().unwrap_or_default().to_owned()
}

fn live(inputs: &[InputManifest]) -> impl Iterator<Item = usize> {
    (0..inputs.len()).filter(|id| inputs[*id].is_live())
}

fn other_inputs(old: &[InputManifest], new: &Numbered) -> String {
    format!("the inputs were `{}` and are now `{}`", names(old, live(old)), names(&new.inputs, new.listed.clone()))
}

fn ttl_of(stage: &StageManifest) -> Option<Millis> {
    match stage.join.as_ref().map(|join| join.kind) {
        Some(JoinKind::Regular { ttl } | JoinKind::Latest { ttl }) => ttl,
        _ => stage.past.aggregate_ttl,
    }
}

/// The join without what may change.
fn kind_of(join: &Join) -> Join {
    let kind = match join.kind {
        JoinKind::Interval { .. } => JoinKind::Interval { lower: None, upper: None },
        JoinKind::Regular { .. } => JoinKind::Regular { ttl: None },
        JoinKind::Latest { .. } => JoinKind::Latest { ttl: None },
        fixed => fixed,
    };
    Join { kind, sides: join.sides }
}

impl Transition<'_> {
    fn manifest(&mut self) -> Result<Manifest, Refusal> {
        let (old, mut new) = (self.old, Manifest::of(self.plan, Some(self.old)));
        if old.shards != new.shards {
            let (old, new) = (old.shards, new.shards);
            return Err(format!("`shards` was {old} and is now {new} (only a savepoint can change it)").into());
        }
        let (old_rules, is_staged) = (old.rules(), new.has_stages());
        self.check_stages(&old_rules, &new.rules())?;
        let job = self.number_inputs(&old_rules, &new)?;
        let mut reconnected = Vec::new();
        for (position, stored_as) in (0..self.plan.stage_names().len()).map(|at| (at, self.plan.stored_name(at))) {
            let mut rule = new.rules().into_iter().find(|rule| rule.name == stored_as).expect("each stage has one");
            for input in &mut rule.inputs {
                *input = input.source().map_or(input.clone(), |at| input.clone().reading(job.listed[at.index()]));
            }
            let place = if is_staged { format!("in stage `{}`, ", rule.title()) } else { String::new() };
            let Some(before) = old_rules.iter().find(|before| before.name == stored_as) else {
                self.consequences.starts_empty.push(format!("stage `{}`, which gets rows from now on", rule.title()));
                reconnected.push(stored_as);
                new.replace(rule);
                continue;
            };
            let removal = if before.join.is_some() { Removal::ForGood } else { Removal::Resumable };
            let own = is_staged.then(|| inputs::number(&before.inputs, &rule.inputs, |_| removal, self.plan.claim.at));
            let own = own.transpose().map_err(|difference| format!("{place}{difference}"))?;
            let inputs = own.as_ref().unwrap_or(&job);
            reconnected.extend(inputs.has_changed().then_some(stored_as));
            let stage = self.plan.stage_alone(position);
            rule.past = self
                .follow_rule(before, &rule, inputs, (&stage, &place))
                .map_err(|difference| format!("{place}{difference}"))?;
            let title = if is_staged { format!(" of stage `{}`", rule.title()) } else { String::new() };
            self.consequences.kept.push(format!("the keys and timers{title}"));
            new.replace(StageManifest { inputs: inputs.inputs.clone(), ..rule });
        }
        new.inputs = job.inputs;
        new.inheritances = self.inheritances(&new);
        self.follow_implied_stages(&new, &reconnected)?;
        let gone = old.stages.iter().map(|stage| &stage.name).chain(&old.retired_stages);
        new.retired_stages = gone.filter(|name| !new.has(name) && !name.is_empty()).cloned().collect();
        let is_as_it_began = |rule: &StageManifest| {
            rule.title.is_none()
                && rule.past.earlier_ttls.is_empty()
                && rule.inputs.iter().all(InputManifest::is_as_it_began)
        };
        if !new.inheritances.is_empty()
            || !new.rules().iter().all(is_as_it_began)
            || !new.inputs.iter().all(InputManifest::is_as_it_began)
        {
            new.format = RESHAPED_FORMAT_VERSION;
        }
        Ok(new)
    }

    fn check_stages(&mut self, old: &[StageManifest], new: &[StageManifest]) -> Result<(), Refusal> {
        let only_in = |these: &[StageManifest], those: &[StageManifest]| {
            let lacking = these.iter().filter(|own| those.iter().all(|other| other.name != own.name));
            Vec::from_iter(lacking.map(|own| own.title().to_owned()))
        };
        let (added, removed) = (only_in(new, old), only_in(old, new));
        if let Some(first) = old.iter().find(|own| own.name.is_empty() && new.iter().all(|new| !new.name.is_empty())) {
            return Err(format!("its first stage was `{}`, which must stay the first", first.title()).into());
        }
        if let Some(gone) = removed.first().filter(|_| added == [""]) {
            return Err(
                format!("it had a stage `{gone}`, which is gone; to keep that alone, leave it a [[stage]]").into()
            );
        }
        if let (Some(added), Some(removed)) = (added.first(), removed.first()) {
            return Err(Refusal::Other(format!(
                "the job does not fit its stored state: it had no stage `{added}`, and its stage `{removed}` is gone. A \
                 stage's state is known by its name, so change that back. To drop one and begin another, make two changes"
            )));
        }
        self.consequences.discards_state |= !removed.is_empty();
        let lost = removed.iter().map(|name| format!("the state of stage `{name}`, which is deleted"));
        self.consequences.not_recovered.extend(lost);
        Ok(())
    }

    /// The job's own inputs.
    fn number_inputs(&mut self, old_rules: &[StageManifest], new: &Manifest) -> Result<Numbered, Refusal> {
        let mut old = self.old.inputs.clone();
        if new.has_stages() {
            for input in &mut old {
                *input = new
                    .inputs
                    .iter()
                    .find(|own| own.name == input.name)
                    .map_or(input.clone(), |own| input.with_keys_of(own));
            }
        } else if let Some(only) = old_rules.iter().find(|rule| rule.name.is_empty() && rule.title.is_some()) {
            for (id, input) in old.iter_mut().enumerate() {
                *input = match only.inputs.get(id) {
                    Some(own) if own.source().is_some_and(|source| source.index() == id) => own.in_place_of(input),
                    Some(_) => {
                        return Err(format!(
                            "stage `{}` has other inputs than the job; leave it a [[stage]]",
                            only.title()
                        )
                        .into());
                    }
                    None => input.dropped(),
                };
            }
        }
        let keeps_nothing_of =
            |rule: &StageManifest| rule.join.is_some() || new.rules().iter().all(|own| own.name != rule.name);
        let removal = |id: usize| {
            let reads =
                |input: &InputManifest| input.is_live() && input.source().is_some_and(|source| source.index() == id);
            let is_lost = old_rules.iter().any(|rule| rule.inputs.iter().any(reads) && keeps_nothing_of(rule));
            if is_lost { Removal::ForGood } else { Removal::Resumable }
        };
        let job = inputs::number(&old, &new.inputs, removal, self.plan.claim.at)?;
        let is_renamed =
            job.added.iter().any(|new| job.removed.iter().any(|old| job.inputs[*old].topic == job.inputs[*new].topic));
        if job.removed.len() == live(&old).count() {
            return Err(other_inputs(&old, &job).into());
        } else if is_renamed {
            let steps = "a renamed input would be read again; to replace one, add the new one first and remove the old one \
                         in a second change";
            return Err(format!("{} ({steps})", other_inputs(&old, &job)).into());
        }
        for (id, input) in job.listed.iter().zip(&self.plan.inputs) {
            let name = &input.name;
            if job.resumed.contains(id) {
                self.consequences.kept.push(format!("the place where input `{name}` stopped when it was removed"));
            } else if !job.added.contains(id) {
                self.consequences.kept.push(format!("how far input `{name}` has been read"));
            } else if matches!(input.origin, Origin::Topic(_))
                && !self.plan.definition.input_has(name, "start")
                && old.iter().all(|known| known.name != *name)
            {
                return Err(Refusal::Other(format!(
                    "input `{name}` is new to a job that has state, so it must say where it starts; give it start = \
                     \"earliest\", \"latest\" or a time"
                )));
            } else {
                self.consequences.starts_empty.push(format!(
                    "input `{name}`. Time waits until it has caught up, and its backlog is not late, but it meets only \
                     what the job still holds"
                ));
            }
        }
        Ok(job)
    }

    /// Checks one stage, and gives what its rows will show of its past. Fails with what differs.
    fn follow_rule(
        &mut self,
        old: &StageManifest,
        new: &StageManifest,
        inputs: &Numbered,
        (plan, place): (&Plan, &str),
    ) -> Result<Past, String> {
        let kind = new.join.as_ref().map(|join| join.kind);
        let is_wide = live(&old.inputs).count() > 2 && inputs.listed.len() > 2;
        let takes_other_inputs = match kind {
            Some(JoinKind::Latest { .. }) => inputs.listed[0] == 0,
            Some(JoinKind::Regular { .. }) => inputs.listed[0] == 0 && is_wide,
            Some(_) => false,
            None => plan.runs_own_rule() || plan.aggregate.is_none() && !plan.retracts(),
        };
        if !takes_other_inputs && (inputs.has_changed() || !inputs.listed.is_sorted()) {
            return Err(other_inputs(&old.inputs, inputs));
        } else if old.join.as_ref().map(kind_of) != new.join.as_ref().map(kind_of) {
            let [old, new] = [old, new].map(|own| own.join.as_ref().map_or("absent".to_owned(), Join::to_string));
            return Err(format!("`[join]` was {old} and is now {new}"));
        } else if old.aggregate != new.aggregate {
            let [old, new] = [old, new].map(|own| own.aggregate.as_deref().unwrap_or("none"));
            return Err(format!("the aggregates were {old} and are now {new}"));
        }
        let mut past = Past { aggregate_ttl: new.past.aggregate_ttl, ..old.past.clone() };
        past.lookups.extend(new.past.lookups.iter().filter(|name| !old.past.lookups.contains(name)).cloned());
        let loses_table = kind.is_some() && !inputs.removed.is_empty();
        if loses_table || old.join != new.join || ttl_of(old) != ttl_of(new) {
            past.earlier_ttls.push(ttl_of(old));
        }
        let Consequences { starts_empty, not_recovered, discards_state, .. } = &mut self.consequences;
        if loses_table {
            *discards_state = true;
            not_recovered.push(format!(
                "{place}the rows of `{}`, which are deleted",
                names(&inputs.inputs, inputs.removed.clone())
            ));
        }
        for added in inputs.added.iter().map(|id| &inputs.inputs[*id]).filter(|added| added.from.is_some()) {
            if added.source().is_none_or(|source| self.old.inputs.get(source.index()).is_some()) {
                starts_empty.push(format!("{place}input `{}`, which gets rows from now on", added.name));
            }
        }
        not_recovered.extend(losses(old, new).into_iter().map(|loss| format!("{place}{loss}")));
        Ok(past)
    }

    /// Those that still hold, and one for each keyed output that passes to another stage.
    fn inheritances(&mut self, new: &Manifest) -> Vec<Inheritance> {
        let (old, at) = (self.old, self.plan.claim.at);
        let mut all = Vec::from_iter(old.inheritances.iter().filter(|own| new.has(&own.heir)).cloned());
        for heir in new.stages.iter().filter(|stage| stage.key.is_some() && !old.has(&stage.name)) {
            let output = |stage: &StageManifest| stage.name.split('.').nth(1).map(str::to_owned);
            let is_gone =
                |own: &&StageManifest| own.key == heir.key && output(own) == output(heir) && !new.has(&own.name);
            let Some(from) = old.stages.iter().find(is_gone) else { continue };
            let rule_of = |stage| new.rules().into_iter().find(|rule| rule.name == owner(stage));
            let Some(source) = rule_of(from).or(rule_of(heir)) else { continue };
            self.consequences.starts_empty.push(format!(
                "output `{}`, which now comes from another stage. Its rows stand as they are, even if they are deleted, \
                 until `--revisit`, or `mortise revisit --stage {}`, replaces or retracts them",
                output(heir).unwrap_or_default(),
                source.title()
            ));
            let earlier =
                old.inheritances.iter().filter(|own| own.heir == from.name).flat_map(|own| own.sources.clone());
            let sources = BTreeSet::from_iter(earlier.chain([source.name])).into_iter().collect();
            all.push(Inheritance { heir: heir.name.clone(), from: from.name.clone(), sources, at });
        }
        all
    }

    /// `reconnected` are the stages whose inputs have changed. A keyed output may be added, since its stage learns
    /// each row at that row's next change.
    fn follow_implied_stages(&mut self, new: &Manifest, reconnected: &[&str]) -> Result<(), Refusal> {
        for stage in self.old.stages.iter().chain(&new.stages).filter(|stage| !stage.is_rule()) {
            let [before, after] = [self.old, new].map(|all| all.stages.iter().find(|own| own.name == stage.name));
            let output = stage.name.trim_start_matches('.').trim_end_matches(".key");
            let stays = new.rules().iter().any(|rule| rule.name == owner(stage));
            match [before, after].map(|own| own.map(|own| own.key.as_deref())) {
                [Some(Some(old)), Some(Some(new))] if old != new => {
                    return Err(format!("output `{output}` was keyed by `{old}` and now by `{new}`").into());
                }
                [Some(Some(_)), None] if new.inheritances.iter().any(|own| own.from == stage.name) => {}
                [Some(Some(key)), None] => self.consequences.not_recovered.push(format!(
                    "the rows that output `{output}` has under its `key`, {key}: they are no longer updated or retracted"
                )),
                [None, Some(Some(_))] if self.old.rules().iter().any(|rule| rule.name == owner(stage)) && new.inheritances.iter().all(|own| own.heir != stage.name) => {
                    self.consequences.not_recovered.push(format!(
                        "the rows that output `{output}` has from before it had a `key`: they stay under the keys that they had"
                    ));
                }
                [Some(None), None] | [None, Some(None)] if stays && !reconnected.contains(&&*owner(stage)) => {
                    let (verb, name) = (if after.is_some() { "now" } else { "no longer" }, stage.name.trim_end_matches(DIRECTORY));
                    let place = if name.is_empty() { String::new() } else { format!("in stage `{name}`, ") };
                    return Err(format!("{place}rows can {verb} move between keys, as `format`, `version` or `changes` has changed").into());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Manifest {
    fn replace(&mut self, rule: StageManifest) {
        match self.stages.iter_mut().find(|own| own.name == rule.name) {
            Some(own) => *own = rule,
            None => self.past = rule.past,
        }
    }
}

/// What other bounds, another `ttl` or a new lookup cannot bring back.
fn losses(old: &StageManifest, new: &StageManifest) -> Vec<String> {
    let bounds = |stage: &StageManifest| match stage.join.as_ref()?.kind {
        JoinKind::Interval { lower, upper } => {
            Some((lower.unwrap_or(Millis(i64::MIN)), upper.unwrap_or(Millis(i64::MAX))))
        }
        _ => None,
    };
    let mut losses = Vec::new();
    if let Some(((old_lower, old_upper), (lower, upper))) = bounds(old).zip(bounds(new)) {
        if lower < old_lower || upper > old_upper {
            losses.push("matches with records that the narrower bounds have already dropped, or kept apart".to_owned());
        }
        if lower > old_lower || upper < old_upper {
            losses.push("matches that only the wider bounds allowed, which stay emitted".to_owned());
        }
    }
    if let Some(ttl) = ttl_of(old).filter(|old| ttl_of(new).is_none_or(|new| new > *old)) {
        losses.push(format!("what the `ttl` of {ttl} has already dropped"));
    }
    let added = new.past.lookups.iter().filter(|name| new.join.is_some() && !old.past.lookups.contains(name));
    losses.extend(added.map(|name| format!("the result of lookup `{name}` for rows that were stored without it")));
    losses
}

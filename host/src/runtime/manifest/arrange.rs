//! Puts a plan's inputs, lookups and stages where the stored state has them.

use std::sync::Arc;

use super::inputs::{InputManifest, Removal};
use super::{Manifest, Past};
use crate::job::{Arrangement, Input, Lookup, LookupKey, Origin, Plan, Select, Selector, Start};
use crate::model::InputId;

impl Manifest {
    /// This must be the manifest that the plan runs under.
    pub fn arrange(&self, plan: &Plan) -> Plan {
        let written = plan.as_written();
        let mut plan = Plan { written: Some(Arc::new(written.clone())), ..written.clone() };
        plan.retired_stages.clone_from(&self.retired_stages);
        plan.inheritances.clone_from(&self.inheritances);
        let ids = place(&mut plan.inputs, &self.inputs, true);
        plan.arrangement = fit(&ids, &plan.inputs, (&mut plan.lookups, &mut plan.select), &self.past);
        for stage in &mut plan.stages {
            let stored = self.stages.iter().find(|own| own.is_rule() && own.title() == stage.name);
            let stored = stored.expect("the manifest was made for this plan");
            for input in &mut stage.inputs {
                if let Origin::Source(source, _) = &mut input.origin {
                    *source = ids[source.index()];
                }
            }
            let own = place(&mut stage.inputs, &stored.inputs, false);
            let arrangement = fit(&own, &stage.inputs, (&mut stage.lookups, &mut stage.select), &stored.past);
            stage.arrangement = Arrangement { is_unnamed: stored.name.is_empty(), ..arrangement };
        }
        plan
    }
}

/// Gives the id of each input as it was listed.
fn place(inputs: &mut Vec<Input>, stored: &[InputManifest], are_the_jobs: bool) -> Vec<InputId> {
    let (listed, mut ids) = (std::mem::take(inputs), Vec::new());
    for (id, own) in (0..).map(InputId).zip(stored) {
        let position = listed.iter().position(|input| own.is_live() && input.name == own.name);
        let source = if are_the_jobs { Some(id) } else { own.source() };
        let mut input = position.map_or_else(|| Input::removed(&own.name, source, id_of(own)), |at| listed[at].clone());
        (input.added_at, input.is_refiltered) = (own.added_at, own.refiltered);
        // The group's offsets are those of its namesake, whose rows are gone.
        if let Origin::Topic(topic) = &mut input.origin
            && topic.start == Start::Committed
            && stored.iter().any(|old| old.name == own.name && old.removed == Some(Removal::ForGood))
        {
            topic.start = Start::Earliest;
        }
        ids.extend(position.map(|at| (at, id)));
        inputs.push(input);
    }
    ids.sort_unstable();
    ids.into_iter().map(|(_, id)| id).collect()
}

/// Enough of a removed table's `id` to spell the keys of the rows that it was part of. An earlier stage's are lists.
fn id_of(removed: &InputManifest) -> Option<Selector> {
    let is_link = removed.from.is_some() && removed.source().is_none();
    let fields = removed.id.as_ref()?.split(", ").chain(is_link.then_some(""));
    Some(Selector::Fields(fields.map(|field| vec![field.to_owned()]).collect()))
}

fn fit(
    ids: &[InputId],
    inputs: &[Input],
    (lookups, select): (&mut [Lookup], &mut Option<Select>),
    past: &Past,
) -> Arrangement {
    let id_of =
        |lookup: &Lookup| past.lookups.iter().position(|name| *name == lookup.name).map_or(lookup.id, |id| id as u16);
    let lookup_ids = Vec::from_iter(lookups.iter().map(id_of));
    for (lookup, id) in lookups.iter_mut().zip(&lookup_ids) {
        (lookup.id, lookup.input) = (*id, ids[lookup.input.index()]);
        if let LookupKey::Computed(by) = &mut lookup.by {
            by.row.lookup_ids = Some(lookup_ids.clone());
        }
    }
    select.iter_mut().flat_map(|select| &mut select.from).for_each(|from| from.lookup_ids = Some(lookup_ids.clone()));
    let listed = (ids.len() < inputs.len() || !ids.is_sorted()).then(|| ids.to_vec());
    Arrangement { is_unnamed: false, listed, earlier_ttls: past.earlier_ttls.clone(), is_reselected: past.reselected }
}

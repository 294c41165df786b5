//! Sends a truncation to every shard, or says why the stage cannot take one.

use super::{Element, Next, Refusal, Target};
use crate::job::{Delivery, Input, JoinKind, Selector};
use crate::join::RowDirectory;
use crate::model::wire::Damaged;
use crate::model::{Extras, Record, ShardId};

/// By input.
pub(super) fn refusals(target: Target<'_>) -> Vec<Option<String>> {
    let (plan, entries) = (target.plan(), &target.graph.stages[target.index].entries);
    let in_a_stage =
        "the job keeps its rows; as a [[stage]] with an `id` that is not its `key`, the input's rows would be deleted";
    let refusal = |(side, input): (usize, &Input)| match plan.join.as_ref().map(|join| join.kind) {
        _ if entries[side] != target.index => None,
        Some(JoinKind::Regular { .. } | JoinKind::Latest { .. }) if plan.delivery == Delivery::Arrival => None,
        Some(JoinKind::Regular { .. } | JoinKind::Latest { .. }) => {
            Some("the job keeps its rows; with delivery = \"arrival\" they would be deleted")
        }
        Some(JoinKind::Temporal) if side == 1 => None,
        Some(_) => Some("this join has taken its rows as events, which stand"),
        None => {
            let is_keyed_by_id = input.key == Selector::Natural || input.id.as_ref().is_none_or(|id| *id == input.key);
            (RowDirectory::lists(plan, input) || !is_keyed_by_id).then_some(in_a_stage)
        }
    };
    plan.inputs
        .iter()
        .enumerate()
        .map(|input| refusal(input).map(|cause| format!("the table was truncated, and {cause}")))
        .collect()
}

/// Each copy has a key of its shard's, and so goes every way that a record does.
pub(super) fn broadcast(element: &Element<'_>, shards: u16, next: &mut Next<'_>) -> Result<(), Refusal> {
    let (mut extras, mut reached) = (Extras::decode(element.record.extras)?, vec![false; shards.into()]);
    for number in 0_u64.. {
        let key = format!("truncation {number}").into_bytes();
        // Like a snapshot row, it is never late.
        let record = Record { key: &key, id: &key, snapshot: true, ..element.record };
        let shard = ShardId::of(&next.context.exchange_key(&record), shards);
        if !std::mem::replace(&mut reached[shard.index()], true) {
            let truncation = extras.facts.truncation.as_mut().ok_or(Damaged)?;
            (truncation.shard, truncation.shards) = (shard, shards);
            next.send(&Element { record: Record { extras: &extras.encode(), ..record }, keyed: true, ..*element })?;
        }
        if !reached.contains(&false) {
            break;
        }
    }
    Ok(())
}

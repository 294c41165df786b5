//! Makes one stage of inner and left joins of changing tables on one key, so that no row between them is stored.

use super::conditions::is_early;
use super::stage::{Input, Join, Operator, Origin, Stage, of_input, substitute};
use crate::expression::{Checked, Expr, Op};
use crate::job::{JoinKind, JoinType};

/// The join, if it could be a part of such a stage.
fn mergeable<'s>(stage: &'s Stage<'_>) -> Option<&'s Join> {
    let Operator::Join(join @ Join { kind: JoinKind::Regular { ttl: None }, .. }) = &stage.operator else {
        return None;
    };
    let is_plain = |input: &Input<'_>| {
        input.changes() && input.windows.is_none() && !input.key.is_empty() && input.filters.iter().all(is_early)
    };
    let is_by_key_alone = join.sides == JoinType::Inner || join.sides == JoinType::Left && join.on.is_empty();
    (is_by_key_alone && stage.inputs.iter().all(is_plain)).then_some(join)
}

/// For each part of the earlier join's key, the position of the part of `link`'s that equals it.
fn key_order(link: &Input<'_>, earlier: &Stage<'_>) -> Option<Vec<usize>> {
    let parts = link.key.iter().map(|part| earlier.inline(part).ok()).collect::<Option<Vec<_>>>()?;
    let is_part = |value: &Expr, part: usize| {
        // USING leaves a COALESCE of the two sides.
        let value =
            std::iter::successors(Some(value), |value| value.args.first().filter(|_| value.op == Op::Coalesce)).last();
        (0..earlier.inputs.len())
            .any(|input| earlier.always_has(input) && value == Some(&of_input(&earlier.inputs[input].key[part], input)))
    };
    let order = (0..earlier.inputs[0].key.len()).map(|part| parts.iter().position(|value| is_part(value, part)));
    order.collect::<Option<Vec<_>>>().filter(|order| (0..parts.len()).all(|part| order.contains(&part)))
}

pub fn merge(stage: &mut Stage<'_>) -> Checked<()> {
    let link = &stage.inputs[0];
    let earlier = link
        .producer()
        .filter(|earlier| link.filters.is_empty() && !earlier.is_volatile && mergeable(earlier).is_some());
    let Some(order) = mergeable(stage).and(earlier).and_then(|earlier| key_order(link, earlier)) else { return Ok(()) };
    let (Origin::Stage(earlier), mut last) = (stage.inputs.remove(0).origin, stage.inputs.remove(0)) else {
        return Ok(());
    };
    let optional = Vec::from_iter((0..earlier.inputs.len()).filter(|input| !earlier.always_has(*input)));
    let Stage { operator: Operator::Join(before), inputs, filters, columns, .. } = *earlier else { return Ok(()) };
    let (Operator::Join(join), position) = (&mut stage.operator, inputs.len()) else { return Ok(()) };
    stage.filters.append(&mut join.on);
    for value in stage.columns.values_mut().chain(&mut stage.filters) {
        let moved = value.replaced(&mut |part| matches!(part.op, Op::Read(1, _)).then(|| of_input(part, position)));
        *value = substitute(&moved, |input, column| (input == 0).then(|| &columns.0[column].value))?;
    }
    stage.filters.splice(..0, before.on.into_iter().chain(filters));
    join.optional = optional.into_iter().chain((join.sides == JoinType::Left).then_some(position)).collect();
    join.sides = if join.optional.is_empty() { JoinType::Inner } else { JoinType::Left };
    last.key = order.into_iter().map(|part| last.key[part].clone()).collect();
    stage.inputs = inputs.into_iter().chain([last]).collect();
    Ok(())
}

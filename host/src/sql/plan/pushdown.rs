//! Moves each filter as far towards the tables as it can go.

use super::conditions::{conjuncts, fails_without, is_early, only_input};
use super::group;
use super::stage::{Aggregate, Input, Join, Operator, Origin, Stage, for_input, of_input};
use crate::expression::{Checked, Expr, Part};
use crate::job::JoinType;

/// From the stage to its inputs, and from those into the stages before.
pub fn push_filters(stage: &mut Stage<'_>) -> Checked<()> {
    if matches!(stage.operator, Operator::Aggregate(Aggregate { keep: Some(_), .. })) {
        group::take_first_row_filter(stage)?;
    }
    let (filters, inputs) = (&mut stage.filters, &mut stage.inputs);
    match &mut stage.operator {
        Operator::Join(join) => of_join(join, filters, inputs),
        Operator::Select(_) => {
            let is_of_record = |filter: &mut Expr| {
                !filter.is_volatile() && filter.reads().all(|(_, part)| !matches!(part, Part::Element | Part::Ordinal))
            };
            for filter in filters.extract_if(.., is_of_record) {
                for (position, input) in inputs.iter_mut().enumerate() {
                    input.filters.extend(conjuncts(of_input(&for_input(&filter, position), 0)));
                }
            }
        }
        Operator::Aggregate(_) | Operator::Rule(_) => {}
    }
    inputs.iter_mut().try_for_each(into_producer)
}

fn of_join(join: &mut Join, filters: &mut Vec<Expr>, inputs: &mut [Input<'_>]) {
    narrow(join, filters);
    // A filter would take a version away, and so let the one before it stand.
    let (outer, takes_filters) = (join.sides.outer(), [true, join.as_of.is_none()]);
    let only_keeps_matches = |input: usize| !outer[input] || join.sides == JoinType::Semi;
    for (conditions, may_move) in [(filters, [!outer[1], !outer[0]]), (&mut join.on, [0, 1].map(only_keeps_matches))] {
        let target = |condition: &Expr| {
            only_input(condition).filter(|input| may_move[*input] && takes_filters[*input] && !condition.is_volatile())
        };
        conditions.retain(|condition| {
            target(condition).map(|input| inputs[input].filters.push(of_input(condition, 0))).is_none()
        });
    }
}

/// Drops the outer rows that `WHERE` would drop anyway. In an inner join, `WHERE` is the same as `ON`.
fn narrow(join: &mut Join, filters: &mut Vec<Expr>) {
    let keeps =
        |input: usize| join.sides.outer()[input] && !filters.iter().any(|filter| fails_without(filter, 1 - input));
    join.sides = match (keeps(0), keeps(1)) {
        _ if !join.sides.gives_pairs() => join.sides,
        (true, true) => JoinType::Full,
        (true, false) => JoinType::Left,
        (false, true) => JoinType::Right,
        (false, false) => {
            join.on.append(filters);
            JoinType::Inner
        }
    };
}

fn into_producer(input: &mut Input<'_>) -> Checked<()> {
    let Origin::Stage(producer) = &mut input.origin else { return Ok(()) };
    for filter in std::mem::take(&mut input.filters) {
        let is_of_columns = is_early(&filter) && filter.reads().all(|(_, part)| matches!(part, Part::Column(_)));
        match producer.inline(&filter)? {
            own if is_of_columns && !own.is_volatile() && !matches!(producer.operator, Operator::Rule(_)) => {
                producer.filters.extend(conjuncts(own))
            }
            _ => input.filters.push(filter),
        }
    }
    Ok(())
}

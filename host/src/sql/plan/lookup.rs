//! A lookup join. The lookup is made where its key is read, and its result travels on as a column.

use super::conditions::{alike, equated, is_null_without, only_input};
use super::join::{restrict_items, unnested};
use super::relation;
use super::scope::Named;
use super::stage::{Aggregate, Input, Lookup, Operator, Origin, Stage, for_input, of_input, substitute};
use crate::expression::{AggregateKind, Aggregation, Checked, Expr, Fault, Op, Part, Type};
use crate::job::JoinType;

/// `on` is over the columns of the two as inputs 0 and 1.
pub fn join<'a>(mut left: Stage<'a>, right: Stage<'a>, sides: JoinType, on: Vec<Expr>) -> Checked<Stage<'a>> {
    let (Input { origin: Origin::Table(scan), filters, windows: None, .. }, columns) = right.into_input(1) else {
        return Err(Fault::new(0, "a lookup join needs a table, or a view that only picks its rows and columns"));
    };
    if sides.outer()[1] {
        return Err(Fault::new(0, "FOR SYSTEM_TIME AS OF goes only with JOIN and LEFT JOIN"));
    }
    let (table, of_table) =
        (scan.table, |expr: &Expr| substitute(expr, |input, at| (input == 1).then(|| &columns.0[at].value)));
    let mut on = on
        .iter()
        .map(of_table)
        .chain(filters.iter().map(|filter| Ok(of_input(filter, 1))))
        .collect::<Checked<Vec<_>>>()?;
    let fields = Vec::from_iter(table.fields());
    let field_of = |expr: &Expr| fields.iter().position(|(at, ..)| expr.op == Op::Read(1, Part::Column(*at)));
    let key_name = |condition: &Expr| Some(fields[field_of(equated(condition)?.1)?].1);
    let is_unique = !table.primary_key.is_empty()
        && table.primary_key.iter().all(|name| on.iter().any(|own| key_name(own) == Some(name)));
    let (mut keys, mut taken) = (Vec::new(), Vec::new());
    for condition in std::mem::take(&mut on) {
        let name = key_name(&condition)
            .filter(|name| !taken.contains(name) && (!is_unique || table.primary_key.iter().any(|own| own == name)));
        match name.zip(equated(&condition)) {
            Some((name, (by, column))) => {
                let [by, column] = alike(by, column);
                keys.push((left.inline(&by)?, of_input(&column, 0)));
                taken.push(name);
            }
            None => on.push(condition),
        }
    }
    if keys.is_empty() || table.is_change_stream() && !is_unique {
        let what = if keys.is_empty() { "a column" } else { "the whole primary key" };
        return Err(Fault::new(
            0,
            format!("a lookup join's ON must equate {what} of `{}` with a value", table.name.value),
        ));
    }
    let row_type = Type::Row(fields.iter().map(|(_, name, ty)| ((*name).to_owned(), (*ty).clone())).collect());
    let returns = if is_unique { row_type.clone() } else { Type::Array(row_type.clone().into()) };
    let found = attach(&mut left, Lookup { table, keys, returns })?;
    let mut row = left.columns.add_hidden(&table.name.value, found);
    if !is_unique {
        left = unnested(left, row, sides)?;
        row = left.columns.add_hidden("item", Expr::read(0, Part::Element, row_type));
    }
    let of_row = |expr: &Expr| {
        let expr =
            expr.replaced(&mut |part| field_of(part).map(|at| row.clone().then(Op::Member(at), part.ty.clone())));
        let reads_more = expr.reads().any(|(input, _)| input == 1);
        match reads_more {
            true => Err(Fault::new(0, format!("a lookup gives only the physical columns of `{}`", table.name.value))),
            false => Ok(expr),
        }
    };
    let (mut on, exists) =
        (on.iter().map(of_row).collect::<Checked<Vec<_>>>()?, row.clone().tested_for_null().negated());
    let mut stage = match (is_unique, sides) {
        (false, _) => restrict_items(left, std::mem::take(&mut on))?,
        (true, JoinType::Inner) => relation::filter(left, [exists.clone()].into_iter().chain(on.drain(..)).collect())?,
        _ => left,
    };
    if on.iter().any(Expr::is_volatile) {
        return Err(Fault::new(0, "this join cannot call a plugin or the clock in ON; move that to WHERE"));
    }
    for column in &columns.0 {
        let value = column.value.clone().and_then(|value| {
            let needs_row = sides == JoinType::Left && !is_null_without(&value, 1);
            let guard = Expr::all(needs_row.then(|| exists.clone()).into_iter().chain(on.clone()).collect());
            stage.inline(&guard.into_iter().fold(of_row(&value)?, Expr::only_if))
        });
        stage.columns.0.push(Named { value, ..column.clone() });
    }
    Ok(stage)
}

/// Makes the lookup, whose keys are over the stage's inputs, in the stage that reads them from a table. Gives its result.
fn attach<'a>(stage: &mut Stage<'a>, lookup: Lookup<'a>) -> Checked<Expr> {
    let refusal = || {
        let needs = "a lookup's key must be computed from the columns of one table, with no aggregate, window, UNNEST or plugin";
        Fault::new(
            0,
            format!(
                "{needs}; look it up before those, or join a change stream of `{}` instead",
                lookup.table.name.value
            ),
        )
    };
    let with_keys = |map: &dyn Fn(&Expr) -> Checked<Expr>| -> Checked<Lookup<'a>> {
        let keys = lookup.keys.iter().map(|(by, column)| Ok((map(by)?, column.clone())));
        Ok(Lookup { keys: keys.collect::<Checked<_>>()?, ..lookup.clone() })
    };
    let ty = lookup.returns.clone();
    if matches!(stage.operator, Operator::Select(_)) && stage.inputs.len() > 1 {
        let of_each = |(position, input)| {
            Ok(of_input(&attach_to(input, with_keys(&|by| Ok(of_input(&for_input(by, position), 0)))?)?, position))
        };
        return Ok(Expr {
            op: Op::OfInput,
            args: stage.inputs.iter_mut().enumerate().map(of_each).collect::<Checked<_>>()?,
            ty,
        });
    }
    let keys = Expr::test(Op::And, lookup.keys.iter().map(|(by, _)| by.clone()).collect());
    let is_of_record = !keys.is_volatile()
        && !keys.has(|op| matches!(op, Op::Aggregate(_)))
        && keys
            .reads()
            .all(|(_, part)| matches!(part, Part::Column(_) | Part::Rowtime | Part::Present | Part::Lookup(_)));
    let is_there = |input: &usize| stage.always_has(*input) || keys.args.iter().any(|by| is_null_without(by, *input));
    let position = only_input(&keys).filter(|input| is_of_record && is_there(input)).ok_or_else(refusal)?;
    let found = of_input(&attach_to(&mut stage.inputs[position], with_keys(&|by| Ok(of_input(by, 0)))?)?, position);
    match stage.operator {
        Operator::Rule(_) => Err(refusal()),
        Operator::Aggregate(Aggregate { keep: None, .. }) => {
            let last =
                Aggregation { kind: AggregateKind::Last, distinct: false, keeps_nulls: true, descending: Vec::new() };
            Ok(Expr { op: Op::Aggregate(last), args: vec![found, Expr::boolean(true)], ty })
        }
        _ => Ok(found),
    }
}

fn attach_to<'a>(input: &mut Input<'a>, mut lookup: Lookup<'a>) -> Checked<Expr> {
    match &mut input.origin {
        Origin::Table(scan) => {
            let found = Expr::read(0, Part::Lookup(scan.lookups.len()), lookup.returns.clone());
            scan.lookups.push(lookup);
            Ok(found)
        }
        Origin::Stage(producer) => {
            let name = &lookup.table.name.value;
            for (by, _) in &mut lookup.keys {
                *by = producer.inline(by)?;
            }
            let found = attach(producer, lookup)?;
            Ok(producer.columns.add_hidden(name, found))
        }
    }
}

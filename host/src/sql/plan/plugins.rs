//! Plugins in a query. A stage runs one, so each scalar function gets a stage that does nothing else but select.

use super::conditions::is_early;
use super::relation::Place;
use super::scope::{Columns, Named};
use super::stage::{Input, Operator, Origin, Rule, Stage, of_input};
use crate::expression::{Checked, Expr, Fault, NodeBudget, Op, Part, Type, collect_bounded};
use crate::sql::read::{Column, ColumnSource, Returns, Rows, RuleCall, fault_at};

/// The names of the functions that it calls, the innermost first.
pub fn functions<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<String> {
    let mut names = Vec::new();
    for node in exprs.into_iter().flat_map(|expr| expr.nodes().into_iter().rev()) {
        if let Op::Plugin(signature) = &node.op
            && !names.contains(&signature.name)
        {
            names.push(signature.name.clone());
        }
    }
    names
}

/// Gives a stage that can take on these expressions, which are over its columns.
pub fn make_room<'a>(mut stage: Stage<'a>, exprs: &mut [&mut Expr]) -> Checked<Stage<'a>> {
    let is_random = |op: &Op| matches!(op, Op::Call(function) if function.is_volatile());
    if stage.is_volatile && !exprs.is_empty() && stage.columns.values_mut().any(|value| value.has(is_random)) {
        stage = stage.sealed();
    }
    loop {
        match &functions(exprs.iter().map(|expr| &**expr))[..] {
            [] => return Ok(stage),
            [only] => return Ok(able_to_call(stage, only)),
            _ => (stage, _) = hoist(stage, 0, exprs)?,
        }
    }
}

fn able_to_call<'a>(stage: Stage<'a>, function: &str) -> Stage<'a> {
    let has_no_other = functions(stage.expressions()).iter().all(|own| own == function);
    if matches!(stage.operator, Operator::Select(_)) && stage.inputs.len() == 1 && has_no_other {
        stage
    } else {
        stage.sealed()
    }
}

/// Makes columns of the stage of all the calls that read only it. The expressions read it as this input.
pub fn hoist_all<'a>(mut stage: Stage<'a>, input: usize, exprs: &mut [&mut Expr]) -> Checked<Stage<'a>> {
    loop {
        match hoist(stage, input, exprs)? {
            (more, true) => stage = more,
            (done, false) => return Ok(done),
        }
    }
}

/// Does so for one function, if there is one. What stands around a call goes with it, since it may guard the call.
fn hoist<'a>(stage: Stage<'a>, input: usize, exprs: &mut [&mut Expr]) -> Checked<(Stage<'a>, bool)> {
    let sole_function = |part: &Expr| {
        let is_own = part.reads().all(|(read, _)| read == input) && !part.has(|op| matches!(op, Op::Aggregate(_)));
        <[String; 1]>::try_from(functions([part])).ok().filter(|_| is_own).map(|[name]| name)
    };
    let mut calls = exprs.iter().flat_map(|expr| expr.nodes()).filter(|part| matches!(part.op, Op::Plugin(_)));
    let Some(function) = calls.find_map(sole_function) else { return Ok((stage, false)) };
    drop(calls);
    let (mut stage, mut fault, mut budget) = (able_to_call(stage, &function), None, NodeBudget::default());
    for expr in exprs {
        **expr = expr.replaced(&mut |part| {
            sole_function(part).filter(|own| *own == function && fault.is_none())?;
            let value = stage.inline(&of_input(part, 0)).and_then(|value| budget.admit(value));
            let value = value.map_err(|own| fault = Some(own)).ok()?;
            Some(of_input(&stage.columns.add_hidden(&function, value), input))
        });
    }
    fault.map_or_else(|| Ok((stage.sealed().bounded()?, true)), Err)
}

/// A keyed rule in `FROM`, and the stage that gives its rows their types.
pub fn rule<'a>(place: Place<'a, '_>, call: &'a RuleCall) -> Checked<Stage<'a>> {
    let (name, line) = (&call.function, call.function.span.start.line);
    let unknown = || Fault::unsupported(line, format!("the table function {}", name.value.to_uppercase()));
    let function = place.script.function(&name.value).ok_or_else(unknown)?;
    let Returns::Table(fields) = &function.returns else {
        return Err(fault_at(
            name,
            format!("`{}` returns a value; for a keyed rule, declare it with RETURNS TABLE (…)", name.value),
        ));
    };
    let (mut inputs, mut times) = (Vec::new(), Vec::new());
    for (_, argument) in &call.tables {
        if argument.partition.is_empty() {
            return Err(fault_at(name, "a rule's state is by key; write TABLE name PARTITION BY column"));
        }
        let stage = place.rows(&argument.rows)?;
        let stage = if is_as_stored(&stage, &argument.rows) { stage } else { stage.sealed() };
        let column = |name| stage.inline(&stage.columns.find(None, name)?);
        let key = collect_bounded(argument.partition.iter().map(column))?;
        let named = call.times.iter().map(column).reduce(Result::or);
        times.extend(named.transpose()?);
        inputs.push(Input { key, ..stage.into_input(0).0 });
    }
    if inputs.is_empty() {
        return Err(fault_at(name, format!("write {}(TABLE name PARTITION BY column)", name.value)));
    }
    let field =
        |(at, (name, ty)): (usize, &(String, Type))| Named::new(name, Ok(Expr::read(0, Part::Column(at), ty.clone())));
    let rowtime = times
        .first()
        .map(|time: &Expr| Expr::read(0, Part::Rowtime, Type::Timestamp { precision: 3, zoned: time.ty.is_zoned() }));
    let columns = Columns(fields.iter().enumerate().map(field).collect());
    let mut stage = Stage::new(line, Operator::Rule(Rule { function, call, times }), inputs, columns).sealed();
    rowtime.into_iter().for_each(|time| stage.columns.add("rowtime", Ok(time)));
    Ok(stage)
}

/// Whether the rows are those of a table that computes nothing but its time. A plugin then gets the records as they are.
fn is_as_stored(stage: &Stage<'_>, rows: &Rows) -> bool {
    let (Rows::Named(name), Origin::Table(scan)) = (rows, &stage.inputs[0].origin) else { return false };
    let is_stored = |(at, column): (usize, &Column)| {
        matches!(column.source, ColumnSource::Physical(_))
            || stage.columns.0[at]
                .value
                .as_ref()
                .is_ok_and(|value| matches!(value.op, Op::Read(_, Part::Rowtime | Part::Proctime)))
    };
    scan.table.name.value == name.value
        && stage.is_plain()
        && stage.filters.is_empty()
        && scan.table.columns.iter().enumerate().all(is_stored)
}

pub fn check_times(stage: &mut Stage<'_>) -> Checked<()> {
    let Operator::Rule(rule) = &stage.operator else { return Ok(()) };
    if stage.inputs.iter().flat_map(|input| &input.key).any(|part| !is_early(part)) {
        return Err(Fault::new(stage.line, "a rule cannot be partitioned by PROCTIME()"));
    }
    if let Some(part) = stage.inputs.iter().flat_map(|input| &input.key).find(|part| part.ty.has_parts()) {
        return Err(Fault::new(
            stage.line,
            format!("a rule cannot be partitioned by {}; use one of its parts", part.ty),
        ));
    }
    for (input, time) in stage.inputs.iter_mut().zip(&rule.times) {
        if input.changes() && input.producer().is_some() || input.go_by(time).is_none() {
            return Err(Fault::new(
                stage.line,
                "`on_time` and ORDER BY need a time attribute of each table; declare a WATERMARK for it",
            ));
        }
    }
    Ok(())
}

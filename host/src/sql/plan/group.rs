//! `GROUP BY`, `DISTINCT` and `ROW_NUMBER() = 1`, each of which is an aggregate stage.

use sqlparser::ast::{self, WindowSpec, WindowType};

use super::conditions::conjuncts;
use super::plugins;
use super::relation::{self, Items, Place};
use super::scope::{Columns, Named};
use super::stage::{Aggregate, Keep, Operator, Stage, Windows, substitute};
use crate::expression::{self, Checked, Expr, Fault, Grouping, NodeBudget, Op, Part, Type, Value, collect_bounded};
use crate::job::Window;
use crate::model::Millis;
use crate::sql::read::{Item, Select, Windowing};

/// Rows that an earlier window has made all have the time of that window's end, so this one holds just those.
pub const INSTANT: Window = Window::Sliding { size: Millis::ONE, slide: Millis::ONE, offset: Millis::ZERO };

/// Binds `GROUP BY`. If it names a window, as in `TUMBLE(t, …)`, this also gives the position of that window's start.
pub fn terms<'a>(
    place: Place<'a, '_>,
    select: &Select,
    mut stage: Stage<'a>,
) -> Checked<(Stage<'a>, Vec<Expr>, Option<usize>)> {
    let (mut by, mut windows, mut budget) = (Vec::new(), None, NodeBudget::default());
    for term in select
        .group_by
        .iter()
        .flat_map(|term| if let ast::Expr::Tuple(terms) = term { &terms[..] } else { std::slice::from_ref(term) })
    {
        let call = if let ast::Expr::Function(function) = term { expression::arguments(function) } else { None };
        let window = match call.as_ref().map(|(name, arguments)| (name.as_str(), &arguments[..])) {
            Some((name @ ("TUMBLE" | "HOP" | "SESSION"), [time, lengths @ ..])) => {
                Windowing::window(name, lengths)?.map(|window| (time, window))
            }
            _ => None,
        };
        match window {
            Some((time, window)) => windows = Some((place.names(&stage).value(time)?, window)),
            None => by.push(budget.admit(place.names(&stage).value(term)?)?),
        }
    }
    let Some((time, window)) = windows else { return Ok((stage, by, None)) };
    stage = plugins::hoist_all(stage, 0, &mut Vec::from_iter(&mut by))?;
    stage = relation::windowed(stage, Windows { line: select.line, time, window, partition: by.clone() }, true)?;
    let start = stage.columns.0.len() - 3;
    by.extend((start..start + 3).map(|position| stage.columns.at(position)).collect::<Checked<Vec<_>>>()?);
    Ok((stage, by, Some(start)))
}

/// Groups the rows if the query does, and gives the items over the stage's columns.
pub fn aggregate(
    stage: Stage<'_>,
    line: u64,
    by: Vec<Expr>,
    items: Items,
    having: Option<Expr>,
) -> Checked<(Stage<'_>, Items)> {
    let has_calls =
        items.iter().flat_map(|(_, value)| value).any(|value| value.has(|op| matches!(op, Op::Aggregate(_))));
    if by.is_empty() && having.is_none() && !has_calls {
        return Ok((stage, items));
    }
    let mut grouping = Grouping { by, calls: Vec::new() };
    let mut lift = |value: &Expr| {
        grouping.lift(value).map_err(|part| {
            let name = if let Part::Column(position) = part { &stage.columns.0[position].name } else { "a value" };
            Fault::new(line, format!("`{name}` is neither in GROUP BY nor within an aggregate; add it to one"))
        })
    };
    let items = items.into_iter().map(|(name, value)| Ok((name, Ok(lift(&value?)?)))).collect::<Checked<_>>()?;
    let having = having.as_ref().map(lift).transpose()?;
    Ok((relation::filter(grouped(stage, line, grouping)?, Vec::from_iter(having))?, items))
}

/// A stage whose columns are those of the grouping, which is over the columns of `stage`.
fn grouped(stage: Stage<'_>, line: u64, Grouping { mut by, mut calls }: Grouping) -> Checked<Stage<'_>> {
    let stage = plugins::hoist_all(stage, 0, &mut Vec::from_iter(by.iter_mut().chain(&mut calls)))?;
    let (input, from) = with_steady_terms(stage, &mut by)?.into_input(0);
    let inline = |expr: &Expr| substitute(expr, |_, position| Some(&from.0[position].value));
    let by = collect_bounded(by.iter().map(inline))?;
    let values = collect_bounded(by.iter().cloned().map(Ok).chain(calls.iter().map(inline)))?;
    let columns = Columns(values.into_iter().map(|value| Named::new("group", Ok(value))).collect());
    Ok(Stage::new(line, Operator::Aggregate(Aggregate { by, ..Aggregate::default() }), vec![input], columns))
}

/// A term that reads the clock is computed in an earlier stage, so that a row is withdrawn from the group that it joined.
fn with_steady_terms<'a>(mut stage: Stage<'a>, by: &mut [Expr]) -> Checked<Stage<'a>> {
    let mut budget = NodeBudget::default();
    for term in by {
        let value = budget.admit(stage.inline(term)?)?;
        if value.is_volatile() || value.reads().any(|(_, part)| part == Part::Proctime) {
            (*term, stage.is_volatile) = (stage.columns.add_hidden("group", value), true);
        }
    }
    Ok(stage)
}

pub fn distinct(stage: Stage<'_>) -> Checked<Stage<'_>> {
    let (line, names) = (stage.line, Vec::from_iter(stage.columns.0.iter().map(|column| column.name.clone())));
    let by = (0..names.len()).map(|position| stage.columns.at(position)).collect::<Checked<_>>()?;
    let mut stage = grouped(stage, line, Grouping { by, calls: Vec::new() })?;
    stage.columns.0.iter_mut().zip(names).for_each(|(column, name)| column.name = name);
    Ok(stage)
}

/// The window of `ROW_NUMBER() OVER (…)`.
pub fn row_number(expr: &ast::Expr) -> Option<&WindowSpec> {
    let ast::Expr::Function(ast::Function { name, over: Some(WindowType::WindowSpec(window)), .. }) = expr else {
        return None;
    };
    name.to_string().eq_ignore_ascii_case("ROW_NUMBER").then_some(window)
}

/// Keeps one row of each partition if an item is `ROW_NUMBER()`, and gives what stands for that number.
pub fn deduplicate<'a>(place: Place<'a, '_>, select: &Select, stage: Stage<'a>) -> Checked<(Stage<'a>, Option<Expr>)> {
    let mut windows =
        select.items.iter().filter_map(|item| if let Item::One(expr, _) = item { row_number(expr) } else { None });
    let Some(window) = windows.next() else { return Ok((stage, None)) };
    if windows.next().is_some() || !select.group_by.is_empty() || window.order_by.is_empty() {
        return Err(Fault::new(
            select.line,
            "ROW_NUMBER() needs an ORDER BY, and a query with no GROUP BY and no second ROW_NUMBER(); use a subquery",
        ));
    }
    let names = place.names(&stage);
    let mut by = collect_bounded(window.partition_by.iter().map(|term| names.value(term)))?;
    let mut order = expression::sort_terms(&window.order_by, &names)?;
    let stage =
        plugins::hoist_all(stage, 0, &mut Vec::from_iter(by.iter_mut().chain(order.iter_mut().map(|(term, _)| term))))?;
    let (input, mut columns) = with_steady_terms(stage, &mut by)?.into_input(0);
    let (is_last, inline) =
        (order[0].1, |expr: &Expr| substitute(expr, |_, position| Some(&columns.0[position].value)));
    let terms = collect_bounded(order.iter().map(|(term, _)| inline(term)))?;
    let order = terms.into_iter().zip(&order).map(|(term, (_, descends))| (term, *descends != is_last)).collect();
    let by = collect_bounded(by.iter().map(inline))?;
    let number = columns.add_hidden("number", Expr::read(0, Part::RowNumber, Type::BIGINT));
    let aggregate = Aggregate { by, keep: Some(Keep { is_last, order, is_sorted: false }), window: None };
    Ok((Stage::new(select.line, Operator::Aggregate(aggregate), vec![input], columns), Some(number)))
}

/// Takes the filter that lets only the first row of a partition pass, without which this would be a Top-N.
pub fn take_first_row_filter(stage: &mut Stage<'_>) -> Checked<()> {
    let is_first = |filter: &Expr| {
        let (Op::Compare(comparison), [a, b]) = (&filter.op, &filter.args[..]) else { return false };
        let passes = |number: i64| match (&a.op, &b.op) {
            (Op::Read(_, Part::RowNumber), Op::Literal(bound)) => Value::Integer(number).compare(bound),
            (Op::Literal(bound), Op::Read(_, Part::RowNumber)) => bound.compare(&Value::Integer(number)),
            _ => None,
        };
        [1, 2, i64::MAX].map(|number| passes(number).is_some_and(|order| comparison.holds(order)))
            == [true, false, false]
    };
    let filter = stage.filters.iter().position(is_first);
    stage.filters.remove(
        filter.ok_or_else(|| Fault::unsupported(stage.line, "Top-N, or ROW_NUMBER() without a WHERE that it is 1,"))?,
    );
    let one = Expr::integer(1).cast(Type::BIGINT);
    for value in stage.columns.values_mut().chain(&mut stage.filters) {
        *value = value.replaced(&mut |part| (part.op == Op::Read(0, Part::RowNumber)).then(|| one.clone()));
    }
    stage.filters = stage.filters.drain(..).flat_map(conjuncts).collect();
    Ok(())
}

/// Finds the stage's windows, and which order its rows need.
pub fn decide(stage: &mut Stage<'_>) -> Checked<()> {
    let (Operator::Aggregate(aggregate), input) = (&mut stage.operator, &mut stage.inputs[0]) else { return Ok(()) };
    let is_edge = |term: &Expr| matches!(term.op, Op::Read(_, part) if part.is_of_window());
    if let Some(windows) = input.windows.as_ref().filter(|_| aggregate.by.iter().any(is_edge)) {
        let reads = |term: &Expr, of_window| term.reads().any(|(_, part)| part.is_of_window() == of_window);
        if aggregate.by.iter().any(|term| reads(term, true) && reads(term, false)) {
            let problem = "a term of GROUP BY or DISTINCT cannot read both the window and another column";
            return Err(Fault::new(stage.line, format!("{problem}; compute it after grouping")));
        }
        aggregate.by.retain(|term| term.reads().next().is_none() || term.reads().any(|(_, part)| !part.is_of_window()));
        let is_by_partition = aggregate.by.iter().all(|term| windows.partition.contains(term))
            && windows.partition.iter().all(|term| aggregate.by.contains(term));
        if matches!(windows.window, Window::Session { .. }) && !is_by_partition {
            return Err(Fault::new(
                stage.line,
                "a SESSION must be grouped by its window and by just the columns of its PARTITION BY",
            ));
        }
        if input.changes() {
            return Err(Fault::new(
                stage.line,
                "a window cannot take updates and deletes; GROUP BY FLOOR(time TO HOUR) or the like instead",
            ));
        }
        aggregate.window = Some(windows.window);
    } else if input.windows.is_none()
        && let Some((end, time)) = aggregate.by.iter().find_map(|term| Some((term, input.window_ending_at(term)?)))
    {
        (input.time, aggregate.window) = (Some((end.clone(), time)), Some(INSTANT));
    }
    let Some(keep) = &mut aggregate.keep else { return Ok(()) };
    let [(term, _)] = &keep.order[..] else { return Ok(()) };
    match input.time_of(term) {
        Some(time) if time.is_processing => keep.order.clear(),
        Some(_) if !keep.is_last && aggregate.window.is_none() && !input.changes() => {
            keep.is_sorted = input.go_by(term).is_some();
            keep.order.clear();
        }
        _ => {}
    }
    Ok(())
}

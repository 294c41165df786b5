//! `[aggregate]`, and what it makes of the columns of `[select]`.

use anyhow::Result;

use super::document::Section;
use super::select_scope::{Declared, blame, sql};
use super::setting::Setting;
use super::{Aggregate, Input, RowExpressions, Select, SelectInput, Selector, Window, input, join};
use crate::expression::{self, AggregateKind, Aggregation, Expr, Grouping, Op, Part, Type, syntax};

pub(super) const OPTIONS: &[&str] =
    &["by", "having", "keep", "order-by", "window", "size", "slide", "offset", "gap", "ttl"];

/// Makes the columns of `select` read a group's row, and keys the input by its group.
pub(super) fn read(
    section: Section<'_>,
    of_select: Section<'_>,
    select: &mut Select,
    scope: Declared<'_>,
    input: &mut Input,
) -> Result<Aggregate> {
    let window = section.get("window").map(|_| join::windows(section)).transpose()?;
    match window {
        None => section.refuse(&["size", "slide", "offset", "gap"], "needs `window`")?,
        Some(_) if input.format.is_change_stream() => section.refuse(
            &["window"],
            format!("cannot take the updates and deletes of `{}`; group by a time's FLOOR instead", input.name),
        )?,
        Some(_) => section.refuse(&["ttl"], "does not apply to windows, which end by themselves; remove it")?,
    }
    let terms = section.get("by").map(Setting::items).unwrap_or_default();
    let by = terms.iter().map(|term| group_term(*term, scope, window.is_some())).collect::<Result<Vec<_>>>()?;
    let mut having = section.read("having", |having| Declared { has_groups: true, ..scope }.condition(having))?;
    select.from[0].filter = Expr::all(select.from[0].filter.take().into_iter().chain(select.filter.take()).collect());

    let mut results = Vec::from_iter(
        select
            .columns
            .iter_mut()
            .map(|(name, value)| (name.as_str(), value))
            .chain(having.as_mut().map(|having| ("having", having))),
    );
    match section.get("keep") {
        Some(keep) => read_kept_row(keep, section, scope, &mut results)?,
        None => section.refuse(&["order-by"], "needs `keep`")?,
    }
    let mut grouping = Grouping { by: by.clone(), calls: Vec::new() };
    for (name, value) in results {
        let stray = || {
            of_select.error(format!("`{name}` reads what is neither in `by` nor within an aggregate; add it to one"))
        };
        *value =
            grouping.lift(value).ok().filter(|lifted| window.is_some() || !reads_window(lifted)).ok_or_else(stray)?;
    }
    if matches!(window, Some(Window::Session { .. }))
        && grouping.calls.iter().chain(&select.from[0].filter).any(reads_window)
    {
        section.refuse(
            &["window"],
            "= \"session\" has no bounds until it ends, so neither `where` nor an aggregate can read them",
        )?;
    }
    input.key = Selector::Computed(
        terms
            .iter()
            .map(|term| Ok(term.text()?.to_owned()))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .chain(by.is_empty().then(|| "all".to_owned()))
            .collect(),
    );
    input.expressions.push(RowExpressions {
        row: SelectInput { filter: None, ..select.from[0].clone() },
        filter_text: None,
        key: if by.is_empty() { vec![Expr::text("all")] } else { by },
        keys_nulls: true,
        time_zone: input::local_time_zone(section)?,
    });
    let name = |_, part: Part, _: &Type| match part {
        Part::Column(at) => syntax::quote(&select.from[0].columns[at].0),
        other => format!("{other:?}"),
    };
    let calls = grouping.calls.iter().map(|call| format!("{} {}", expression::print(call, &name), call.ty));
    let signature = Vec::from_iter(calls).join(", ");
    Ok(Aggregate { grouping, window, having, ttl: section.read("ttl", Setting::positive_duration)?, signature })
}

fn reads_window(expr: &Expr) -> bool {
    expr.reads().any(|(_, part)| part.is_of_window())
}

fn group_term(setting: Setting<'_>, scope: Declared<'_>, has_windows: bool) -> Result<Expr> {
    let term = scope.value(setting)?;
    if has_windows && reads_window(&term) {
        return Err(setting.error("need not name the window, since each has its own groups; remove that"));
    }
    if term.is_volatile() || term.reads().any(|(_, part)| matches!(part, Part::Lookup(_))) {
        return Err(setting.error("cannot read a lookup, the clock or chance; compute that in an earlier stage"));
    }
    Ok(term)
}

/// With `keep`, what the results read is read of one row of the group: one aggregate holds all of it.
fn read_kept_row(
    keep: Setting<'_>,
    section: Section<'_>,
    scope: Declared<'_>,
    results: &mut [(&str, &mut Expr)],
) -> Result<()> {
    let kind =
        if keep.choice(&[("first", true), ("last", false)])? { AggregateKind::First } else { AggregateKind::Last };
    if results.iter().any(|(_, value)| value.has(|op| matches!(op, Op::Aggregate(_)))) {
        return Err(keep.error("cannot go with aggregates; give them a stage of their own"));
    }
    let term = |setting: Setting<'_>| {
        let (term, descends) = sql(setting, |parser| expression::sort_term(&syntax::sort_term(parser)?, &scope))?;
        Ok((scope.counted(setting, term)?, descends))
    };
    let terms = section.get("order-by").map(Setting::items).unwrap_or_default();
    let (terms, descending): (Vec<_>, _) = terms.into_iter().map(term).collect::<Result<_>>()?;
    let is_of_row = |expr: &Expr| matches!(expr.op, Op::Read(..)) && !(scope.has_windows && reads_window(expr));
    let mut members = vec![Expr::read(0, Part::Present, Type::Boolean)];
    for read in results.iter().flat_map(|(_, value)| value.nodes()).filter(|node| is_of_row(node)) {
        members.extend((!members.contains(read)).then(|| read.clone()));
    }
    let row = blame(keep, expression::call("ROW", members.clone()))?;
    let op = Op::Aggregate(Aggregation { kind, distinct: false, keeps_nulls: true, descending });
    let kept = Expr { op, ty: row.ty.clone(), args: [row, Expr::boolean(true)].into_iter().chain(terms).collect() };
    for (_, value) in results {
        **value = value.replaced(&mut |part| {
            Some(kept.clone().then(Op::Member(members.iter().position(|member| member == part)?), part.ty.clone()))
        });
    }
    Ok(())
}

//! `[select]`: rows shaped by SQL expressions, in place of a plugin.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;

use super::document::Section;
use super::select_scope::{Declared, blame, members, sql, typed_columns, types};
use super::setting::Setting;
use super::{
    Aggregate, Format, Input, Join, JoinKind, Lookup, Origin, Select, SelectInput, Selector, Unnest, aggregate,
};
use crate::expression::{self, Expr, JsonStyle, Op, Signature, Type};
use crate::model::InputId;

const OPTIONS: &[&str] = &[
    "columns",
    "from",
    "on",
    "where",
    "key",
    "timestamp-format",
    "plain-decimals",
    "omit-nulls",
    "unnest",
    "outer-unnest",
    "function",
];
const FROM_OPTIONS: &[&str] =
    &["types", "columns", "where", "tumble", "tumble-offset", "local-windows", "ignore-parse-errors"];

/// Reads the `[select]` and the `[aggregate]` of a job or a stage. Without a join they decide the inputs' keys.
pub(super) fn read(
    root: Section<'_>,
    (inputs, input_sections): (&mut [Input], &[Section<'_>]),
    join: Option<&Join>,
    lookups: &[Lookup],
) -> Result<(Option<Select>, Option<Aggregate>)> {
    let grouped = root.read("aggregate", |own| own.section()?.allow(aggregate::OPTIONS))?;
    let Some(setting) = root.get("select") else {
        root.refuse(&["aggregate"], "needs a [select] with its columns; add one")?;
        if join.is_some_and(|join| !join.sides.gives_pairs()) {
            root.refuse(&["join"], "needs a [select] for a semi or an anti join; add one")?;
        }
        return Ok((None, None));
    };
    let section = setting.section()?.allow(OPTIONS)?;
    if let Some(raw) = inputs.iter().find(|input| input.format == Format::Raw) {
        return Err(setting.error(format!("cannot read the raw records of `{}`; use a plugin", raw.name)));
    }
    if join.is_some() || inputs.len() > 1 {
        root.refuse(&["aggregate"], "takes one input and no join; give it a stage of its own")?;
    }
    if join.is_some() || grouped.is_some() || inputs.len() > 1 {
        section.refuse(
            &["unnest", "outer-unnest", "function"],
            "takes one input, and no join or aggregate; give it a stage of its own",
        )?;
    }
    let names = Vec::from_iter(inputs.iter().map(|input| input.name.clone()));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let from = section.read("from", |from| from.section()?.allow(&names))?;
    let of_input =
        |name: &&str| from.and_then(|from| from.get(name)).map(|own| own.section()?.allow(FROM_OPTIONS)).transpose();
    let sections = names.iter().map(of_input).collect::<Result<Vec<_>>>()?;
    let has_windows = join.is_some_and(|join| matches!(join.kind, JoinKind::Window { .. }))
        || grouped.is_some_and(|own| own.get("window").is_some());
    let declared = |(section, id): (&Option<Section<'_>>, u16)| {
        let own = section.map_or(Ok(SelectInput::default()), |own| input(own, has_windows))?;
        Ok(SelectInput { lookups: lookup_types(lookups, InputId(id)), ..own })
    };
    let from = sections.iter().zip(0..).map(declared).collect::<Result<Vec<_>>>()?;

    let (nodes, function) = (Cell::new(0), section.read("function", signature)?);
    let scope = Declared { has_windows, function: function.as_ref(), ..Declared::new(&names, &from, lookups, &nodes) };
    let mut select = shape(section, &sections, scope, grouped.is_some())?;
    if join.is_none() && select.unnest.is_none() {
        section.refuse(&["on"], "needs a join, or `unnest`; use `where`")?;
    }
    if join.is_none() {
        inputs.iter_mut().zip(input_sections).try_for_each(|(input, section)| take_own_key(input, *section))?;
    }
    let aggregate = grouped.map(|own| aggregate::read(own, section, &mut select, scope, &mut inputs[0])).transpose()?;
    Ok((Some(select), aggregate))
}

fn shape(
    section: Section<'_>,
    sections: &[Option<Section<'_>>],
    scope: Declared<'_>,
    has_groups: bool,
) -> Result<Select> {
    let mut from = scope.from.to_vec();
    for (index, (input, own)) in from.iter_mut().zip(sections).enumerate() {
        input.filter =
            own.and_then(|own| own.get("where")).map(|own| only_of(index, own, scope.condition(own)?)).transpose()?;
    }
    let unnest = unnest(section, scope)?;
    let element = unnest.as_ref().and_then(|unnest| unnest.items.ty.element());
    let scope = Declared { element: element.as_ref(), ..scope };
    let columns = match sections.iter().flatten().find_map(|own| own.get("columns")) {
        Some(first) => {
            section.refuse(&["columns"], "is given for each input too; keep one of the two")?;
            columns_by_input(first, sections, scope)?
        }
        None => columns(section.require("columns", "{ id = \"orders.id\" }")?, Declared { has_groups, ..scope })?,
    };
    let positions: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).zip(0..).collect();
    let key = section.read("key", |key| key.items().into_iter().map(|column| column.choice(&positions)).collect())?;
    let iso_timestamps =
        section.read("timestamp-format", |format| format.choice(&[("sql", false), ("iso-8601", true)]))?;
    Ok(Select {
        key: key.unwrap_or_default(),
        style: JsonStyle {
            iso_timestamps: iso_timestamps == Some(true),
            plain_decimals: section.flag("plain-decimals")?,
            omits_nulls: section.flag("omit-nulls")?,
        },
        on: section.read("on", |on| scope.condition(on))?,
        filter: section.read("where", |filter| scope.condition(filter))?,
        function: scope.function.cloned(),
        columns,
        from,
        unnest,
    })
}

fn input(section: Section<'_>, has_windows: bool) -> Result<SelectInput> {
    if has_windows {
        section.refuse(&["tumble"], "does not apply to a window join, whose matches have their window; remove it")?;
    }
    let size = section.read("tumble", Setting::positive_duration)?;
    if size.is_none() {
        section.refuse(&["tumble-offset"], "needs `tumble`")?;
    }
    let offset = section.read("tumble-offset", Setting::signed_duration)?.unwrap_or_default();
    Ok(SelectInput {
        lookup_ids: None,
        columns: typed_columns(section)?,
        tumble: size.map(|size| (size, offset)),
        local_windows: section.flag("local-windows")?,
        ignore_parse_errors: section.flag("ignore-parse-errors")?,
        ..SelectInput::default()
    })
}

pub(super) fn lookup_types(lookups: &[Lookup], input: InputId) -> Vec<Option<Type>> {
    lookups.iter().map(|lookup| lookup.returns.clone().filter(|_| lookup.input == input)).collect()
}

fn only_of(input: usize, setting: Setting<'_>, expr: Expr) -> Result<Expr> {
    if expr.reads().any(|(read, _)| read != input) {
        return Err(setting.error("may read only this input; move it to [select]"));
    }
    Ok(expr)
}

fn columns(setting: Setting<'_>, scope: Declared<'_>) -> Result<Vec<(String, Expr)>> {
    members(setting)?.into_iter().map(|own| Ok((own.name.to_owned(), scope.value(own)?))).collect()
}

/// As `UNION ALL` has them.
fn columns_by_input(
    first: Setting<'_>,
    sections: &[Option<Section<'_>>],
    scope: Declared<'_>,
) -> Result<Vec<(String, Expr)>> {
    let names = Vec::from_iter(members(first)?.iter().map(|own| own.name));
    let mut values = vec![Vec::new(); names.len()];
    for (index, section) in sections.iter().enumerate() {
        let own = section
            .and_then(|own| own.get("columns"))
            .ok_or_else(|| first.error("must be given for every input, or for none"))?;
        let own = own.section()?.allow(&names)?;
        for (name, values) in names.iter().zip(&mut values) {
            let setting = own.require(name, "\"NULL\"")?;
            values.push(only_of(index, setting, scope.value(setting)?)?);
        }
    }
    let column = |(name, values): (&&str, Vec<Expr>)| {
        let (args, ty) = blame(first, expression::unify(values))?;
        Ok(((*name).to_owned(), Expr { op: Op::OfInput, args, ty }))
    };
    names.iter().zip(values).map(column).collect()
}

fn unnest(section: Section<'_>, scope: Declared<'_>) -> Result<Option<Unnest>> {
    if section.get("unnest").or(section.get("outer-unnest")).is_none() {
        return Ok(None);
    }
    let setting = section.one_of(&["unnest", "outer-unnest"])?;
    match scope.value(setting)? {
        items if items.ty.element().is_some() => Ok(Some(Unnest { items, is_outer: setting.name != "unnest" })),
        other => Err(setting.error(format!("must be an ARRAY or a MAP, not {}", other.ty))),
    }
}

fn signature(setting: Setting<'_>) -> Result<Arc<Signature>> {
    let section = setting.section()?.allow(&["name", "parameters", "returns"])?;
    Ok(Arc::new(Signature {
        name: section.require("name", "\"score\"")?.text()?.to_owned(),
        parameters: section.read("parameters", types)?.unwrap_or_default(),
        returns: sql(section.require("returns", "\"DOUBLE\"")?, Type::parse)?,
    }))
}

/// Without a join no two records need to meet, so each stays with its own row, key or partition.
fn take_own_key(input: &mut Input, section: Section<'_>) -> Result<()> {
    section.refuse(
        &["key", "key-expression"],
        "applies to a join or a plugin; remove it, or for groups use `by` in [aggregate]",
    )?;
    input.expressions.iter_mut().for_each(|expressions| expressions.key.clear());
    input.key = Selector::Natural;
    if input.format.is_change_stream() && input.id.is_none() {
        if !matches!(input.origin.source(), Origin::Topic(_))
            || !matches!(input.format, Format::Upsert | Format::Debezium)
        {
            section.require("id", "\"order_id\", the field by which a change finds its row")?;
        }
        input.id = Some(Selector::MessageKey);
    }
    Ok(())
}

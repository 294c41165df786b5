//! An input's `where`, `key-expression` and `timestamp-expression`, over the columns that its `types` declare.

use std::cell::Cell;

use anyhow::Result;

use super::document::Section;
use super::select_scope::{Declared, typed_columns};
use super::setting::Setting;
use super::{Format, Input, Lookup, RowExpressions, SelectInput, Selector, TimeSource, input, select};
use crate::expression::{Expr, Type};
use crate::model::InputId;

pub(super) const OPTIONS: &[&str] = &["types", "where", "key-expression", "ignore-parse-errors"];
pub(super) const TIMESTAMP: &str = "timestamp-expression";

pub(super) fn read(section: Section<'_>, input: &mut Input) -> Result<()> {
    let (filter, key, time) = (section.get("where"), section.get("key-expression"), section.get(TIMESTAMP));
    if filter.or(key).or(time).is_none() {
        return section
            .refuse(&["types", "ignore-parse-errors"], "is for `where` and `key-expression`; add one, or remove it");
    }
    if input.format == Format::Raw {
        section.refuse(&[OPTIONS, &[TIMESTAMP]].concat(), "needs fields, and raw records have none; remove it")?;
    }
    if let Some(setting) = time {
        section.one_of(&["timestamp", TIMESTAMP])?;
        let time = of_record(section, None, Some(setting), (&[], InputId(0)))?;
        if !matches!(time.key[..], [Expr { ty: Type::Timestamp { .. }, .. }]) {
            return Err(setting.error("must be one TIMESTAMP; for a number, use TO_TIMESTAMP_LTZ(field, 3)"));
        }
        input.time = TimeSource::Computed(time.into());
    }
    if let Some(setting) = key {
        section.one_of(&["key", "key-expression"])?;
        if input.format.is_change_stream() && input.id.is_none() {
            return Err(setting.error("needs `id` on a change stream, so that a delete can find its row; add it"));
        }
        input.key =
            Selector::Computed(setting.items().iter().map(|part| Ok(part.text()?.to_owned())).collect::<Result<_>>()?);
    }
    if filter.or(key).is_some() {
        input.expressions.push(of_record(section, filter, key, (&[], InputId(0)))?);
    }
    Ok(())
}

/// Reads a condition and a key over the section's `types`, and over those of the `lookups` that belong to the input.
pub(super) fn of_record(
    section: Section<'_>,
    filter: Option<Setting<'_>>,
    key: Option<Setting<'_>>,
    (lookups, input): (&[Lookup], InputId),
) -> Result<RowExpressions> {
    let (columns, ignore_parse_errors) = (typed_columns(section)?, section.flag("ignore-parse-errors")?);
    let row = [SelectInput {
        columns,
        ignore_parse_errors,
        lookups: select::lookup_types(lookups, input),
        ..SelectInput::default()
    }];
    let nodes = Cell::new(0);
    let scope = Declared::new(&[], &row, lookups, &nodes);
    // A row must be found again where it went.
    let steady = |setting: Setting<'_>, expr: Expr| match expr.is_volatile() {
        true => Err(setting.error("cannot read the clock or chance; do that in a [select]")),
        false => Ok(expr),
    };
    let part = |part: Setting<'_>| match steady(part, scope.value(part)?)? {
        whole if whole.ty.has_parts() => Err(part.error("has parts, and so is no key; name one of them")),
        scalar => Ok(scalar),
    };
    let parts = key.map(Setting::items).unwrap_or_default();
    if let Some(setting) = key.filter(|_| !(1..=32).contains(&parts.len())) {
        return Err(setting.error("must be 1 to 32 expressions"));
    }
    Ok(RowExpressions {
        key: parts.into_iter().map(part).collect::<Result<_>>()?,
        filter_text: filter.map(Setting::text).transpose()?.map(str::to_owned),
        row: SelectInput {
            filter: filter.map(|own| steady(own, scope.condition(own)?)).transpose()?,
            ..row[0].clone()
        },
        keys_nulls: false,
        time_zone: input::local_time_zone(section)?,
    })
}

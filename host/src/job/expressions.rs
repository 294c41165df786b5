//! An input's `where` and `key-expression`, over the columns that its `types` declare.

use std::cell::Cell;

use anyhow::Result;
use sqlparser::ast::{self, Ident};

use super::document::Section;
use super::select::{bind_within_limit, typed_columns};
use super::setting::Setting;
use super::{Format, Input, RowExpressions, SelectInput, Selector};
use crate::expression::{self, Checked, Expr, Fault, Op, Part, Scope, Type};

pub(super) const OPTIONS: &[&str] = &["types", "where", "key-expression"];

pub(super) fn read(section: Section<'_>, input: &mut Input) -> Result<()> {
    if section.get("where").or(section.get("key-expression")).is_none() {
        return section.refuse(&["types"], "is for `where` and `key-expression`; add one, or remove it");
    }
    if input.format == Format::Raw {
        section.refuse(OPTIONS, "needs fields, and raw records have none; remove it")?;
    }
    let (columns, nodes) = (typed_columns(section)?, Cell::new(0));
    let scope = Columns(&columns);
    let filter =
        section.read("where", |filter| bind_within_limit(filter, &scope, &nodes, expression::bind_condition))?;
    let parts = section.get("key-expression").map(Setting::items).unwrap_or_default();
    let part = |part: &Setting<'_>| match bind_within_limit(*part, &scope, &nodes, expression::bind)? {
        Expr { ty: Type::Array(_) | Type::Map(_) | Type::Row(_), .. } => {
            Err(part.error("has parts, and so is no key; name one of them"))
        }
        scalar => Ok(scalar),
    };
    let key = parts.iter().map(part).collect::<Result<Vec<_>>>()?;
    if let Some(setting) = section.get("key-expression") {
        section.one_of(&["key", "key-expression"])?;
        if !(1..=32).contains(&key.len()) {
            return Err(setting.error("must be 1 to 32 expressions"));
        }
        if input.format.is_change_stream() && input.id.is_none() {
            return Err(setting.error("needs `id` on a change stream, so that a delete can find its row; add it"));
        }
        input.key = Selector::Computed(parts.iter().map(|part| Ok(part.text()?.to_owned())).collect::<Result<_>>()?);
    }
    let filter_text = section.read("where", Setting::text)?.map(str::to_owned);
    input.expressions.push(RowExpressions {
        row: SelectInput { columns, filter, ..SelectInput::default() },
        filter_text,
        key,
    });
    Ok(())
}

struct Columns<'a>(&'a [(String, Type)]);

impl Scope for Columns<'_> {
    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])> {
        let [column, members @ ..] = name else { return Err(Fault::new(0, "name a field")) };
        match self.0.iter().enumerate().find(|(_, (name, _))| *name == column.value) {
            Some((position, (_, ty))) => Ok((Expr::leaf(Op::Read(0, Part::Column(position)), ty.clone()), members)),
            None => {
                Err(Fault::new(0, format!("`{0}` needs a type, as in types = {{ {0} = \"STRING\" }}", column.value)))
            }
        }
    }

    fn function(&self, name: &str, arguments: &[&ast::Expr]) -> Option<Checked<Expr>> {
        (name == "ROWTIME" && arguments.is_empty()).then(|| Ok(Expr::leaf(Op::Read(0, Part::Rowtime), Type::MILLIS)))
    }
}

//! `[select]`: a join's rows shaped by SQL expressions, in place of a plugin's `merge`.

use std::cell::Cell;

use anyhow::Result;
use sqlparser::ast::{self, Ident};
use sqlparser::parser::Parser;

use super::document::Section;
use super::names::suggest;
use super::setting::Setting;
use super::{Format, Input, Join, JoinKind, Select, SelectInput};
use crate::expression::{self, Checked, Expr, Fault, MAX_COLUMNS, MAX_NODES, Op, Part, Scope, Type, syntax};

const OPTIONS: &[&str] = &["columns", "from", "on", "where", "key", "timestamp-format", "plain-decimals"];
const FROM_OPTIONS: &[&str] = &["types", "where", "tumble", "tumble-offset", "ignore-parse-errors"];

pub(super) fn read(setting: Setting<'_>, inputs: &[Input], join: Option<&Join>) -> Result<Select> {
    let section = setting.section()?.allow(OPTIONS)?;
    let join = join.ok_or_else(|| setting.error("shapes the matches of a join; add a [join]"))?;
    if let Some(raw) = inputs.iter().find(|input| input.format == Format::Raw) {
        return Err(setting.error(format!("cannot read the raw records of `{}`; use a plugin", raw.name)));
    }
    let names: Vec<_> = inputs.iter().map(|input| input.name.as_str()).collect();
    let from = section.read("from", |from| from.section()?.allow(&names))?;
    let of_input =
        |name: &&str| from.and_then(|from| from.get(name)).map(|own| own.section()?.allow(FROM_OPTIONS)).transpose();
    let sections = names.iter().map(of_input).collect::<Result<Vec<_>>>()?;
    let has_windows = matches!(join.kind, JoinKind::Window { .. });
    let declared =
        |section: &Option<Section<'_>>| section.map_or(Ok(SelectInput::default()), |own| input(own, has_windows));
    let mut from = sections.iter().map(declared).collect::<Result<Vec<_>>>()?;

    let scope = Declared { names: &names, from: &from, has_windows, nodes: Cell::new(0) };
    let condition = |setting: Setting<'_>| scope.expression(setting, expression::bind_condition);
    let columns = columns(section, &scope)?;
    let (on, filter) = (section.read("on", condition)?, section.read("where", condition)?);
    let own_filter = |(index, section): (usize, &Option<Section<'_>>)| {
        let Some(setting) = section.and_then(|section| section.get("where")) else { return Ok(None) };
        let filter = condition(setting)?;
        if filter.reads().any(|(input, _)| input != index) {
            return Err(setting.error("may read only this input; move it to [select]"));
        }
        Ok(Some(filter))
    };
    let filters = sections.iter().enumerate().map(own_filter).collect::<Result<Vec<_>>>()?;
    from.iter_mut().zip(filters).for_each(|(input, filter)| input.filter = filter);

    let positions: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).zip(0..).collect();
    let key = section.read("key", |key| key.items().into_iter().map(|column| column.choice(&positions)).collect())?;
    Ok(Select {
        key: key.unwrap_or_default(),
        iso_timestamps: section
            .read("timestamp-format", |format| format.choice(&[("sql", false), ("iso-8601", true)]))?
            == Some(true),
        plain_decimals: section.flag("plain-decimals")?,
        columns,
        from,
        on,
        filter,
    })
}

fn input(section: Section<'_>, has_windows: bool) -> Result<SelectInput> {
    let columns = typed_columns(section)?;
    if has_windows {
        section.refuse(&["tumble"], "does not apply to a window join, whose matches have their window; remove it")?;
    }
    let size = section.read("tumble", Setting::positive_duration)?;
    if size.is_none() {
        section.refuse(&["tumble-offset"], "needs `tumble`")?;
    }
    let offset = section.read("tumble-offset", Setting::signed_duration)?.unwrap_or_default();
    Ok(SelectInput {
        columns,
        filter: None,
        tumble: size.map(|size| (size, offset)),
        ignore_parse_errors: section.flag("ignore-parse-errors")?,
    })
}

pub(super) fn typed_columns(section: Section<'_>) -> Result<Vec<(String, Type)>> {
    let typed = |setting: Setting<'_>| Ok((setting.name.to_owned(), sql(setting, Type::parse)?));
    section.read("types", members)?.unwrap_or_default().into_iter().map(typed).collect()
}

type Bind = fn(&ast::Expr, &dyn Scope) -> Checked<Expr>;

/// `nodes` is the size of the table's expressions so far.
pub(super) fn bind_within_limit(
    setting: Setting<'_>,
    scope: &dyn Scope,
    nodes: &Cell<usize>,
    bind: Bind,
) -> Result<Expr> {
    let bound = sql(setting, |parser| bind(&syntax::expression(parser)?, scope))?;
    nodes.set(nodes.get() + bound.nodes().len());
    if nodes.get() > MAX_NODES {
        return Err(setting.error(format!("takes [select] past {MAX_NODES} values and operators; simplify it")));
    }
    Ok(bound)
}

fn columns(section: Section<'_>, scope: &Declared<'_>) -> Result<Vec<(String, Expr)>> {
    let column = |setting: Setting<'_>| Ok((setting.name.to_owned(), scope.expression(setting, expression::bind)?));
    members(section.require("columns", "{ id = \"orders.id\" }")?)?.into_iter().map(column).collect()
}

fn members(setting: Setting<'_>) -> Result<Vec<Setting<'_>>> {
    let members = setting.section()?.settings();
    if members.len() > MAX_COLUMNS {
        return Err(setting.error(format!("may have at most {MAX_COLUMNS} members")));
    }
    Ok(members)
}

fn sql<T>(setting: Setting<'_>, reader: impl FnOnce(&mut Parser<'_>) -> Checked<T>) -> Result<T> {
    setting.blame(syntax::read_all(setting.text()?, reader).map_err(|fault| anyhow::Error::msg(fault.message)))
}

/// The columns of `[select.from]`, each written `INPUT.column`.
struct Declared<'a> {
    names: &'a [&'a str],
    from: &'a [SelectInput],
    has_windows: bool,
    /// The size of the expressions so far.
    nodes: Cell<usize>,
}

impl Declared<'_> {
    fn expression(&self, setting: Setting<'_>, bind: Bind) -> Result<Expr> {
        bind_within_limit(setting, self, &self.nodes, bind)
    }

    fn input(&self, name: &Ident) -> Checked<usize> {
        let unknown =
            || Fault::new(0, format!("`{}` is not an input; {}", name.value, suggest(&name.value, self.names)));
        self.names.iter().position(|known| *known == name.value).ok_or_else(unknown)
    }
}

impl Scope for Declared<'_> {
    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])> {
        let [input, column, members @ ..] = name else { return Err(Fault::new(0, "write a column as INPUT.column")) };
        let index = self.input(input)?;
        match self.from[index].columns.iter().enumerate().find(|(_, (name, _))| *name == column.value) {
            Some((position, (_, ty))) => Ok((Expr::leaf(Op::Read(index, Part::Column(position)), ty.clone()), members)),
            None => {
                Err(Fault::new(0, format!("`{}` needs a type in [select.from.{}.types]", column.value, input.value)))
            }
        }
    }

    fn function(&self, name: &str, arguments: &[&ast::Expr]) -> Option<Checked<Expr>> {
        let part = match name {
            "ROWTIME" => Part::Rowtime,
            "WINDOW_START" => Part::WindowStart,
            "WINDOW_END" => Part::WindowEnd,
            _ => return None,
        };
        let [ast::Expr::Identifier(input)] = arguments else {
            return Some(Err(Fault::new(0, format!("write {name}(INPUT)"))));
        };
        Some(self.input(input).and_then(|input| {
            if part != Part::Rowtime && !self.has_windows && self.from[input].tumble.is_none() {
                return Err(Fault::new(0, format!("{name} needs a window join, or a `tumble` for that input")));
            }
            Ok(Expr::leaf(Op::Read(input, part), Type::MILLIS))
        }))
    }
}

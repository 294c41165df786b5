//! What the expressions of a job file can name, and the limit on their size.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::Result;
use sqlparser::ast::{self, Ident};
use sqlparser::parser::Parser;

use super::document::Section;
use super::names::suggest;
use super::setting::Setting;
use super::{Lookup, SelectInput};
use crate::expression::{self, Checked, Expr, Fault, MAX_COLUMNS, MAX_NODES, Part, Scope, Signature, Type, syntax};

/// Either that of a `[select]`, in which a column is written `INPUT.column`, or that of one record.
#[derive(Clone, Copy)]
pub(super) struct Declared<'a> {
    /// Empty for one record.
    pub names: &'a [&'a str],
    pub from: &'a [SelectInput],
    pub lookups: &'a [Lookup],
    pub has_windows: bool,
    pub has_groups: bool,
    pub element: Option<&'a Type>,
    pub function: Option<&'a Arc<Signature>>,
    /// The size of the expressions so far.
    pub nodes: &'a Cell<usize>,
}

impl<'a> Declared<'a> {
    pub fn new(names: &'a [&'a str], from: &'a [SelectInput], lookups: &'a [Lookup], nodes: &'a Cell<usize>) -> Self {
        Self { names, from, lookups, has_windows: false, has_groups: false, element: None, function: None, nodes }
    }

    pub fn value(&self, setting: Setting<'_>) -> Result<Expr> {
        self.counted(setting, sql(setting, |parser| expression::bind(&syntax::expression(parser)?, self))?)
    }

    pub fn condition(&self, setting: Setting<'_>) -> Result<Expr> {
        self.counted(setting, sql(setting, |parser| expression::bind_condition(&syntax::expression(parser)?, self))?)
    }

    pub fn counted(&self, setting: Setting<'_>, bound: Expr) -> Result<Expr> {
        self.nodes.set(self.nodes.get() + bound.nodes().len());
        if self.nodes.get() > MAX_NODES {
            return Err(setting.error(format!("takes [select] past {MAX_NODES} values and operators; simplify it")));
        }
        Ok(bound)
    }

    fn input(&self, name: &Ident) -> Checked<usize> {
        let unknown =
            || Fault::new(0, format!("`{}` is not an input; {}", name.value, suggest(&name.value, self.names)));
        self.names.iter().position(|known| *known == name.value).ok_or_else(unknown)
    }

    fn lookup(&self, name: &Ident) -> Checked<Expr> {
        let found = self.lookups.iter().enumerate().find(|(_, lookup)| lookup.name == name.value);
        let typed = found.and_then(|(position, _)| {
            let mut types = self
                .from
                .iter()
                .enumerate()
                .filter_map(|(input, from)| Some((input, from.lookups.get(position)?.clone()?)));
            types.next().map(|(input, ty)| Expr::read(input, Part::Lookup(position), ty))
        });
        typed.ok_or_else(|| {
            Fault::new(
                0,
                format!("LOOKUP needs an earlier lookup `{}` of this input, with a type in `returns`", name.value),
            )
        })
    }

    fn part_of_input(&self, name: &str, (part, ty): (Part, Type), arguments: &[&ast::Expr]) -> Checked<Expr> {
        let input = match (arguments, self.names) {
            ([], []) => 0,
            ([ast::Expr::Identifier(input)], [_, ..]) => self.input(input)?,
            _ => {
                return Err(Fault::new(
                    0,
                    format!("write {name}({})", if self.names.is_empty() { "" } else { "INPUT" }),
                ));
            }
        };
        if part.is_of_window() && !self.has_windows && self.from[input].tumble.is_none() {
            return Err(Fault::new(0, format!("{name} needs a window join, or a `tumble` for that input")));
        }
        Ok(Expr::read(input, part, ty))
    }
}

impl Scope for Declared<'_> {
    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])> {
        let (input, column, members) = match (name, self.names) {
            ([column, members @ ..], []) => (0, &column.value, members),
            ([input, column, members @ ..], _) => (self.input(input)?, &column.value, members),
            _ => return Err(Fault::new(0, "write a column as INPUT.column")),
        };
        match (self.from[input].columns.iter().position(|(name, _)| name == column), self.names.get(input)) {
            (Some(at), _) => Ok((Expr::read(input, Part::Column(at), self.from[input].columns[at].1.clone()), members)),
            (None, Some(input)) => {
                Err(Fault::new(0, format!("`{column}` needs a type in [select.from.{input}.types]")))
            }
            (None, None) => {
                Err(Fault::new(0, format!("`{column}` needs a type, as in types = {{ {column} = \"STRING\" }}")))
            }
        }
    }

    fn function(&self, name: &str, arguments: &[&ast::Expr]) -> Option<Checked<Expr>> {
        if let Some(function) = self.function.filter(|function| function.name.eq_ignore_ascii_case(name)) {
            return Some(function.bind(arguments, self));
        }
        let part = match (name, arguments) {
            ("LOOKUP", [ast::Expr::Identifier(lookup)]) => return Some(self.lookup(lookup)),
            ("ROWTIME", _) => (Part::Rowtime, Type::MILLIS),
            ("ROWTIME_LTZ", _) => (Part::Rowtime, Type::ZONED_MILLIS),
            ("WINDOW_START", _) => (Part::WindowStart, Type::MILLIS),
            ("WINDOW_END", _) => (Part::WindowEnd, Type::MILLIS),
            ("PRESENT", _) => (Part::Present, Type::Boolean),
            ("ITEM", _) => (Part::Element, self.element?.clone()),
            ("ITEM_NUMBER", _) => (Part::Ordinal, self.element.map(|_| Type::INT)?),
            _ => return None,
        };
        Some(self.part_of_input(name, part, arguments))
    }

    fn has_groups(&self) -> bool {
        self.has_groups
    }
}

pub(super) fn typed_columns(section: Section<'_>) -> Result<Vec<(String, Type)>> {
    Ok(section.read("types", types)?.unwrap_or_default())
}

pub(super) fn types(setting: Setting<'_>) -> Result<Vec<(String, Type)>> {
    members(setting)?.into_iter().map(|own| Ok((own.name.to_owned(), sql(own, Type::parse)?))).collect()
}

pub(super) fn members(setting: Setting<'_>) -> Result<Vec<Setting<'_>>> {
    let members = setting.section()?.settings();
    if members.len() > MAX_COLUMNS {
        return Err(setting.error(format!("may have at most {MAX_COLUMNS} members")));
    }
    Ok(members)
}

pub(super) fn sql<T>(setting: Setting<'_>, reader: impl FnOnce(&mut Parser<'_>) -> Checked<T>) -> Result<T> {
    blame(setting, syntax::read_all(setting.text()?, reader))
}

pub(super) fn blame<T>(setting: Setting<'_>, outcome: Checked<T>) -> Result<T> {
    setting.blame(outcome.map_err(|fault| anyhow::Error::msg(fault.message)))
}

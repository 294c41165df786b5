//! How a stage's expressions spell what they read, and which types that needs.

use std::collections::BTreeSet;

use toml_edit::{Item, value};

use super::clocks::Clocks;
use super::section;
use crate::expression::syntax::quote;
use crate::expression::{self, Checked, Expr, Op, Part, Type};
use crate::sql::plan::{Input, Origin, of_input, stored_type};

/// One input of a stage.
pub struct Reading<'s, 'a> {
    pub input: &'s Input<'a>,
    pub name: String,
    /// The names of its lookups.
    pub lookups: Vec<String>,
}

impl Reading<'_, '_> {
    /// The name and the type of one of its records' fields.
    fn field(&self, position: usize) -> (&str, Type) {
        match &self.input.origin {
            Origin::Table(scan) => (
                &scan.table.columns[position].name.value,
                stored_type(&scan.table.columns[position]).unwrap_or(Type::Text),
            ),
            Origin::Stage(stage) => {
                let column = &stage.columns.0[position];
                (&column.name, column.value.as_ref().map_or(Type::Text, |value| value.ty.declarable()))
            }
        }
    }

    /// The table of the types of these columns.
    pub fn types(&self, columns: &BTreeSet<usize>) -> Item {
        section(columns.iter().map(|position| self.field(*position)).map(|(name, ty)| (name, value(ty.to_string()))))
    }

    /// An expression of the input itself, as its `where` and its keys are written.
    pub fn print(&self, expr: &Expr) -> String {
        expression::print(expr, &|_, part, ty| self.spell(part, ty, ""))
    }

    /// `input` is its quoted name, or nothing.
    pub fn spell(&self, part: Part, ty: &Type, input: &str) -> String {
        let function = match part {
            Part::Column(position) if input.is_empty() => return quote(self.field(position).0),
            Part::Column(position) => return format!("{input}.{}", quote(self.field(position).0)),
            Part::Lookup(position) => return format!("LOOKUP({})", quote(&self.lookups[position])),
            Part::Rowtime if ty.is_zoned() => "ROWTIME_LTZ",
            Part::Rowtime => "ROWTIME",
            Part::WindowStart => "WINDOW_START",
            Part::WindowEnd => "WINDOW_END",
            Part::Present => "PRESENT",
            Part::Element => "ITEM",
            Part::Ordinal => "ITEM_NUMBER",
            Part::Proctime | Part::RowNumber => unreachable!("it has been replaced"),
        };
        format!("{function}({input})")
    }
}

/// The positions of the columns that they read of one input.
pub fn columns_read<'e>(exprs: impl IntoIterator<Item = &'e Expr>, input: usize) -> BTreeSet<usize> {
    let column =
        |read| if let (own, Part::Column(position)) = read { (own == input).then_some(position) } else { None };
    exprs.into_iter().flat_map(Expr::reads).filter_map(column).collect()
}

/// With each time that is not its record's own computed instead. `has_record` is false where only a group is at hand.
pub fn with_real_times(expr: &Expr, inputs: &[Input<'_>], clocks: &Clocks<'_>, has_record: bool) -> Checked<Expr> {
    let mut fault = None;
    let real = expr.replaced(&mut |part| {
        let Op::Read(position, read @ (Part::Rowtime | Part::Proctime)) = part.op else { return None };
        let (input, is_reading_time) = (&inputs[position], clocks.is_reading_time(&inputs[position]));
        let value = match (read, input.scan().and_then(|scan| scan.clock.as_ref())) {
            (Part::Proctime, _) if is_reading_time && has_record => {
                Ok(Expr::read(position, Part::Rowtime, part.ty.clone()))
            }
            (Part::Proctime, _) => expression::call("CURRENT_TIMESTAMP", Vec::new()),
            (_, Some(clock)) if is_reading_time => clock.definition.clone().map(|value| of_input(&value, position)),
            _ => return None,
        };
        value.map_err(|own| fault = Some(own)).ok()
    });
    fault.map_or(Ok(real), Err)
}

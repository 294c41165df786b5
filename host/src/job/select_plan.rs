//! The parts of a plan that are made of expressions.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::Window;
use crate::expression::{AggregateKind, Expr, Grouping, JsonStyle, Op, Part, Signature, Type};
use crate::model::Millis;

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    /// With an [`Aggregate`], these read the row of its grouping.
    pub columns: Vec<(String, Expr)>,
    /// One per input.
    pub from: Vec<SelectInput>,
    /// A pair that fails it is no match. So is a row with an item of `unnest`.
    pub on: Option<Expr>,
    /// A row that fails it is dropped, though its records count as matched.
    pub filter: Option<Expr>,
    /// Positions in `columns`. With none, a row keeps the key that the stage gives it.
    pub key: Vec<usize>,
    pub style: JsonStyle,
    pub unnest: Option<Unnest>,
    /// What the stage's plugin computes.
    pub function: Option<Arc<Signature>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unnest {
    /// An array or a map.
    pub items: Expr,
    /// A record that has no item left gets one row without.
    pub is_outer: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SelectInput {
    pub columns: Vec<(String, Type)>,
    /// The types of this input's lookups, by their positions among all.
    pub lookups: Vec<Option<Type>>,
    /// The id of the lookup at each position, unless that is the position itself.
    pub lookup_ids: Option<Vec<u16>>,
    /// A record that fails it is in no row, not even an outer one.
    pub filter: Option<Expr>,
    /// The size and offset of each record's own window, where the stage has no windows.
    pub tumble: Option<(Millis, Millis)>,
    /// Windows are in the job's time zone, and not in UTC.
    pub local_windows: bool,
    /// A value that is not of its type is null, instead of making a dead letter.
    pub ignore_parse_errors: bool,
}

/// What is computed of one record before it reaches its stage.
#[derive(Clone, Debug, PartialEq)]
pub struct RowExpressions {
    pub row: SelectInput,
    /// `where` as it was written.
    pub filter_text: Option<String>,
    pub key: Vec<Expr>,
    /// A null in the key is a value like any other, as for a group.
    pub keys_nulls: bool,
    pub time_zone: TimeZone,
}

impl RowExpressions {
    pub fn reads(&self, part: Part) -> bool {
        self.key.iter().chain(&self.row.filter).flat_map(Expr::reads).any(|(_, read)| read == part)
    }

    pub fn read_columns(&self) -> impl Iterator<Item = &(String, Type)> {
        self.row.columns.iter().enumerate().filter(|(at, _)| self.reads(Part::Column(*at))).map(|(_, column)| column)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub grouping: Grouping,
    pub window: Option<Window>,
    /// It reads the row of `grouping`.
    pub having: Option<Expr>,
    pub ttl: Option<Millis>,
    /// The calls as SQL, which is what the stored accumulators mean.
    pub signature: String,
}

impl Aggregate {
    /// Whether a group's first row settles its result, as long as rows only come.
    pub fn is_settled_at_once(&self) -> bool {
        self.grouping.calls.iter().all(|call| match &call.op {
            Op::Aggregate(own) => {
                own.kind == AggregateKind::First && own.keeps_nulls && call.args[1..] == [Expr::boolean(true)]
            }
            _ => false,
        })
    }
}

//! The typed SQL expressions that job files and SQL scripts share: read, printed and evaluated. Nothing here does IO.

mod aggregate;
mod arithmetic;
mod bind;
mod cast;
mod context;
mod dialect;
mod evaluate;
mod forms;
mod functions;
mod json;
mod like;
mod literal;
mod print;
pub mod syntax;
#[cfg(test)]
mod tests;
mod time_pattern;
mod types;
mod value;

use std::cmp::Ordering;
use std::fmt::Display;
use std::sync::Arc;

pub use aggregate::{AggregateKind, Aggregation, Grouping, average, sort_term, sort_terms};
pub use arithmetic::Operator;
pub use bind::{Scope, bind, bind_condition, comparable, unify};
pub use cast::cast;
pub use context::{Context, time_zone};
pub use dialect::{Subquery, arguments};
pub use evaluate::{Rows, Side};
pub use functions::{Function, call};
pub use json::JsonStyle;
pub use literal::interval;
pub use print::print;
pub use types::Type;
pub use value::{EPOCH, Value, millis_of};

use crate::model::Millis;

/// In a table, a `ROW` or a query.
pub const MAX_COLUMNS: usize = 1000;
/// In all of a stage's expressions. Views and `BETWEEN` repeat theirs, so the text's length is no bound.
pub const MAX_NODES: usize = 20_000;
const MAX_DEPTH: usize = 64;

/// A value, or the cause for a dead letter.
pub type Outcome<T = Value> = Result<T, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Literal(Value),
    /// Something of one input's row, and so null where that row is missing.
    Read(usize, Part),
    /// A member of a `ROW`, by position.
    Member(usize),
    /// An array's item or a map's value.
    Item,
    /// The array, map or row that its type says.
    Construct,
    Shift(Millis),
    Arithmetic(Operator),
    Negate,
    Cast,
    TryCast,
    Coalesce,
    /// Conditions, each followed by its result, and then the result for none.
    Case,
    /// The argument at the position of the input that the row came from.
    OfInput,
    Compare(Comparison),
    /// Equality in which null equals null.
    Same,
    /// Whether the first argument is among the rest.
    In,
    /// The text, the pattern, and perhaps its escape character.
    Like,
    IsNull,
    Not,
    And,
    Or,
    Call(&'static Function),
    Plugin(Arc<Signature>),
    /// The value, the condition for counting it, and what the rows are ordered by.
    Aggregate(Aggregation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Column(usize),
    /// The record's timestamp.
    Rowtime,
    WindowStart,
    WindowEnd,
    /// True.
    Present,
    /// The item of `unnest` whose turn it is, and its position from 1.
    Element,
    Ordinal,
    /// The result of a lookup, by position.
    Lookup(usize),
    /// These two stand only in a script's plan, and are replaced before it runs.
    Proctime,
    RowNumber,
}

impl Part {
    pub fn is_of_window(self) -> bool {
        matches!(self, Self::WindowStart | Self::WindowEnd)
    }
}

/// A scalar function that a plugin computes.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<(String, Type)>,
    pub returns: Type,
}

/// Which outcomes of comparing two values count as true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
}

impl Comparison {
    pub const EQUAL: Self = Self { less: false, equal: true, greater: false };

    pub fn holds(self, order: Ordering) -> bool {
        match order {
            Ordering::Less => self.less,
            Ordering::Equal => self.equal,
            Ordering::Greater => self.greater,
        }
    }
}

impl Expr {
    pub fn leaf(op: Op, ty: Type) -> Self {
        Self { op, args: Vec::new(), ty }
    }

    pub fn read(input: usize, part: Part, ty: Type) -> Self {
        Self::leaf(Op::Read(input, part), ty)
    }

    pub fn null() -> Self {
        Self::leaf(Op::Literal(Value::Null), Type::Null)
    }

    pub fn boolean(truth: bool) -> Self {
        Self::leaf(Op::Literal(Value::Boolean(truth)), Type::Boolean)
    }

    pub fn integer(number: i64) -> Self {
        let ty = if i32::try_from(number).is_ok() { Type::INT } else { Type::BIGINT };
        Self::leaf(Op::Literal(Value::Integer(number)), ty)
    }

    pub fn text(text: &str) -> Self {
        Self::leaf(Op::Literal(Value::Text(text.to_owned())), Type::Text)
    }

    /// None if there are no conditions.
    pub fn all(mut conditions: Vec<Self>) -> Option<Self> {
        if conditions.len() > 1 { Some(Self::test(Op::And, conditions)) } else { conditions.pop() }
    }

    /// Null unless the condition holds.
    pub fn only_if(self, condition: Self) -> Self {
        Self { op: Op::Case, ty: self.ty.clone(), args: vec![condition, self, Self::null()] }
    }

    pub fn tested_for_null(self) -> Self {
        self.then(Op::IsNull, Type::Boolean)
    }

    pub fn negated(self) -> Self {
        self.then(Op::Not, Type::Boolean)
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Op::Literal(Value::Text(text)) = &self.op { Some(text) } else { None }
    }

    pub fn test(op: Op, args: Vec<Self>) -> Self {
        Self { op, args, ty: Type::Boolean }
    }

    /// `op` on this expression alone.
    pub fn then(self, op: Op, ty: Type) -> Self {
        Self { op, args: vec![self], ty }
    }

    pub fn cast(self, ty: Type) -> Self {
        if self.ty == ty { self } else { self.then(Op::Cast, ty) }
    }

    /// This expression and all within it.
    pub fn nodes(&self) -> Vec<&Self> {
        let mut nodes = vec![self];
        let mut next = 0;
        while let Some(&node) = nodes.get(next) {
            nodes.extend(&node.args);
            next += 1;
        }
        nodes
    }

    pub fn has(&self, is_wanted: impl Fn(&Op) -> bool + Copy) -> bool {
        is_wanted(&self.op) || self.args.iter().any(|arg| arg.has(is_wanted))
    }

    /// Whether it may give another value for the same row.
    pub fn is_volatile(&self) -> bool {
        self.has(|op| matches!(op, Op::Plugin(_)) || matches!(op, Op::Call(function) if function.is_volatile()))
    }

    /// With each outermost part replaced for which `replacement` gives one.
    pub fn replaced(&self, replacement: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        replacement(self).unwrap_or_else(|| {
            let args = self.args.iter().map(|arg| arg.replaced(replacement)).collect();
            Self { op: self.op.clone(), args, ty: self.ty.clone() }
        })
    }

    /// Refuses one that is past the limits.
    pub fn bounded(self) -> Checked<Self> {
        if self.nodes().len() > MAX_NODES || self.depth() > MAX_DEPTH { Err(Fault::too_large()) } else { Ok(self) }
    }

    fn depth(&self) -> usize {
        1 + self.args.iter().map(Self::depth).max().unwrap_or(0)
    }

    /// What it reads of which input.
    pub fn reads(&self) -> impl Iterator<Item = (usize, Part)> {
        self.nodes().into_iter().filter_map(|node| match node.op {
            Op::Read(input, part) => Some((input, part)),
            _ => None,
        })
    }
}

/// Counts the expressions of a list as they are made. A few words can make a large one, so the text bounds nothing.
#[derive(Default)]
pub struct NodeBudget(usize);

impl NodeBudget {
    pub fn admit(&mut self, expr: Expr) -> Checked<Expr> {
        self.0 += expr.nodes().len();
        if self.0 > 2 * MAX_NODES { Err(Fault::too_large()) } else { Ok(expr) }
    }
}

/// Collects them within one [`NodeBudget`].
pub fn collect_bounded(exprs: impl Iterator<Item = Checked<Expr>>) -> Checked<Vec<Expr>> {
    let mut budget = NodeBudget::default();
    exprs.map(|expr| budget.admit(expr?)).collect()
}

/// Why some SQL is refused.
#[derive(Clone, Debug)]
pub struct Fault {
    /// From 1, or 0 if not known yet.
    pub line: u64,
    pub message: String,
}

pub type Checked<T> = Result<T, Fault>;

impl Fault {
    pub fn new(line: u64, message: impl Display) -> Self {
        Self { line, message: message.to_string() }
    }

    /// Valid SQL, perhaps, but outside the subset.
    pub fn unsupported(line: u64, construct: impl Display) -> Self {
        let pointer = "write this as a plugin, which CREATE FUNCTION can name";
        Self::new(line, format!("{construct} is not supported; {pointer} (see docs/reference/sql.md)"))
    }

    pub fn too_large() -> Self {
        Self::new(0, "the expression is too large; simplify it")
    }

    /// Gives it this line, unless it has one.
    pub fn or_at(self, line: u64) -> Self {
        if self.line == 0 { Self { line, ..self } } else { self }
    }
}

//! The typed SQL expressions that `[select]` and SQL scripts share. Nothing here does IO.

mod bind;
mod functions;
mod literal;
pub mod syntax;
mod types;
mod value;

use std::cmp::Ordering;
use std::fmt::Display;

pub use bind::{Scope, bind, bind_condition};
pub use functions::arguments;
pub use literal::interval;
pub use types::Type;
pub use value::{EPOCH, Value};

use crate::model::Millis;

/// In a table, a `ROW` or a query.
pub const MAX_COLUMNS: usize = 1000;
/// In all of a job's expressions. Views and `BETWEEN` repeat theirs, so the text's length is no bound.
pub const MAX_NODES: usize = 20_000;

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
    Shift(Millis),
    Cast,
    Coalesce,
    Compare(Comparison),
    /// Whether the first argument is among the rest.
    In,
    Like(String),
    IsNull,
    Not,
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Column(usize),
    /// The record's timestamp.
    Rowtime,
    WindowStart,
    WindowEnd,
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

    /// What it reads of which input.
    pub fn reads(&self) -> impl Iterator<Item = (usize, Part)> {
        self.nodes().into_iter().filter_map(|node| match node.op {
            Op::Read(input, part) => Some((input, part)),
            _ => None,
        })
    }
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
        let pointer = "Mortise's SQL only joins, filters and picks columns, so write this as a `merge` plugin";
        Self::new(line, format!("{construct} is not supported; {pointer} (see docs/sql.md)"))
    }

    /// Gives it this line, unless it has one.
    pub fn or_at(self, line: u64) -> Self {
        if self.line == 0 { Self { line, ..self } } else { self }
    }
}

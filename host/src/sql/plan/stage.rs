//! A stage of a query's plan, with the stages before it.
//!
//! A stage's expressions read its inputs by position. Those of an input itself read it as input 0.

use std::collections::BTreeSet;

use super::clock::Clock;
use super::scope::{Columns, Named};
use crate::expression::{Checked, Expr, Fault, MAX_NODES, Op, Part, Type};
use crate::job::{JoinKind, JoinType, MAX_STAGES, Unnest, Window};
use crate::sql::read::{FunctionDefinition, RuleCall, TableDefinition};

pub struct Stage<'a> {
    pub line: u64,
    pub operator: Operator<'a>,
    pub inputs: Vec<Input<'a>>,
    /// What the rows of the operator must pass.
    pub filters: Vec<Expr>,
    pub columns: Columns,
    /// Its expressions may give other values each time, so they must be computed here and once.
    pub is_volatile: bool,
}

pub enum Operator<'a> {
    /// Each record of each input by itself. With `unnest`, it has the conditions on an item.
    Select(Option<(Unnest, Vec<Expr>)>),
    Join(Join),
    Aggregate(Aggregate),
    Rule(Rule<'a>),
}

pub struct Join {
    pub sides: JoinType,
    pub as_of: Option<Expr>,
    pub on: Vec<Expr>,
    pub kind: JoinKind,
    /// The input whose time a later stage takes an interval join's rows to have.
    pub row_time: Option<usize>,
    /// Of more than two inputs, those that a row may lack.
    pub optional: Vec<usize>,
}

#[derive(Default)]
pub struct Aggregate {
    pub by: Vec<Expr>,
    pub keep: Option<Keep>,
    pub window: Option<Window>,
}

/// One row of each group.
pub struct Keep {
    pub is_last: bool,
    /// Each term with whether it descends.
    pub order: Vec<(Expr, bool)>,
    /// The rows come in the order of their time.
    pub is_sorted: bool,
}

pub struct Rule<'a> {
    pub function: &'a FunctionDefinition,
    pub call: &'a RuleCall,
    /// Each input's time attribute, if the call names any.
    pub times: Vec<Expr>,
}

pub struct Input<'a> {
    pub origin: Origin<'a>,
    pub filters: Vec<Expr>,
    pub windows: Option<Windows>,
    /// The time attribute that its stage, or a later one, goes by.
    pub time: Option<(Expr, Time)>,
    pub key: Vec<Expr>,
    /// The key is fields as they are spelled, as the first release had it.
    pub has_spelled_key: bool,
}

#[expect(clippy::large_enum_variant, reason = "a plan has a few")]
pub enum Origin<'a> {
    Table(Scan<'a>),
    Stage(Box<Stage<'a>>),
}

/// One use of a table.
pub struct Scan<'a> {
    pub table: &'a TableDefinition,
    pub clock: Option<Clock>,
    pub lookups: Vec<Lookup<'a>>,
}

#[derive(Clone)]
pub struct Lookup<'a> {
    pub table: &'a TableDefinition,
    /// What is looked up, each with what it must equal of that table's row.
    pub keys: Vec<(Expr, Expr)>,
    /// A `ROW`, or an array of them.
    pub returns: Type,
}

pub struct Windows {
    pub line: u64,
    pub time: Expr,
    pub window: Window,
    /// Of a session.
    pub partition: Vec<Expr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Time {
    pub is_processing: bool,
    /// It is an instant, so its windows follow the session's time zone.
    pub is_zoned: bool,
}

impl<'a> Input<'a> {
    pub fn new(origin: Origin<'a>) -> Self {
        Self { origin, filters: Vec::new(), windows: None, time: None, key: Vec::new(), has_spelled_key: false }
    }

    pub fn scan(&self) -> Option<&Scan<'a>> {
        if let Origin::Table(scan) = &self.origin { Some(scan) } else { None }
    }

    pub fn producer(&self) -> Option<&Stage<'a>> {
        if let Origin::Stage(stage) = &self.origin { Some(stage) } else { None }
    }

    /// Whether it has updates and deletes.
    pub fn changes(&self) -> bool {
        match &self.origin {
            Origin::Table(scan) => scan.table.is_change_stream(),
            Origin::Stage(stage) => stage.retracts(),
        }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let lookups = self.scan().into_iter().flat_map(|scan| &scan.lookups);
        self.filters.iter().chain(&self.key).chain(lookups.flat_map(|lookup| &lookup.keys).map(|(by, _)| by))
    }

    /// In the same order.
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let lookups = if let Origin::Table(scan) = &mut self.origin { &mut scan.lookups[..] } else { &mut [] };
        self.filters
            .iter_mut()
            .chain(&mut self.key)
            .chain(lookups.iter_mut().flat_map(|lookup| &mut lookup.keys).map(|(by, _)| by))
    }
}

impl<'a> Stage<'a> {
    pub fn new(line: u64, operator: Operator<'a>, inputs: Vec<Input<'a>>, columns: Columns) -> Self {
        Self { line, operator, inputs, filters: Vec::new(), columns, is_volatile: false }
    }

    /// A stage that passes this one's rows on.
    pub fn sealed(self) -> Self {
        let read = |(position, column): (usize, &Named)| {
            let read = |value: &Expr| match value.ty {
                Type::Null => Expr::null(),
                ref ty => Expr::read(0, Part::Column(position), ty.declarable()),
            };
            Named { value: column.value.as_ref().map(read).map_err(Fault::clone), ..column.clone() }
        };
        let (line, columns) = (self.line, Columns(self.columns.0.iter().enumerate().map(read).collect()));
        Self::new(line, Operator::Select(None), vec![Input::new(Origin::Stage(self.into()))], columns)
    }

    /// Refuses a chain of stages that no job could have, before it costs memory and stack.
    pub fn bounded(self) -> Checked<Self> {
        // Joins on one key merge later, so a chain may yet become shorter.
        if self.depth() > 4 * MAX_STAGES { Err(too_many_stages(0)) } else { Ok(self) }
    }

    fn depth(&self) -> usize {
        1 + self.inputs.iter().filter_map(Input::producer).map(Self::depth).max().unwrap_or(0)
    }

    /// Whether it takes one input a row at a time.
    pub fn is_projection(&self) -> bool {
        matches!(self.operator, Operator::Select(None)) && self.inputs.len() == 1
    }

    /// Whether a later stage can do this one's work as it reads. It needs its keys before any lookup is made.
    pub fn is_plain(&self) -> bool {
        self.is_projection() && !self.is_volatile && self.inputs[0].scan().is_none_or(|scan| scan.lookups.is_empty())
    }

    /// As the input at this position of a later stage, with its columns as that stage reads them.
    pub fn into_input(self, position: usize) -> (Input<'a>, Columns) {
        let Self { mut inputs, filters, mut columns, .. } = if self.is_plain() { self } else { self.sealed() };
        let mut input = inputs.remove(0);
        input.filters.extend(filters);
        columns.values_mut().for_each(|value| *value = of_input(value, position));
        (input, columns)
    }

    /// An expression over the columns, as one over the inputs.
    pub fn inline(&self, expr: &Expr) -> Checked<Expr> {
        substitute(expr, |_, position| Some(&self.columns.0[position].value))
    }

    pub fn retracts(&self) -> bool {
        let changes = self.inputs.iter().any(Input::changes);
        match &self.operator {
            Operator::Select(_) => changes,
            Operator::Join(join) => {
                matches!(join.kind, JoinKind::Regular { .. })
                    && (changes || !matches!(join.sides, JoinType::Inner | JoinType::Semi))
            }
            Operator::Aggregate(Aggregate { window: Some(_), .. }) | Operator::Rule(_) => false,
            Operator::Aggregate(Aggregate { keep: Some(keep), .. }) => {
                changes || keep.is_last || !keep.order.is_empty()
            }
            Operator::Aggregate(_) => {
                changes || self.expressions().any(|expr| expr.has(|op| matches!(op, Op::Aggregate(_))))
            }
        }
    }

    /// Whether every row has a part from this input.
    pub fn always_has(&self, input: usize) -> bool {
        match &self.operator {
            Operator::Join(join) if self.inputs.len() > 2 => !join.optional.contains(&input),
            Operator::Join(join) => !join.sides.outer()[1 - input],
            _ => self.inputs.len() == 1,
        }
    }

    /// All but those of its inputs.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let own: Vec<_> = match &self.operator {
            Operator::Select(unnest) => {
                unnest.iter().flat_map(|(unnest, on)| on.iter().chain([&unnest.items])).collect()
            }
            Operator::Join(join) => join.on.iter().collect(),
            Operator::Aggregate(own) => {
                own.by.iter().chain(own.keep.iter().flat_map(|keep| &keep.order).map(|(term, _)| term)).collect()
            }
            Operator::Rule(_) => Vec::new(),
        };
        self.columns.0.iter().filter_map(|column| column.value.as_ref().ok()).chain(&self.filters).chain(own)
    }

    /// The same, beside the inputs.
    pub fn expressions_mut(&mut self) -> (impl Iterator<Item = &mut Expr>, &[Input<'a>]) {
        let own: Vec<_> = match &mut self.operator {
            Operator::Select(unnest) => {
                unnest.iter_mut().flat_map(|(unnest, on)| on.iter_mut().chain([&mut unnest.items])).collect()
            }
            Operator::Join(join) => join.on.iter_mut().collect(),
            Operator::Aggregate(own) => own
                .by
                .iter_mut()
                .chain(own.keep.iter_mut().flat_map(|keep| &mut keep.order).map(|(term, _)| term))
                .collect(),
            Operator::Rule(_) => Vec::new(),
        };
        (self.columns.values_mut().chain(&mut self.filters).chain(own), &self.inputs)
    }

    /// What it reads of one input, before the exchange or after.
    pub fn reads(&self, input: usize) -> impl Iterator<Item = Part> {
        let own = self.expressions().flat_map(Expr::reads).filter(move |(read, _)| *read == input);
        own.chain(self.inputs[input].expressions().flat_map(Expr::reads)).map(|(_, part)| part)
    }

    /// Drops the columns of earlier stages that nothing reads.
    pub fn prune(&mut self) {
        for position in 0..self.inputs.len() {
            let read = BTreeSet::from_iter(
                self.reads(position).filter_map(|part| if let Part::Column(at) = part { Some(at) } else { None }),
            );
            let reads_all = matches!(self.operator, Operator::Rule(_));
            let Origin::Stage(producer) = &mut self.inputs[position].origin else { continue };
            for (_, column) in producer
                .columns
                .0
                .iter_mut()
                .enumerate()
                .filter(|(at, column)| !read.contains(at) && (column.hidden || !reads_all))
            {
                column.value = Err(Fault::new(0, "nothing reads it"));
            }
            producer.prune();
        }
    }
}

pub fn too_many_stages(line: u64) -> Fault {
    Fault::new(line, format!("the script needs more than {MAX_STAGES} stages, one for each join or grouping; split it"))
}

/// With every read made one of this input.
pub fn of_input(expr: &Expr, input: usize) -> Expr {
    expr.replaced(&mut |part| {
        if let Op::Read(_, read) = part.op { Some(Expr::read(input, read, part.ty.clone())) } else { None }
    })
}

/// As it is for the rows that one input of a union brings.
pub fn for_input(expr: &Expr, input: usize) -> Expr {
    expr.replaced(&mut |part| (part.op == Op::OfInput).then(|| part.args[input].clone().cast(part.ty.clone())))
}

/// Replaces each column for whose input and position `value` gives an expression.
pub fn substitute<'v>(expr: &Expr, value: impl Fn(usize, usize) -> Option<&'v Checked<Expr>>) -> Checked<Expr> {
    let (mut nodes, mut fault) = (0, None);
    let whole = expr.replaced(&mut |part| {
        let Op::Read(input, Part::Column(position)) = part.op else { return None };
        let value =
            value(input, position).filter(|_| nodes <= MAX_NODES)?.clone().map_err(|own| fault = Some(own)).ok()?;
        nodes += value.nodes().len();
        Some(value)
    });
    fault.map_or_else(|| whole.bounded(), Err)
}

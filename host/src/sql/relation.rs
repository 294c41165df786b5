//! Resolves a query's names, and flattens its views and subqueries into one join of two tables.

use sqlparser::ast::{self, Ident};

use super::clock::Clock;
use super::conditions::{conjuncts, is_null_without};
use super::query::{self, Item, JoinClause, Query, Rows, Source, View, Windows};
use super::scope::{Columns, Named};
use super::script::{Script, fault_at};
use super::table::{ColumnSource, TableDefinition};
use crate::expression::{self, Checked, Comparison, Expr, Fault, MAX_COLUMNS, Op, Part, Type};
use crate::job::JoinType;
use crate::model::Millis;

pub struct Relation<'a> {
    pub columns: Columns,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Scan(Box<Scan<'a>>),
    Join(Box<Joined<'a>>),
}

/// One use of a table.
pub struct Scan<'a> {
    pub table: &'a TableDefinition,
    pub clock: Option<Clock>,
    pub windows: Option<Windows>,
    /// The `WHERE`s below the join.
    pub filters: Vec<Expr>,
}

pub struct Joined<'a> {
    pub line: u64,
    pub scans: [Scan<'a>; 2],
    pub sides: JoinType,
    pub as_of: Option<Expr>,
    pub on: Vec<Expr>,
    /// The `WHERE`s above the join.
    pub filters: Vec<Expr>,
}

/// Where in the script a query stands.
#[derive(Clone, Copy)]
struct QueryScope<'a, 'v> {
    script: &'a Script,
    views: &'v [&'a View],
    /// The job's input that a table here becomes.
    input: usize,
    depth: usize,
}

pub fn of(script: &Script) -> Checked<Relation<'_>> {
    QueryScope { script, views: &script.views.iter().collect::<Vec<_>>(), input: 0, depth: 0 }.query(&script.query)
}

impl<'a> QueryScope<'a, '_> {
    fn query(self, query: &'a Query) -> Checked<Relation<'a>> {
        if self.depth > query::MAX_DEPTH {
            return Err(query::too_deep(query.line));
        }
        let views: Vec<_> = self.views.iter().copied().chain(&query.with).collect();
        let place = QueryScope { views: &views, depth: self.depth + 1, ..self };
        if query.from.as_of.is_some() {
            return Err(Fault::new(query.line, "FOR SYSTEM_TIME AS OF belongs on the table after JOIN"));
        }
        let Relation { columns, mut body } = match &query.join {
            Some(clause) => place.join(&query.from, clause)?,
            None => place.source(&query.from)?,
        };
        if let Some(filter) = &query.filter {
            let filters = match &mut body {
                Body::Scan(scan) => &mut scan.filters,
                Body::Join(joined) => &mut joined.filters,
            };
            filters.extend(conjuncts(expression::bind_condition(filter, &columns)?));
        }
        Ok(Relation { columns: project(query, &columns)?, body })
    }

    fn join(self, left: &'a Source, clause: &'a JoinClause) -> Checked<Relation<'a>> {
        let side = |input: usize, source, may_be_missing| {
            let Relation { mut columns, body: Body::Scan(scan) } = Self { input, ..self }.source(source)? else {
                return Err(query::three_tables(clause.line));
            };
            // Columns are computed after the join, where such a one would have a value in an outer row.
            let outlives = |column: &&mut Named| {
                may_be_missing && column.value.as_ref().is_ok_and(|value| !is_null_without(value, input))
            };
            for column in columns.0.iter_mut().filter(outlives) {
                column.value =
                    Err(Fault::unsupported(clause.line, format!("computing `{}` below an outer join", column.name)));
            }
            Ok((columns, *scan))
        };
        let (left_columns, left) = side(0, left, matches!(clause.sides, JoinType::Right | JoinType::Full))?;
        let (right_columns, right) = side(1, &clause.source, matches!(clause.sides, JoinType::Left | JoinType::Full))?;
        let as_of = clause.source.as_of.as_ref().map(|time| expression::bind(time, &left_columns)).transpose()?;

        let (mut on, mut columns) = (Vec::new(), Columns::default());
        for name in &clause.using {
            let both = vec![left_columns.find(None, name)?, right_columns.find(None, name)?];
            let ty = both[0]
                .ty
                .common(&both[1].ty)
                .ok_or_else(|| fault_at(name, format!("the two `{}` cannot be compared", name.value)))?;
            on.push(Expr::test(Op::Compare(Comparison::EQUAL), both.clone()));
            columns.add(&name.value, Ok(Expr { op: Op::Coalesce, args: both, ty }));
        }
        let hide =
            |column: Named| Named { hidden: clause.using.iter().any(|name| name.value == column.name), ..column };
        columns.0.extend(left_columns.0.into_iter().chain(right_columns.0).map(hide));
        if let Some(condition) = &clause.on {
            on = conjuncts(expression::bind_condition(condition, &columns)?);
        }
        let joined =
            Joined { line: clause.line, scans: [left, right], sides: clause.sides, as_of, on, filters: Vec::new() };
        Ok(Relation { columns, body: Body::Join(joined.into()) })
    }

    fn source(self, source: &'a Source) -> Checked<Relation<'a>> {
        let mut relation = self.rows(&source.rows)?;
        let own_name = if let Rows::Named(name) = &source.rows { Some(name) } else { None };
        for column in &mut relation.columns.0 {
            column.table = source.alias.as_ref().or(own_name).map(|name| name.value.clone());
        }
        Ok(relation)
    }

    fn rows(self, rows: &'a Rows) -> Checked<Relation<'a>> {
        match rows {
            Rows::Subquery(query) => self.query(query),
            Rows::Named(name) => match self.views.iter().rposition(|view| view.name.value == name.value) {
                Some(index) => QueryScope { views: &self.views[..index], ..self }.query(&self.views[index].query),
                None => scan(self.script.table(name)?, self.input),
            },
            Rows::Windowed { rows, time, windows } => windowed(self.rows(rows)?, time, *windows, self.input),
        }
    }
}

fn scan(table: &TableDefinition, input: usize) -> Checked<Relation<'_>> {
    let clock = Clock::of(table, input)?;
    let field = |position, ty: &Type| Expr::leaf(Op::Read(input, Part::Column(position)), ty.clone());
    let fields =
        Columns(table.fields().map(|(position, name, ty)| Named::new(name, Ok(field(position, ty)))).collect());
    let columns = table.columns.iter().enumerate().map(|(position, column)| {
        let value = match (&column.source, &clock) {
            (_, Some(clock)) if clock.column == position => Ok(clock.value.clone()),
            (ColumnSource::Physical(ty), _) => Ok(field(position, ty)),
            (ColumnSource::Computed(expr), _) if expr.to_string().eq_ignore_ascii_case("PROCTIME()") => {
                Err(fault_at(&column.name, "a table has one clock; to use PROCTIME(), remove its WATERMARK"))
            }
            (ColumnSource::Computed(expr), _) => expression::bind(expr, &fields),
            (ColumnSource::Metadata { key, .. }, _) => Err(Fault::unsupported(
                column.name.span.start.line,
                format!("METADATA FROM '{key}', other than as the table's time,"),
            )),
        };
        Named::new(&column.name.value, value)
    });
    let columns = Columns(columns.collect());
    Ok(Relation { columns, body: Body::Scan(Scan { table, clock, windows: None, filters: Vec::new() }.into()) })
}

fn windowed<'a>(mut relation: Relation<'a>, time: &Ident, windows: Windows, input: usize) -> Checked<Relation<'a>> {
    let scan = match &mut relation.body {
        Body::Scan(scan) if scan.windows.is_none() => scan,
        _ => return Err(Fault::unsupported(time.span.start.line, "a window over a join or another window")),
    };
    let column = relation.columns.find(None, time)?;
    if !scan.is_time(&column) {
        return Err(fault_at(
            time,
            format!("`{0}` is not a time attribute; declare WATERMARK FOR {0} in its table", time.value),
        ));
    }
    scan.windows = Some(windows);
    let edge = |part| Expr::leaf(Op::Read(input, part), Type::MILLIS);
    relation.columns.add("window_start", Ok(edge(Part::WindowStart)));
    relation.columns.add("window_end", Ok(edge(Part::WindowEnd)));
    let last = edge(Part::WindowEnd).then(Op::Shift(Millis(-1)), Type::MILLIS);
    let zoned = matches!(column.ty, Type::Timestamp { zoned: true, .. });
    relation.columns.add("window_time", Ok(last.cast(Type::Timestamp { precision: 3, zoned })));
    Ok(relation)
}

impl Scan<'_> {
    /// Whether this is the table's time attribute.
    pub fn is_time(&self, expr: &Expr) -> bool {
        self.clock.as_ref().is_some_and(|clock| clock.is_attribute() && clock.value == *expr)
    }
}

fn project(query: &Query, from: &Columns) -> Checked<Columns> {
    let mut columns = Columns::default();
    for item in &query.items {
        match item {
            Item::All(table) => {
                table.iter().try_for_each(|table| from.check_table(table))?;
                from.of(table.as_ref()).for_each(|column| columns.add(&column.name, column.value.clone()));
            }
            Item::One(expr, alias) => {
                let own_name = match &**expr {
                    ast::Expr::Identifier(name) => Some(name),
                    ast::Expr::CompoundIdentifier(parts) => parts.last(),
                    _ => None,
                };
                let name = alias
                    .as_ref()
                    .or(own_name)
                    .map_or_else(|| format!("EXPR${}", columns.0.len()), |name| name.value.clone());
                columns.add(&name, Ok(expression::bind(expr, from).map_err(|fault| fault.or_at(query.line))?));
            }
        }
        if columns.0.len() > MAX_COLUMNS {
            return Err(Fault::new(query.line, format!("a query may have at most {MAX_COLUMNS} columns")));
        }
    }
    Ok(columns)
}

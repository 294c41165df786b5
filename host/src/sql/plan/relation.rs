//! Binds a query clause by clause, and its views and subqueries with it.

use std::cell::Cell;

use sqlparser::ast::{self, Ident};

use super::conditions::conjuncts;
use super::scope::{Columns, Names};
use super::stage::{Operator, Stage, Windows};
use super::{group, plugins, scan};
use crate::expression::{self, Checked, Expr, Fault, MAX_COLUMNS, NodeBudget, Op, Part, Type, collect_bounded};
use crate::model::Millis;
use crate::sql::read::{self, From, Item, Query, Rows, Script, Select, Source, Term, View};

/// A view's tables count each time that it is used.
const MAX_SCANS: usize = 64;

/// A column's name, and its value over the columns of `FROM`.
pub type Items = Vec<(String, Checked<Expr>)>;

/// Where in the script a query stands.
#[derive(Clone, Copy)]
pub struct Place<'a, 'v> {
    pub script: &'a Script,
    pub views: &'v [&'a View],
    pub depth: usize,
    pub scans: &'v Cell<usize>,
}

impl<'a> Place<'a, '_> {
    /// Calls `bind` with the place within the query.
    pub fn within<T>(self, query: &'a Query, bind: impl FnOnce(Place<'a, '_>) -> Checked<T>) -> Checked<T> {
        if self.depth > read::MAX_DEPTH {
            return Err(read::too_deep(query.line));
        }
        let views: Vec<_> = self.views.iter().copied().chain(&query.with).collect();
        bind(Place { views: &views, depth: self.depth + 1, ..self }).map_err(|fault| fault.or_at(query.line))
    }

    pub fn query(self, query: &'a Query) -> Checked<Stage<'a>> {
        self.within(query, |place| {
            let term = |term: &'a Term| match term {
                Term::Select(select) => {
                    place.filtered(select, None).and_then(|(stage, _)| place.selected(select, stage))
                }
                Term::Nested(query) => place.query(query),
            };
            let mut terms = query.terms.iter().map(term).collect::<Checked<Vec<_>>>()?;
            let stage = if terms.len() == 1 { terms.remove(0) } else { union(query.line, terms)? };
            if query.is_distinct { group::distinct(stage)? } else { stage }.bounded()
        })
    }

    pub fn names<'s>(self, stage: &'s Stage<'_>) -> Names<'s>
    where
        'a: 's,
    {
        Names::new(self.script, &stage.columns)
    }

    /// `FROM` and `WHERE`. Also gives the conditions that read the `outer` columns, as input 1.
    pub fn filtered(self, select: &'a Select, outer: Option<&Columns>) -> Checked<(Stage<'a>, Vec<Expr>)> {
        let stage = self.from(&select.from)?;
        let names = Names { outer, ..self.names(&stage) };
        let conditions = collect_bounded(select.conditions.iter().map(|condition| names.condition(condition)))?;
        let (correlated, own) =
            conditions.into_iter().partition(|condition| condition.reads().any(|(input, _)| input == 1));
        let stage = select.tests.iter().try_fold(filter(stage, own)?, |stage, test| self.test(stage, test))?;
        Ok((stage, correlated))
    }

    /// All that follows `WHERE`.
    pub fn selected(self, select: &'a Select, stage: Stage<'a>) -> Checked<Stage<'a>> {
        let (stage, by, window) = group::terms(self, select, stage)?;
        let (stage, row_number) = group::deduplicate(self, select, stage)?;
        let names = Names { has_groups: row_number.is_none(), window, ..self.names(&stage) };
        let items = items(select, names, row_number)?;
        let having = select.having.as_ref().map(|having| names.condition(having)).transpose()?;
        let (stage, items) = group::aggregate(stage, select.line, by, items, having)?;
        let stage = project(stage, items).map_err(|fault| fault.or_at(select.line))?;
        if select.is_distinct { group::distinct(stage) } else { Ok(stage) }
    }

    fn from(self, from: &'a From) -> Checked<Stage<'a>> {
        if from.first.as_of.is_some() {
            return Err(Fault::new(from.first.line, "FOR SYSTEM_TIME AS OF belongs on the table after JOIN"));
        }
        let join = |left, clause: &'a read::JoinClause| {
            self.join(left, clause).and_then(Stage::bounded).map_err(|fault| fault.or_at(clause.line))
        };
        from.joins.iter().try_fold(self.source(&from.first)?, join)
    }

    pub fn source(self, source: &'a Source) -> Checked<Stage<'a>> {
        let mut stage = self.rows(&source.rows).map_err(|fault| fault.or_at(source.line))?;
        let own_name = if let Rows::Named(name) = &source.rows { Some(name) } else { None };
        if source.alias.is_some() || !matches!(source.rows, Rows::Joined(_)) {
            stage.columns.rename(0, source.alias.as_ref().or(own_name), &source.columns)?;
        }
        Ok(stage)
    }

    pub fn rows(self, rows: &'a Rows) -> Checked<Stage<'a>> {
        match rows {
            Rows::Subquery(query) => self.query(query),
            Rows::Joined(from) => self.from(from),
            Rows::Named(name) => self.named(name),
            Rows::Windowed(own) => {
                let stage = self.rows(&own.table.rows)?;
                let partition =
                    own.table.partition.iter().map(|name| stage.columns.find(None, name)).collect::<Checked<_>>()?;
                let time = stage.columns.find(None, &own.time)?;
                windowed(stage, Windows { line: own.time.span.start.line, time, window: own.window, partition }, false)
            }
            Rows::Unnest { .. } => Err(Fault::new(
                0,
                "UNNEST belongs after the table whose column it takes, as in t CROSS JOIN UNNEST(t.tags) AS u (tag)",
            )),
            Rows::Rule(call) => plugins::rule(self, call),
        }
    }

    fn named(self, name: &Ident) -> Checked<Stage<'a>> {
        if let Some(index) = self.views.iter().rposition(|view| view.name.value == name.value) {
            let mut stage = Place { views: &self.views[..index], ..self }.query(&self.views[index].query)?;
            return stage.columns.rename(0, None, &self.views[index].columns).map(|()| stage);
        }
        self.scans.set(self.scans.get() + 1);
        if self.scans.get() > MAX_SCANS {
            return Err(read::fault_at(
                name,
                format!("a query may read tables at most {MAX_SCANS} times, with those of its views; split it"),
            ));
        }
        scan::of(self.script, self.script.table(name)?)
    }
}

/// The expressions of `windows` are over the stage's columns. Adds `window_start`, `window_end` and `window_time`.
pub fn windowed(stage: Stage<'_>, windows: Windows, are_hidden: bool) -> Checked<Stage<'_>> {
    let mut stage = if stage.is_plain() && stage.inputs[0].windows.is_none() { stage } else { stage.sealed() };
    let partition = collect_bounded(windows.partition.iter().map(|term| stage.inline(term)))?;
    let (time, zoned) = (stage.inline(&windows.time)?, windows.time.ty.is_zoned());
    stage.inputs[0].windows = Some(Windows { time, partition, ..windows });
    let edge = |part| Expr::read(0, part, Type::MILLIS);
    let last =
        edge(Part::WindowEnd).then(Op::Shift(Millis(-1)), Type::MILLIS).cast(Type::Timestamp { precision: 3, zoned });
    for (name, value) in
        [("window_start", edge(Part::WindowStart)), ("window_end", edge(Part::WindowEnd)), ("window_time", last)]
    {
        if are_hidden { drop(stage.columns.add_hidden(name, value)) } else { stage.columns.add(name, Ok(value)) }
    }
    Ok(stage)
}

/// `row_number` stands for the item that has `OVER`.
pub fn items(select: &Select, names: Names<'_>, row_number: Option<Expr>) -> Checked<Items> {
    let (mut items, from, mut budget) = (Items::new(), names.columns, NodeBudget::default());
    for item in &select.items {
        match item {
            Item::All(table) => {
                table.iter().try_for_each(|table| from.check_table(table))?;
                items
                    .extend(from.of(table.as_ref()).map(|position| (from.0[position].name.clone(), from.at(position))));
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
                    .map_or_else(|| format!("EXPR${}", items.len()), |name| name.value.clone());
                let ranked = row_number.clone().filter(|_| group::row_number(expr).is_some());
                let value = ranked.map_or_else(|| names.value(expr), Ok).and_then(|value| budget.admit(value));
                items.push((name, Ok(value.map_err(|fault| fault.or_at(select.line))?)));
            }
        }
        if items.len() > MAX_COLUMNS {
            return Err(Fault::new(select.line, format!("a query may have at most {MAX_COLUMNS} columns")));
        }
    }
    Ok(items)
}

/// The conditions are over the stage's columns.
pub fn filter(stage: Stage<'_>, mut conditions: Vec<Expr>) -> Checked<Stage<'_>> {
    let mut stage = plugins::make_room(stage, &mut Vec::from_iter(&mut conditions))?;
    for condition in collect_bounded(conditions.iter().map(|condition| stage.inline(condition)))? {
        stage.is_volatile |= condition.is_volatile();
        stage.filters.extend(conjuncts(condition));
    }
    Ok(stage)
}

fn project(stage: Stage<'_>, mut items: Items) -> Checked<Stage<'_>> {
    let mut stage = plugins::make_room(stage, &mut Vec::from_iter(items.iter_mut().flat_map(|(_, value)| value)))?;
    let (mut columns, mut budget) = (Columns::default(), NodeBudget::default());
    for (name, value) in items {
        stage.is_volatile |= value.as_ref().is_ok_and(Expr::is_volatile);
        let value = match value {
            Ok(value) => Ok(budget.admit(stage.inline(&value)?)?),
            unusable => unusable,
        };
        columns.add(&name, value);
    }
    Ok(Stage { columns, ..stage })
}

pub fn union(line: u64, terms: Vec<Stage<'_>>) -> Checked<Stage<'_>> {
    let (inputs, all): (Vec<_>, Vec<_>) =
        terms.into_iter().enumerate().map(|(position, term)| term.into_input(position)).unzip();
    if let Some(other) = all.iter().find(|other| other.0.len() != all[0].0.len()) {
        return Err(Fault::new(
            line,
            format!("the queries of a UNION have {} and {} columns; make them alike", all[0].0.len(), other.0.len()),
        ));
    }
    let mut columns = Columns::default();
    for (position, first) in all[0].0.iter().enumerate() {
        let value = match all.iter().map(|own| own.0[position].value.clone()).collect() {
            Ok(values) => {
                let (args, ty) = expression::unify(values).map_err(|fault| {
                    Fault::new(line, format!("in the UNION's column `{}`, {}", first.name, fault.message))
                })?;
                Ok(Expr { op: Op::OfInput, args, ty })
            }
            Err(fault) => Err(fault),
        };
        columns.add(&first.name, value);
    }
    Ok(Stage::new(line, Operator::Select(None), inputs, columns))
}

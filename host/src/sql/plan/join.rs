//! Binds a join, an `UNNEST`, and `EXISTS` or `IN` with a subquery.

use super::conditions::{conjuncts, is_null_without};
use super::relation::{self, Place};
use super::scope::{Columns, Named, Names};
use super::stage::{Join, Operator, Origin, Stage, of_input, substitute};
use super::{lookup, plugins};
use crate::expression::{self, Checked, Comparison, Expr, Fault, Op, Part, Type, collect_bounded};
use crate::job::{JoinKind, JoinType, Unnest};
use crate::sql::read::{JoinClause, Rows, SubqueryTest, Term, fault_at};

impl<'a> Place<'a, '_> {
    pub fn join(self, left: Stage<'a>, clause: &'a JoinClause) -> Checked<Stage<'a>> {
        if let Rows::Unnest { items, is_numbered } = &clause.source.rows {
            let items = self.names(&left).value(items)?;
            return self.unnest(left, items, *is_numbered, clause);
        }
        let right = self.source(&clause.source)?;
        let as_of = clause.source.as_of.as_ref().map(|time| self.names(&left).value(time)).transpose()?;
        let on = self.conditions(&left, &right, clause)?;
        let mut stage = match as_of {
            Some(time) if left.is_processing_time(&left.inline(&time)?) => lookup::join(left, right, clause.sides, on)?,
            as_of => joined(clause.line, [left, right], clause.sides, on, as_of)?,
        };
        let mut merged = Vec::new();
        for name in &clause.using {
            let namesakes = stage.columns.0.iter_mut().filter(|column| !column.hidden && column.name == name.value);
            let both = namesakes.map(|column| {
                column.hidden = true;
                column.value.clone()
            });
            merged.push(Named::new(&name.value, expression::call("COALESCE", both.collect::<Checked<_>>()?)));
        }
        stage.columns.0.splice(..0, merged);
        Ok(stage)
    }

    /// Those of `ON` or `USING`, over the columns of the two as inputs 0 and 1.
    fn conditions(self, left: &Stage<'a>, right: &Stage<'a>, clause: &JoinClause) -> Checked<Vec<Expr>> {
        let Some(on) = &clause.on else {
            let equal = |name| {
                let both = vec![left.columns.find(None, name)?, of_input(&right.columns.find(None, name)?, 1)];
                equality(both).map_err(|_| fault_at(name, format!("the two `{}` cannot be compared", name.value)))
            };
            return clause.using.iter().map(equal).collect();
        };
        let (both, split) = (Columns([&left.columns.0[..], &right.columns.0].concat()), left.columns.0.len());
        Ok(conjuncts(Names::new(self.script, &both).condition(on)?.replaced(&mut |part| match part.op {
            Op::Read(_, Part::Column(at)) if at >= split => {
                Some(Expr::read(1, Part::Column(at - split), part.ty.clone()))
            }
            _ => None,
        })))
    }

    fn unnest(self, left: Stage<'a>, items: Expr, is_numbered: bool, clause: &JoinClause) -> Checked<Stage<'a>> {
        let element = items
            .ty
            .element()
            .ok_or_else(|| Fault::new(0, format!("UNNEST takes an ARRAY or a MAP, not {}", items.ty)))?;
        let (source, item) = (&clause.source, Expr::read(0, Part::Element, element.clone()));
        let mut stage = unnested(left, items, clause.sides)?;
        let first = stage.columns.0.len();
        match &element {
            Type::Row(members) if members.len() == 1 || source.columns.len() != 1 + usize::from(is_numbered) => {
                let member = |(at, (name, ty)): (usize, &(String, Type))| {
                    Named::new(name, Ok(item.clone().then(Op::Member(at), ty.clone())))
                };
                stage.columns.0.extend(members.iter().enumerate().map(member));
            }
            _ => stage.columns.0.push(Named::new(source.alias.as_ref().map_or("f0", |alias| &alias.value), Ok(item))),
        }
        stage
            .columns
            .0
            .extend(is_numbered.then(|| Named::new("ORDINALITY", Ok(Expr::read(0, Part::Ordinal, Type::INT)))));
        stage.columns.rename(first, source.alias.as_ref(), &source.columns)?;
        let on = clause.on.as_ref().map(|on| self.names(&stage).condition(on)).transpose()?;
        restrict_items(stage, Vec::from_iter(on))
    }

    /// A semi or an anti join.
    pub fn test(self, left: Stage<'a>, test: &'a SubqueryTest) -> Checked<Stage<'a>> {
        let (line, turned) = (test.query.line, |expr: &Expr| {
            expr.replaced(&mut |part| {
                if let Op::Read(input, read) = part.op {
                    Some(Expr::read(1 - input, read, part.ty.clone()))
                } else {
                    None
                }
            })
        });
        let (right, mut on, selected) = match &test.query.terms[..] {
            [Term::Select(select)] => {
                self.within(&test.query, |place| match place.filtered(select, Some(&left.columns))? {
                    (right, correlated) if correlated.is_empty() => {
                        place.selected(select, right).map(|right| (right, correlated, None))
                    }
                    _ if !select.group_by.is_empty() || select.having.is_some() => {
                        Err(Fault::unsupported(line, "GROUP BY in a subquery that reads the query around it"))
                    }
                    (right, correlated) => {
                        let items = relation::items(select, place.names(&right), None)?;
                        Ok((
                            right,
                            correlated.iter().map(turned).collect(),
                            Some(items.into_iter().map(|(_, value)| value).collect()),
                        ))
                    }
                })?
            }
            _ => (self.query(&test.query)?, Vec::new(), None),
        };
        if let Some(value) = &test.value {
            let selected: Vec<_> =
                selected.unwrap_or_else(|| right.columns.of(None).map(|at| right.columns.at(at)).collect());
            let value = self.names(&left).value(value)?;
            let values = if value.op == Op::Construct && selected.len() > 1 { value.args } else { vec![value] };
            if values.len() != selected.len() {
                return Err(Fault::new(
                    line,
                    format!("IN has {} values, and its subquery {} columns", values.len(), selected.len()),
                ));
            }
            for (value, other) in values.into_iter().zip(selected) {
                let other = other?;
                let never_null =
                    left.is_never_null(&left.inline(&value)?) && right.is_never_null(&right.inline(&other)?);
                let equal = equality(vec![value, of_input(&other, 1)]).map_err(|fault| fault.or_at(line))?;
                // NOT IN holds only where every comparison is false, and none is unknown.
                on.push(if test.is_negated && !never_null {
                    Expr::test(Op::Coalesce, vec![equal, Expr::boolean(true)])
                } else {
                    equal
                });
            }
        }
        joined(line, [left, right], if test.is_negated { JoinType::Anti } else { JoinType::Semi }, on, None)
    }
}

fn equality(operands: Vec<Expr>) -> Checked<Expr> {
    Ok(Expr::test(Op::Compare(Comparison::EQUAL), expression::comparable(operands)?))
}

/// `on` is over the columns of the two as inputs 0 and 1, and `as_of` over those of the left.
fn joined<'a>(
    line: u64,
    [left, right]: [Stage<'a>; 2],
    sides: JoinType,
    mut on: Vec<Expr>,
    as_of: Option<Expr>,
) -> Checked<Stage<'a>> {
    let (left, left_columns) = plugins::hoist_all(left, 0, &mut Vec::from_iter(&mut on))?.into_input(0);
    let (right, right_columns) = plugins::hoist_all(right, 1, &mut Vec::from_iter(&mut on))?.into_input(1);
    let (later, on): (Vec<_>, _) =
        on.into_iter().partition(|condition| condition.has(|op| matches!(op, Op::Plugin(_))));
    if !later.is_empty() && sides != JoinType::Inner {
        return Err(Fault::new(
            line,
            "only an inner join can call a plugin on both its tables in ON; move that to WHERE",
        ));
    }
    let mut both = [left_columns, right_columns];
    let inline = |expr: &Expr| substitute(expr, |input, position| Some(&both[input].0[position].value));
    let on = collect_bounded(on.iter().map(inline))?.into_iter().flat_map(conjuncts).collect();
    let (as_of, split) = (as_of.as_ref().map(inline).transpose()?, both[0].0.len());
    // Columns are computed after the join, where such a one would have a value in an outer row.
    for (input, columns) in both.iter_mut().enumerate().filter(|(input, _)| sides.outer()[1 - input]) {
        for value in columns.values_mut().filter(|value| !is_null_without(value, input)) {
            *value = value.clone().only_if(Expr::read(input, Part::Present, Type::Boolean));
        }
    }
    let columns =
        Columns(both.into_iter().take(if sides.gives_pairs() { 2 } else { 1 }).flat_map(|own| own.0).collect());
    let join = Join { sides, as_of, on, kind: JoinKind::Regular { ttl: None }, row_time: None, optional: Vec::new() };
    let in_a_row = |condition: &Expr| {
        condition.replaced(&mut |part| match part.op {
            Op::Read(1, Part::Column(at)) => Some(Expr::read(0, Part::Column(split + at), part.ty.clone())),
            _ => None,
        })
    };
    relation::filter(
        Stage::new(line, Operator::Join(join), vec![left, right], columns),
        later.iter().map(in_a_row).collect(),
    )
}

/// A row for each of the `items`, which are over the stage's columns.
pub fn unnested(stage: Stage<'_>, mut items: Expr, sides: JoinType) -> Checked<Stage<'_>> {
    if sides.outer()[1] {
        return Err(Fault::new(0, "this goes only with JOIN, CROSS JOIN and LEFT JOIN"));
    }
    let stage = plugins::hoist_all(stage, 0, &mut [&mut items])?;
    let stage = if stage.is_projection() && !stage.is_volatile { stage } else { stage.sealed() };
    let unnest = Unnest { items: stage.inline(&items)?, is_outer: sides == JoinType::Left };
    Ok(Stage { operator: Operator::Select(Some((unnest, Vec::new()))), ..stage })
}

/// Gives an unnesting stage its conditions on an item, which are over its columns.
pub fn restrict_items(mut stage: Stage<'_>, on: Vec<Expr>) -> Checked<Stage<'_>> {
    if on.iter().any(|condition| condition.has(|op| matches!(op, Op::Plugin(_)))) {
        return Err(Fault::new(0, "this join cannot call a plugin in ON; move that to WHERE"));
    }
    let conditions = collect_bounded(on.iter().map(|condition| stage.inline(condition)))?;
    if let Operator::Select(Some((_, on))) = &mut stage.operator {
        on.extend(conditions.into_iter().flat_map(conjuncts));
    }
    Ok(stage)
}

impl Stage<'_> {
    /// Whether it is a column that is declared `NOT NULL`, or a part of a primary key.
    fn is_never_null(&self, expr: &Expr) -> bool {
        let Op::Read(input, Part::Column(position)) = expr.op else { return false };
        self.always_has(input)
            && match &self.inputs[input].origin {
                Origin::Table(scan) => {
                    let column = &scan.table.columns[position];
                    column.is_not_null || scan.table.primary_key.contains(&column.name.value)
                }
                Origin::Stage(producer) => {
                    producer.columns.0[position].value.as_ref().is_ok_and(|value| producer.is_never_null(value))
                }
            }
    }
}

//! Calls of aggregates, and the expressions that stand over a group's.

use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, NullTreatment};

use super::arithmetic::{MIN_SCALE, fit};
use super::bind::{self, Scope};
use super::{Checked, Expr, Fault, NodeBudget, Op, Operator, Outcome, Part, Type, Value, collect_bounded, functions};
use crate::model::Decimal;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregation {
    pub kind: AggregateKind,
    pub distinct: bool,
    pub keeps_nulls: bool,
    /// For each term of its `ORDER BY`. Rows that those leave equal are in the order of their coming.
    pub descending: Vec<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AggregateKind {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
    /// With its separator.
    ListAgg(String),
    ArrayAgg,
}

const KINDS: [(&str, AggregateKind); 9] = [
    ("COUNT", AggregateKind::Count),
    ("SUM", AggregateKind::Sum),
    ("AVG", AggregateKind::Avg),
    ("MIN", AggregateKind::Min),
    ("MAX", AggregateKind::Max),
    ("FIRST_VALUE", AggregateKind::First),
    ("LAST_VALUE", AggregateKind::Last),
    ("LISTAGG", AggregateKind::ListAgg(String::new())),
    ("ARRAY_AGG", AggregateKind::ArrayAgg),
];

impl AggregateKind {
    pub fn name(&self) -> &'static str {
        let is_own = |(_, kind): &(&str, Self)| std::mem::discriminant(kind) == std::mem::discriminant(self);
        KINDS.into_iter().find(is_own).map_or("", |(name, _)| name)
    }

    fn result_type(&self, of: &Type) -> Option<Type> {
        let widest = |scale| Type::Decimal { precision: Decimal::MAX_DIGITS, scale };
        match (self, of) {
            (Self::Count, _) => Some(Type::BIGINT),
            (Self::Sum, Type::Decimal { scale, .. }) => Some(widest(*scale)),
            (Self::Avg, Type::Decimal { scale, .. }) => Some(widest(MIN_SCALE.max(*scale))),
            (Self::Sum | Self::Avg, _) => of.is_number().then(|| of.clone()),
            (Self::Min | Self::Max, _) => (!of.has_parts()).then(|| of.clone()),
            (Self::First | Self::Last, _) => Some(of.clone()),
            (Self::ListAgg(_), _) => (*of == Type::Text).then_some(Type::Text),
            (Self::ArrayAgg, _) => Some(Type::Array(of.clone().into())),
        }
    }
}

/// The sum of `count` values as their mean, of this type. That of integers drops its fraction.
pub fn average(sum: &Value, count: i64, ty: &Type) -> Outcome {
    match sum {
        Value::Approximate(sum) => {
            super::cast(&Value::Approximate(sum / count as f64), &Type::Double, ty, &jiff::tz::TimeZone::UTC)
        }
        _ if count == 1 => sum.exact().map_or(Ok(Value::Null), |sum| fit(&sum, ty)),
        _ => Operator::Divide.apply(sum, &Value::Integer(count), ty),
    }
}

/// None if it is no aggregate.
pub(super) fn bind(function: &ast::Function, scope: &dyn Scope) -> Option<Checked<Expr>> {
    let name = function.name.to_string().to_uppercase();
    let (_, kind) = KINDS.into_iter().find(|(known, _)| *known == name)?;
    let FunctionArguments::List(list) = &function.args else { return None };
    if !scope.has_groups() {
        let places = "the columns or the HAVING of a query, or of a job file with [aggregate]";
        return Some(Err(Fault::new(0, format!("{name} is an aggregate, which can stand only in {places}"))));
    }
    Some(call(kind, function, list, scope))
}

fn call(
    mut kind: AggregateKind,
    function: &ast::Function,
    list: &ast::FunctionArgumentList,
    scope: &dyn Scope,
) -> Checked<Expr> {
    let unsupported = || Fault::unsupported(0, format!("`{:.60}`", function.to_string()));
    let argument = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => bind::bind(expr, scope),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if kind == AggregateKind::Count => Ok(Expr::boolean(true)),
        _ => Err(unsupported()),
    };
    let mut args = collect_bounded(list.args.iter().map(argument))?;
    match (&mut kind, &args[..]) {
        (AggregateKind::ListAgg(separator), [_]) => ",".clone_into(separator),
        (AggregateKind::ListAgg(separator), [_, given]) => {
            given.as_text().ok_or_else(unsupported)?.clone_into(separator)
        }
        (AggregateKind::Count, [_, _, ..]) => {
            let known = Expr::all(args.iter().map(|arg| arg.clone().tested_for_null().negated()).collect())
                .ok_or_else(unsupported)?;
            args = vec![functions::call("ROW", args)?.only_if(known)];
        }
        (_, [_]) => {}
        _ => return Err(unsupported()),
    }
    args.truncate(1);
    let ty = kind
        .result_type(&args[0].ty)
        .ok_or_else(|| Fault::new(0, format!("{} cannot take {}; add a CAST", kind.name(), args[0].ty)))?;
    args.push(function.filter.as_ref().map_or(Ok(Expr::boolean(true)), |filter| bind::bind_condition(filter, scope))?);
    let (mut nulls, mut order) = (function.null_treatment, &function.within_group);
    for clause in &list.clauses {
        match clause {
            FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
            FunctionArgumentClause::OrderBy(terms) => order = terms,
            _ => return Err(unsupported()),
        }
    }
    let (terms, descending): (Vec<_>, _) = sort_terms(order, scope)?.into_iter().unzip();
    args.extend(terms);
    if args.iter().any(|arg| arg.has(|op| matches!(op, Op::Aggregate(_)))) {
        return Err(Fault::new(0, "one aggregate cannot stand within another; put the inner one in a subquery"));
    }
    let may_keep_nulls = matches!(kind, AggregateKind::First | AggregateKind::Last | AggregateKind::ArrayAgg);
    let keeps_nulls =
        nulls.map_or(kind == AggregateKind::ArrayAgg, |nulls| may_keep_nulls && nulls == NullTreatment::RespectNulls);
    let distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
    Ok(Expr { op: Op::Aggregate(Aggregation { kind, distinct, keeps_nulls, descending }), args, ty })
}

pub fn sort_terms(terms: &[ast::OrderByExpr], scope: &dyn Scope) -> Checked<Vec<(Expr, bool)>> {
    let mut budget = NodeBudget::default();
    terms
        .iter()
        .map(|term| sort_term(term, scope).and_then(|(term, descends)| Ok((budget.admit(term)?, descends))))
        .collect()
}

/// A term of an `ORDER BY`, and whether it descends. Null is the least value, as in Flink.
pub fn sort_term(term: &ast::OrderByExpr, scope: &dyn Scope) -> Checked<(Expr, bool)> {
    let descends = matches!(term.options.sort, Some(ast::OrderBySort::Desc));
    if term.options.nulls_first == Some(descends) {
        return Err(Fault::new(0, "null sorts as the least value; to change that, order by `column IS NULL` first"));
    }
    Ok((bind::bind(&term.expr, scope)?, descends))
}

/// The row that stands for a group: the values of `by`, and then those of `calls`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grouping {
    pub by: Vec<Expr>,
    pub calls: Vec<Expr>,
}

impl Grouping {
    /// The expression over that row, to which it adds its aggregates. Fails with what it reads outside both.
    pub fn lift(&mut self, expr: &Expr) -> Result<Expr, Part> {
        let mut stray = None;
        let lifted = expr.replaced(&mut |part| {
            if matches!(part.op, Op::Aggregate(_)) && !self.calls.contains(part) {
                self.calls.push(part.clone());
            }
            let position = self.by.iter().chain(&self.calls).position(|known| known == part);
            match (position, &part.op) {
                (_, Op::Literal(_)) => None,
                (Some(position), _) => Some(Expr::read(0, Part::Column(position), part.ty.clone())),
                (None, Op::Read(_, read)) if !read.is_of_window() && *read != Part::Proctime => {
                    stray = Some(*read);
                    None
                }
                (None, _) => None,
            }
        });
        stray.map_or(Ok(lifted), Err)
    }
}

//! What a condition says about a join.

use super::relation::Scan;
use crate::expression::{Comparison, Expr, Op, Part, Type};
use crate::job::FieldPath;
use crate::model::Millis;

/// The parts of `a AND b AND …`.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    if condition.op == Op::And { condition.args.into_iter().flat_map(conjuncts).collect() } else { vec![condition] }
}

/// Whether it is sure to be null in an outer row that lacks this input.
pub fn is_null_without(expr: &Expr, input: usize) -> bool {
    let is_null = |arg| is_null_without(arg, input);
    match expr.op {
        Op::Literal(_) | Op::IsNull => false,
        Op::Read(own, _) => own == input,
        Op::Coalesce | Op::And | Op::Or => expr.args.iter().all(is_null),
        Op::Compare(_) => expr.args.iter().any(is_null),
        Op::Member(_) | Op::Shift(_) | Op::Cast | Op::In | Op::Like(_) | Op::Not => is_null(&expr.args[0]),
    }
}

/// Whether every outer row that lacks this input fails it.
pub fn fails_without(condition: &Expr, input: usize) -> bool {
    match (&condition.op, &condition.args[..]) {
        (Op::And, all) => all.iter().any(|part| fails_without(part, input)),
        (Op::Or, any) => any.iter().all(|part| fails_without(part, input)),
        (Op::Not, [Expr { op: Op::IsNull, args, .. }]) => is_null_without(&args[0], input),
        _ => is_null_without(condition, input),
    }
}

/// A comparison of something of the left input with something of the right, turned that way round.
fn across(condition: &Expr) -> Option<(&Expr, Comparison, &Expr)> {
    let (Op::Compare(comparison), [a, b]) = (&condition.op, &condition.args[..]) else { return None };
    let is_of = |expr: &Expr, side| expr.reads().next().is_some() && expr.reads().all(|(input, _)| input == side);
    if is_of(a, 0) && is_of(b, 1) {
        return Some((a, *comparison, b));
    }
    (is_of(b, 0) && is_of(a, 1)).then_some((
        b,
        Comparison { less: comparison.greater, greater: comparison.less, ..*comparison },
        a,
    ))
}

/// Two fields that must be equal.
pub struct KeyPair {
    pub fields: [FieldPath; 2],
    /// Equal values give equal keys. Those of floating-point numbers and times keep their spelling.
    pub is_exact: bool,
}

pub fn key_pair(condition: &Expr, scans: &[Scan<'_>; 2]) -> Option<KeyPair> {
    let (left, Comparison::EQUAL, right) = across(condition)? else { return None };
    let (left, right) = (uncast(left), uncast(right));
    let is_exact = |ty: &Type| matches!(ty, Type::Text | Type::Integer { .. } | Type::Decimal { .. } | Type::Boolean);
    Some(KeyPair {
        fields: [field(left, &scans[0])?, field(right, &scans[1])?],
        is_exact: is_exact(&left.ty) && is_exact(&right.ty),
    })
}

/// Looks through a cast that leaves a value's text as it is.
fn uncast(expr: &Expr) -> &Expr {
    let (Op::Cast, [inner]) = (&expr.op, &expr.args[..]) else { return expr };
    match (&inner.ty, &expr.ty) {
        (Type::Integer { .. } | Type::Text, Type::Text) => inner,
        (Type::Integer { bits: from }, Type::Integer { bits: to }) if from <= to => inner,
        _ => expr,
    }
}

/// The field that it is, if it is just that.
pub fn field(expr: &Expr, scan: &Scan<'_>) -> Option<FieldPath> {
    match (&expr.op, &expr.args[..]) {
        (Op::Read(_, Part::Column(position)), _) => Some(vec![scan.table.columns[*position].name.value.clone()]),
        (Op::Member(index), [row @ Expr { ty: Type::Row(members), .. }]) => {
            Some([field(row, scan)?, vec![members[*index].0.clone()]].concat())
        }
        _ => None,
    }
}

/// Whether it equates the two inputs' `window_start`, or their `window_end`.
pub fn equates_windows(condition: &Expr) -> bool {
    let Some((left, Comparison::EQUAL, right)) = across(condition) else { return false };
    [Part::WindowStart, Part::WindowEnd]
        .into_iter()
        .any(|edge| left.op == Op::Read(0, edge) && right.op == Op::Read(1, edge))
}

/// The least and the most that it lets the right time exceed the left by, both inclusive.
pub fn time_bounds(condition: &Expr, scans: &[Scan<'_>; 2]) -> Option<(Option<Millis>, Option<Millis>)> {
    let (left, comparison, right) = across(condition)?;
    let difference = shift_from_time(left, &scans[0])? - shift_from_time(right, &scans[1])?;
    let strict = i64::from(!comparison.equal);
    let (lower, upper) = (
        (!comparison.greater).then_some(Millis(difference + strict)),
        (!comparison.less).then_some(Millis(difference - strict)),
    );
    lower.or(upper).map(|_| (lower, upper))
}

fn shift_from_time(expr: &Expr, scan: &Scan<'_>) -> Option<i64> {
    match expr.op {
        Op::Shift(by) => Some(shift_from_time(&expr.args[0], scan)? + by.0),
        _ => scan.is_time(expr).then_some(0),
    }
}

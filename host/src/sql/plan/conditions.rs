//! What a condition says about a join.

use super::stage::{Input, Origin};
use crate::expression::{Comparison, Expr, Op, Part, Type};
use crate::job::FieldPath;
use crate::sql::read::ColumnSource;

/// The parts of `a AND b AND …`.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    match condition.op {
        Op::And => condition.args.into_iter().flat_map(conjuncts).collect(),
        _ if condition == Expr::boolean(true) => Vec::new(),
        _ => vec![condition],
    }
}

/// The one input that it reads.
pub fn only_input(expr: &Expr) -> Option<usize> {
    let mut inputs = expr.reads().map(|(input, _)| input);
    inputs.next().filter(|first| inputs.all(|input| input == *first))
}

/// Whether it can be computed before the exchange, and is the same when its row is withdrawn.
pub fn is_early(expr: &Expr) -> bool {
    !expr.is_volatile() && expr.reads().all(|(_, part)| matches!(part, Part::Column(_) | Part::Rowtime | Part::Present))
}

/// Whether it is sure to be null in an outer row that lacks this input.
pub fn is_null_without(expr: &Expr, input: usize) -> bool {
    let is_null = |arg| is_null_without(arg, input);
    match expr.op {
        Op::Read(own, _) => own == input,
        Op::Coalesce | Op::And | Op::Or => expr.args.iter().all(is_null),
        Op::Compare(_) | Op::Arithmetic(_) | Op::Like | Op::Item => expr.args.iter().any(is_null),
        Op::Call(function) => function.is_strict() && expr.args.iter().any(is_null),
        Op::Member(_) | Op::Shift(_) | Op::Cast | Op::TryCast | Op::Negate | Op::In | Op::Not => is_null(&expr.args[0]),
        Op::Case => expr.args.chunks(2).all(|branch| match branch {
            [condition, result] => is_null(condition) || is_null(result),
            otherwise => otherwise[0] == Expr::null() || is_null(&otherwise[0]),
        }),
        _ => false,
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
pub fn across(condition: &Expr) -> Option<(&Expr, Comparison, &Expr)> {
    let Op::Compare(comparison) = condition.op else { return None };
    let (left, right) = sides(condition)?;
    let is_turned = !std::ptr::eq(left, &condition.args[0]);
    Some((
        left,
        if is_turned {
            Comparison { less: comparison.greater, greater: comparison.less, ..comparison }
        } else {
            comparison
        },
        right,
    ))
}

/// The operand that is of the left input, and the one that is of the right.
pub fn sides(condition: &Expr) -> Option<(&Expr, &Expr)> {
    let [a, b] = &condition.args[..] else { return None };
    match (only_input(a)?, only_input(b)?) {
        (0, 1) => Some((a, b)),
        (1, 0) => Some((b, a)),
        _ => None,
    }
}

pub fn equated(condition: &Expr) -> Option<(&Expr, &Expr)> {
    sides(condition).filter(|_| condition.op == Op::Compare(Comparison::EQUAL))
}

/// Whether equal values of the type make equal keys, however a record spells them.
pub fn is_exact(ty: &Type) -> bool {
    matches!(ty, Type::Text | Type::Bytes | Type::Integer { .. } | Type::Decimal { .. } | Type::Boolean)
}

/// The two as keys, which are then equal where the values are.
pub fn alike(left: &Expr, right: &Expr) -> [Expr; 2] {
    let common = left.ty.common(&right.ty).filter(|common| !is_exact(common));
    let convert = |key: &Expr| match &common {
        Some(Type::Timestamp { zoned, .. }) if key.ty.is_zoned() == *zoned && key.ty != Type::Date => key.clone(),
        Some(Type::Float) => key.clone().cast(Type::Double),
        Some(common) => key.clone().cast(common.clone()),
        None => key.clone(),
    };
    [left, right].map(convert)
}

/// Looks through a cast that leaves a value's text as it is.
pub fn uncast(expr: &Expr) -> &Expr {
    let (Op::Cast, [inner]) = (&expr.op, &expr.args[..]) else { return expr };
    match (&inner.ty, &expr.ty) {
        (Type::Integer { .. } | Type::Text, Type::Text) => inner,
        (Type::Integer { bits: from }, Type::Integer { bits: to }) if from <= to => inner,
        _ => expr,
    }
}

/// The field of the input's records that it is, if it is just that.
pub fn field(expr: &Expr, input: &Input<'_>) -> Option<FieldPath> {
    match (&expr.op, &expr.args[..], &input.origin) {
        (Op::Read(_, Part::Column(position)), _, Origin::Table(scan)) => {
            let column = &scan.table.columns[*position];
            matches!(column.source, ColumnSource::Physical(_)).then(|| vec![column.name.value.clone()])
        }
        (Op::Read(_, Part::Column(position)), _, Origin::Stage(stage)) => {
            Some(vec![stage.columns.0[*position].name.clone()])
        }
        (Op::Member(index), [row @ Expr { ty: Type::Row(members), .. }], _) => {
            Some([field(row, input)?, vec![members[*index].0.clone()]].concat())
        }
        _ => None,
    }
}

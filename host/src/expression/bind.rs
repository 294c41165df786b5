//! Gives parsed expressions their columns and types, and refuses what is outside the subset.

use sqlparser::ast::{self, BinaryOperator, Ident, Spanned, UnaryOperator};

use super::{Checked, Comparison, Expr, Fault, MAX_NODES, Op, Type, Value, functions, literal};
use crate::model::Millis;

const MAX_DEPTH: usize = 32;

/// What names mean where an expression stands.
pub trait Scope {
    /// The column that a dotted name starts with, and the parts that are left.
    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])>;

    /// A function that only this scope has.
    fn function(&self, _name: &str, _arguments: &[&ast::Expr]) -> Option<Checked<Expr>> {
        None
    }
}

pub fn bind(expr: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let bounded = |bound: Expr| {
        if bound.nodes().len() > MAX_NODES || depth(&bound) > MAX_DEPTH {
            return Err(Fault::new(0, "the expression is too large; simplify it"));
        }
        Ok(bound)
    };
    node(expr, scope).and_then(bounded).map_err(|fault| fault.or_at(expr.span().start.line))
}

pub fn bind_condition(expr: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let bound = bind(expr, scope)?;
    match bound.ty {
        Type::Boolean | Type::Null => Ok(bound),
        ty => Err(Fault::new(expr.span().start.line, format!("a condition must be true or false, not {ty}"))),
    }
}

fn depth(expr: &Expr) -> usize {
    1 + expr.args.iter().map(depth).max().unwrap_or(0)
}

fn node(expr: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let is = |expr, flag: bool| -> Checked<Expr> {
        let otherwise = Expr::leaf(Op::Literal(Value::Boolean(false)), Type::Boolean);
        Ok(Expr::test(Op::Coalesce, vec![negate(bind_condition(expr, scope)?, !flag), otherwise]))
    };
    match expr {
        ast::Expr::Nested(inner) => bind(inner, scope),
        ast::Expr::Identifier(name) => column(std::slice::from_ref(name), scope),
        ast::Expr::CompoundIdentifier(name) => column(name, scope),
        ast::Expr::Value(value) => literal::constant(&value.value, ""),
        ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } => Ok(negate(bind_condition(expr, scope)?, true)),
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match &**expr {
            ast::Expr::Value(value) => literal::constant(&value.value, "-"),
            _ => Err(Fault::unsupported(0, "arithmetic")),
        },
        ast::Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => chain(expr, op, scope),
        ast::Expr::BinaryOp { left, op, right } => binary(left, op, right, scope),
        ast::Expr::IsNull(expr) => Ok(bind(expr, scope)?.then(Op::IsNull, Type::Boolean)),
        ast::Expr::IsNotNull(expr) => Ok(negate(bind(expr, scope)?.then(Op::IsNull, Type::Boolean), true)),
        ast::Expr::IsTrue(expr) => is(expr, true),
        ast::Expr::IsFalse(expr) => is(expr, false),
        ast::Expr::IsNotTrue(expr) => Ok(negate(is(expr, true)?, true)),
        ast::Expr::IsNotFalse(expr) => Ok(negate(is(expr, false)?, true)),
        ast::Expr::Between { expr, negated, low, high } => {
            let bounds = vec![
                binary(expr, &BinaryOperator::GtEq, low, scope)?,
                binary(expr, &BinaryOperator::LtEq, high, scope)?,
            ];
            Ok(negate(Expr::test(Op::And, bounds), *negated))
        }
        ast::Expr::In { expr, target: ast::InTarget::List(list), negated, .. } => {
            let operands = bind_all(std::iter::once(&**expr).chain(list), scope)?;
            Ok(negate(Expr::test(Op::In, comparable(operands)?.0), *negated))
        }
        other => functions::bind(other, scope),
    }
}

pub(super) fn negate(expr: Expr, negated: bool) -> Expr {
    if negated { expr.then(Op::Not, Type::Boolean) } else { expr }
}

pub(super) fn bind_all<'e>(exprs: impl IntoIterator<Item = &'e ast::Expr>, scope: &dyn Scope) -> Checked<Vec<Expr>> {
    exprs.into_iter().map(|expr| bind(expr, scope)).collect()
}

fn column(name: &[Ident], scope: &dyn Scope) -> Checked<Expr> {
    let (column, members) = scope.column(name)?;
    members.iter().try_fold(column, |row, member| {
        let found = match &row.ty {
            Type::Row(members) => members.iter().enumerate().find(|(_, (name, _))| *name == member.value),
            _ => None,
        };
        let (index, (_, ty)) =
            found.ok_or_else(|| Fault::new(0, format!("{} has no member `{}`", row.ty, member.value)))?;
        let ty = ty.clone();
        Ok(row.then(Op::Member(index), ty))
    })
}

/// Flattens `a AND b AND c`, which the parser nests to the left.
fn chain(mut expr: &ast::Expr, operator: &BinaryOperator, scope: &dyn Scope) -> Checked<Expr> {
    let mut operands = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    let operands = operands.into_iter().rev().map(|operand| bind_condition(operand, scope)).collect::<Checked<_>>()?;
    Ok(Expr::test(if *operator == BinaryOperator::And { Op::And } else { Op::Or }, operands))
}

fn binary(left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let (less, equal, greater) = match op {
        BinaryOperator::Eq => (false, true, false),
        BinaryOperator::NotEq => (true, false, true),
        BinaryOperator::Lt => (true, false, false),
        BinaryOperator::LtEq => (true, true, false),
        BinaryOperator::Gt => (false, false, true),
        BinaryOperator::GtEq => (false, true, true),
        BinaryOperator::Plus | BinaryOperator::Minus => return sum(left, op, right, scope),
        _ => return Err(Fault::unsupported(0, format!("the operator {op}"))),
    };
    Ok(Expr::test(Op::Compare(Comparison { less, equal, greater }), comparable(bind_all([left, right], scope)?)?.0))
}

/// The only sums are of a timestamp and an interval.
fn sum(left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let adds = *op == BinaryOperator::Plus;
    let (time, length) = if adds && matches!(left, ast::Expr::Interval(_)) { (right, left) } else { (left, right) };
    // A loop, so that a long chain of sums cannot exhaust the stack.
    let mut terms = vec![(adds, length)];
    let mut time = time;
    while let ast::Expr::BinaryOp { left, op: op @ (BinaryOperator::Plus | BinaryOperator::Minus), right } = time {
        terms.push((*op == BinaryOperator::Plus, right));
        time = left;
    }
    let time = bind(time, scope)?;
    if time.ty.is_number() {
        return Err(Fault::unsupported(0, format!("the operator {op} on numbers")));
    }
    let signed = |(adds, length)| literal::interval(length).map(|length| if adds { length.0 } else { -length.0 });
    shift(time, Millis(terms.into_iter().map(signed).sum::<Checked<i64>>()?))
}

pub(super) fn shift(time: Expr, by: Millis) -> Checked<Expr> {
    match time.ty.clone() {
        ty @ Type::Timestamp { .. } => Ok(time.then(Op::Shift(by), ty)),
        ty => Err(Fault::unsupported(0, format!("adding an interval to {ty}"))),
    }
}

/// Checks that the operands have a type in common. Text constants take on the type of a time.
pub(super) fn comparable(mut operands: Vec<Expr>) -> Checked<(Vec<Expr>, Type)> {
    let time = operands.iter().find_map(|operand| match operand.ty {
        Type::Timestamp { zoned, .. } => Some(Type::Timestamp { precision: 9, zoned }),
        Type::Date | Type::Time => Some(operand.ty.clone()),
        _ => None,
    });
    let mut common = Type::Null;
    for operand in &mut operands {
        if let (Op::Literal(Value::Text(text)), Some(time)) = (&operand.op, &time) {
            *operand = literal::typed(text, time.clone())?;
        }
        common = common.common(&operand.ty).ok_or_else(|| match common {
            Type::Null => Fault::unsupported(0, format!("comparing {}", operand.ty)),
            _ => Fault::new(0, format!("{common} and {} cannot be compared; declare or CAST them alike", operand.ty)),
        })?;
    }
    Ok((operands, common))
}

//! Gives parsed expressions their columns and types.

use sqlparser::ast::{self, AccessExpr, BinaryOperator, Ident, Spanned, Subscript, UnaryOperator};

use super::arithmetic::{self, Operator};
use super::{Checked, Comparison, Expr, Fault, Op, Type, Value, collect_bounded, forms, functions, literal};

/// What names mean where an expression stands.
pub trait Scope {
    /// The column that a dotted name starts with, and the parts that are left.
    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])>;

    /// A function that only this scope has.
    fn function(&self, _name: &str, _arguments: &[&ast::Expr]) -> Option<Checked<Expr>> {
        None
    }

    /// Whether aggregates may stand here.
    fn has_groups(&self) -> bool {
        false
    }
}

pub fn bind(expr: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    node(expr, scope).and_then(Expr::bounded).map_err(|fault| fault.or_at(line_of(expr)))
}

pub fn bind_condition(expr: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let bound = bind(expr, scope)?;
    match bound.ty {
        Type::Boolean | Type::Null => Ok(bound),
        ty => Err(Fault::new(line_of(expr), format!("a condition must be true or false, not {ty}"))),
    }
}

/// Where it starts. The parser's own answer recurses through a whole chain of operators.
fn line_of(mut expr: &ast::Expr) -> u64 {
    while let ast::Expr::BinaryOp { left, .. } = expr {
        expr = left;
    }
    expr.span().start.line
}

fn node(expr: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    match expr {
        ast::Expr::Nested(inner) => bind(inner, scope),
        ast::Expr::Identifier(name) => column(std::slice::from_ref(name), scope),
        ast::Expr::CompoundIdentifier(name) => column(name, scope),
        ast::Expr::CompoundFieldAccess { root, access_chain } => access(root, access_chain, scope),
        ast::Expr::Value(value) => literal::constant(&value.value, ""),
        ast::Expr::UnaryOp { op: UnaryOperator::Not, expr } => Ok(bind_condition(expr, scope)?.negated()),
        ast::Expr::UnaryOp { op: sign @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => match &**expr {
            _ if *sign == UnaryOperator::Plus => bind(expr, scope),
            ast::Expr::Value(value) if matches!(value.value, ast::Value::Number(..)) => {
                literal::constant(&value.value, "-")
            }
            _ => arithmetic::negate(bind(expr, scope)?),
        },
        ast::Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
            let operands = collect_bounded(chain(expr, op).map(|operand| bind_condition(operand, scope)))?;
            Ok(Expr::test(if *op == BinaryOperator::And { Op::And } else { Op::Or }, operands))
        }
        ast::Expr::BinaryOp { op: op @ BinaryOperator::StringConcat, .. } => {
            functions::call("CONCAT", bind_all(chain(expr, op), scope)?)
        }
        ast::Expr::BinaryOp { .. } => operators(expr, scope),
        other => forms::bind(other, scope),
    }
}

pub(super) fn bind_all<'e>(exprs: impl IntoIterator<Item = &'e ast::Expr>, scope: &dyn Scope) -> Checked<Vec<Expr>> {
    collect_bounded(exprs.into_iter().map(|expr| bind(expr, scope)))
}

fn column(name: &[Ident], scope: &dyn Scope) -> Checked<Expr> {
    let (column, members) = scope.column(name)?;
    members.iter().try_fold(column, member)
}

fn member(row: Expr, name: &Ident) -> Checked<Expr> {
    let found = match &row.ty {
        Type::Row(members) => members.iter().enumerate().find(|(_, (own, _))| *own == name.value),
        _ => None,
    };
    let (index, (_, ty)) = found.ok_or_else(|| Fault::new(0, format!("{} has no member `{}`", row.ty, name.value)))?;
    let ty = ty.clone();
    Ok(row.then(Op::Member(index), ty))
}

/// `a.b[1].c`.
fn access(root: &ast::Expr, mut steps: &[AccessExpr], scope: &dyn Scope) -> Checked<Expr> {
    let start = if let ast::Expr::Identifier(first) = root {
        let mut name = vec![first.clone()];
        while let [AccessExpr::Dot(ast::Expr::Identifier(next)), rest @ ..] = steps {
            name.push(next.clone());
            steps = rest;
        }
        column(&name, scope)?
    } else {
        bind(root, scope)?
    };
    steps.iter().try_fold(start, |whole, step| match step {
        AccessExpr::Dot(ast::Expr::Identifier(name)) => member(whole, name),
        AccessExpr::Subscript(Subscript::Index { index }) => item(whole, bind(index, scope)?),
        other => Err(Fault::unsupported(0, format!("`{other}`"))),
    })
}

fn item(whole: Expr, index: Expr) -> Checked<Expr> {
    match (&whole.ty, &index.ty, &index.op) {
        (Type::Array(_), _, Op::Literal(Value::Integer(..=0))) => Err(Fault::new(0, "an array's first item is [1]")),
        (Type::Array(item), Type::Integer { .. }, _) | (Type::Map(item), Type::Text, _) => {
            Ok(Expr { op: Op::Item, ty: (**item).clone(), args: vec![whole, index] })
        }
        (whole, index, _) => {
            Err(Fault::new(0, format!("{whole} has no item [{index}]; index an ARRAY by number, a MAP by text")))
        }
    }
}

/// The operands of `a AND b AND c`, which the parser nests to the left.
fn chain<'e>(mut expr: &'e ast::Expr, operator: &BinaryOperator) -> impl Iterator<Item = &'e ast::Expr> + use<'e> {
    let mut operands = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = expr
        && op == operator
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    operands.into_iter().rev()
}

/// A loop, so that a long chain of operators cannot exhaust the stack.
fn operators(mut first: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let mut rest = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = first
        && !matches!(op, BinaryOperator::And | BinaryOperator::Or | BinaryOperator::StringConcat)
    {
        let adds_to_interval = *op == BinaryOperator::Plus && matches!(**left, ast::Expr::Interval(_));
        let (left, right) = if adds_to_interval { (right, left) } else { (left, right) };
        rest.push((op, &**right));
        first = left;
    }
    rest.into_iter().rev().try_fold(bind(first, scope)?, |left, (op, right)| binary(left, op, right, scope)?.bounded())
}

pub(super) fn binary(left: Expr, op: &BinaryOperator, right: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let operator = match op {
        BinaryOperator::Plus | BinaryOperator::Minus if left.ty.is_time() => {
            return forms::add_interval(left, *op == BinaryOperator::Minus, right, scope);
        }
        BinaryOperator::Plus => Operator::Add,
        BinaryOperator::Minus => Operator::Subtract,
        BinaryOperator::Multiply => Operator::Multiply,
        BinaryOperator::Divide => Operator::Divide,
        BinaryOperator::Modulo => Operator::Remainder,
        _ => return Ok(Expr::test(Op::Compare(comparison(op)?), comparable(vec![left, bind(right, scope)?])?)),
    };
    operator.bind(left, bind(right, scope)?)
}

fn comparison(op: &BinaryOperator) -> Checked<Comparison> {
    let (less, equal, greater) = match op {
        BinaryOperator::Eq => (false, true, false),
        BinaryOperator::NotEq => (true, false, true),
        BinaryOperator::Lt => (true, false, false),
        BinaryOperator::LtEq => (true, true, false),
        BinaryOperator::Gt => (false, false, true),
        BinaryOperator::GtEq => (false, true, true),
        _ => return Err(Fault::unsupported(0, format!("the operator {op}"))),
    };
    Ok(Comparison { less, equal, greater })
}

/// Makes the operands fit for comparing. Text constants take on the type of a time.
pub fn comparable(operands: Vec<Expr>) -> Checked<Vec<Expr>> {
    let (operands, common) = unify(operands)?;
    if common.has_parts() {
        return Err(Fault::unsupported(0, format!("comparing {common}")));
    }
    Ok(operands)
}

/// The operands, and the type that holds the values of all.
pub fn unify(mut operands: Vec<Expr>) -> Checked<(Vec<Expr>, Type)> {
    let time = operands.iter().map(|operand| operand.ty.clone()).find(Type::is_time);
    let mut common = Type::Null;
    for operand in &mut operands {
        if let (Some(text), Some(time)) = (operand.as_text(), &time) {
            *operand = literal::time(text, time)?;
        }
        common = common.common(&operand.ty).ok_or_else(|| {
            Fault::new(0, format!("{common} and {} cannot be compared; declare or CAST them alike", operand.ty))
        })?;
    }
    Ok((operands, common))
}

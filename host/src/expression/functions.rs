//! The few functions and special forms of the subset, and names for those outside it.

use sqlparser::ast::{self, CastKind, DataType, FunctionArg, FunctionArgExpr, FunctionArguments};

use super::bind::{self, Scope};
use super::{Checked, Expr, Fault, Op, Type, Value, literal, syntax};

pub(super) fn bind(expr: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    match expr {
        ast::Expr::Function(function) => call(function, scope),
        ast::Expr::Cast { kind: CastKind::Cast, expr, data_type, format: None } => {
            cast(bind::bind(expr, scope)?, data_type)
        }
        ast::Expr::TypedString(ast::TypedString { data_type, value, .. }) => {
            let ty = match declared(data_type)? {
                Type::Timestamp { zoned, .. } => Type::Timestamp { precision: 9, zoned },
                ty => ty,
            };
            literal::typed(&value.value.clone().into_string().unwrap_or_default(), ty)
        }
        ast::Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
            match (bind::bind(expr, scope)?, bind::bind(pattern, scope)?.op) {
                (text, Op::Literal(Value::Text(pattern))) if text.ty == Type::Text => {
                    Ok(bind::negate(text.then(Op::Like(pattern), Type::Boolean), *negated))
                }
                _ => Err(Fault::unsupported(0, "LIKE with anything but text and a constant pattern")),
            }
        }
        other => Err(Fault::unsupported(0, construct(other))),
    }
}

/// The name in capitals and the arguments of a plain call.
pub fn arguments(function: &ast::Function) -> Option<(String, Vec<&ast::Expr>)> {
    let FunctionArguments::List(list) = &function.args else { return None };
    if function.over.is_some() || !function.within_group.is_empty() || list.duplicate_treatment.is_some() {
        return None;
    }
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    Some((function.name.to_string().to_uppercase(), arguments.collect::<Option<_>>()?))
}

fn call(function: &ast::Function, scope: &dyn Scope) -> Checked<Expr> {
    let unsupported = || Fault::unsupported(0, format!("the function {}", function.name.to_string().to_uppercase()));
    let (name, arguments) = arguments(function).ok_or_else(unsupported)?;
    match (name.as_str(), &arguments[..]) {
        ("COALESCE", [_, ..]) | ("IFNULL", [_, _]) => {
            let (operands, ty) = bind::comparable(bind::bind_all(arguments, scope)?)?;
            Ok(Expr { op: Op::Coalesce, args: operands, ty })
        }
        ("TIMESTAMPADD", [ast::Expr::Identifier(unit), count, time]) => {
            let count = match bind::bind(count, scope)?.op {
                Op::Literal(Value::Integer(count)) => count.to_string(),
                Op::Literal(Value::Exact(count)) => count.to_string(),
                _ => return Err(Fault::unsupported(0, "TIMESTAMPADD with a count that varies")),
            };
            bind::shift(bind::bind(time, scope)?, literal::span(&count, &unit.value, &unit.value)?)
        }
        _ => scope.function(&name, &arguments).unwrap_or_else(|| Err(unsupported())),
    }
}

fn declared(data_type: &DataType) -> Checked<Type> {
    syntax::read_all(&data_type.to_string(), Type::parse).map_err(|fault| Fault { line: 0, ..fault })
}

/// Keeps even a cast to the same type: in Flink it makes a time attribute an ordinary timestamp.
fn cast(expr: Expr, data_type: &DataType) -> Checked<Expr> {
    let ty = declared(data_type)?;
    let supported = match (&expr.ty, &ty) {
        // VARCHAR(3) would trim, and BYTES would encode.
        (from, Type::Text) => {
            matches!(data_type, DataType::String(None) | DataType::Varchar(None))
                && matches!(from, Type::Null | Type::Text | Type::Integer { .. } | Type::Decimal { .. })
        }
        (from, to) => from.common(to).is_some(),
    };
    match &expr.op {
        Op::Literal(Value::Text(text)) if ty != Type::Text => Ok(literal::typed(text, ty.clone())?.then(Op::Cast, ty)),
        _ if supported => Ok(expr.then(Op::Cast, ty)),
        _ => Err(Fault::unsupported(0, format!("CAST from {} to {data_type}", expr.ty))),
    }
}

fn construct(expr: &ast::Expr) -> String {
    match expr {
        ast::Expr::Case { .. } => "CASE".to_owned(),
        ast::Expr::Exists { .. } => "EXISTS".to_owned(),
        ast::Expr::In { .. } => "IN with a subquery".to_owned(),
        ast::Expr::Subquery(_) => "a subquery as a value".to_owned(),
        other => format!("`{}`", other.to_string().chars().take(60).collect::<String>()),
    }
}

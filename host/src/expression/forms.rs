//! Binds the expressions that are neither a column nor an operator: `CASE`, casts, tests, calls and sums of times.

use sqlparser::ast::{self, BinaryOperator};

use super::bind::{self, Scope, bind_all, bind_condition, comparable, unify};
use super::dialect::{self, Subquery};
use super::{
    Checked, Comparison, Expr, Fault, Op, Operator, Signature, Type, aggregate, cast, collect_bounded, functions,
    literal, syntax,
};
use crate::model::Millis;

const DAY_MILLIS: i64 = 86_400_000;

pub(super) fn bind(expr: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let negate = |test: Expr, negated: bool| if negated { test.negated() } else { test };
    let is = |expr, truth: bool| -> Checked<Expr> {
        Ok(Expr::test(Op::Coalesce, vec![negate(bind_condition(expr, scope)?, !truth), Expr::boolean(false)]))
    };
    let same = |a, b| -> Checked<Expr> { Ok(Expr::test(Op::Same, comparable(bind_all([a, b], scope)?)?)) };
    match expr {
        ast::Expr::IsNull(expr) | ast::Expr::IsUnknown(expr) => Ok(bind::bind(expr, scope)?.tested_for_null()),
        ast::Expr::IsNotNull(expr) | ast::Expr::IsNotUnknown(expr) => {
            Ok(bind::bind(expr, scope)?.tested_for_null().negated())
        }
        ast::Expr::IsTrue(expr) => is(expr, true),
        ast::Expr::IsFalse(expr) => is(expr, false),
        ast::Expr::IsNotTrue(expr) => Ok(is(expr, true)?.negated()),
        ast::Expr::IsNotFalse(expr) => Ok(is(expr, false)?.negated()),
        ast::Expr::IsNotDistinctFrom(a, b) => same(&**a, &**b),
        ast::Expr::IsDistinctFrom(a, b) => Ok(same(&**a, &**b)?.negated()),
        ast::Expr::Between { expr, negated, low, high } => {
            let value = bind::bind(expr, scope)?;
            let bounds = [(BinaryOperator::GtEq, low), (BinaryOperator::LtEq, high)];
            let bounds = bounds.iter().map(|(op, bound)| bind::binary(value.clone(), op, bound, scope));
            Ok(negate(Expr::test(Op::And, bounds.collect::<Checked<_>>()?), *negated))
        }
        ast::Expr::In { expr, target: ast::InTarget::List(list), negated, .. } => {
            let operands = bind_all(std::iter::once(&**expr).chain(list), scope)?;
            Ok(negate(Expr::test(Op::In, comparable(operands)?), *negated))
        }
        ast::Expr::Like { negated, any: false, expr, pattern, escape_char } => {
            let operands = bind_all([expr, pattern].into_iter().chain(escape_char).map(|operand| &**operand), scope)?;
            match operands.iter().find(|operand| !matches!(operand.ty, Type::Text | Type::Null)) {
                None => Ok(negate(Expr::test(Op::Like, operands), *negated)),
                Some(other) => Err(Fault::new(0, format!("LIKE takes text, not {}; add a CAST", other.ty))),
            }
        }
        ast::Expr::Case { operand, conditions, else_result, .. } => {
            case(operand.as_deref(), conditions, else_result.as_deref(), scope)
        }
        ast::Expr::Tuple(members) => functions::call("ROW", bind_all(members, scope)?),
        ast::Expr::TypedString(ast::TypedString { data_type, value, .. }) => {
            let (text, written) = (value.value.clone().into_string().unwrap_or_default(), data_type.to_string());
            match declared(&written)? {
                ty if ty.is_time() => literal::time(&text, &ty),
                // No other constant is printed with its type.
                _ => convert(Op::Cast, Expr::text(&text), &written),
            }
        }
        _ if Subquery::of(expr).is_some() => Err(Fault::unsupported(
            0,
            "EXISTS or IN with a subquery, other than as a condition that WHERE joins with AND,",
        )),
        ast::Expr::Function(function) => call(function, scope),
        ast::Expr::Subquery(_) => Err(Fault::unsupported(0, "a subquery as a value")),
        ast::Expr::Interval(_) => Err(Fault::new(0, "an INTERVAL can only be added to a time, or taken from one")),
        other => Err(Fault::unsupported(0, format!("`{:.60}`", other.to_string()))),
    }
}

fn case(
    operand: Option<&ast::Expr>,
    branches: &[ast::CaseWhen],
    otherwise: Option<&ast::Expr>,
    scope: &dyn Scope,
) -> Checked<Expr> {
    let operand = operand.map(|operand| bind::bind(operand, scope)).transpose()?;
    let condition = |branch: &ast::CaseWhen| match &operand {
        Some(operand) => bind::binary(operand.clone(), &BinaryOperator::Eq, &branch.condition, scope),
        None => bind_condition(&branch.condition, scope),
    };
    let conditions = collect_bounded(branches.iter().map(condition))?;
    let mut results = bind_all(branches.iter().map(|branch| &branch.result).chain(otherwise), scope)?;
    results.extend(otherwise.is_none().then(Expr::null));
    choose(conditions, results)
}

/// There is one more result than there are conditions.
pub(super) fn choose(conditions: Vec<Expr>, results: Vec<Expr>) -> Checked<Expr> {
    let ((results, ty), mut conditions) = (unify(results)?, conditions.into_iter());
    let args = results.into_iter().flat_map(|result| conditions.next().into_iter().chain([result])).collect();
    Ok(Expr { op: Op::Case, args, ty })
}

pub(super) fn equals(a: Expr, b: Expr) -> Checked<Expr> {
    Ok(Expr::test(Op::Compare(Comparison::EQUAL), comparable(vec![a, b])?))
}

fn call(function: &ast::Function, scope: &dyn Scope) -> Checked<Expr> {
    if function.over.is_some() {
        return Err(Fault::unsupported(0, format!("{} with OVER", function.name.to_string().to_uppercase())));
    }
    let plain = dialect::arguments(function);
    let of_scope = plain.as_ref().and_then(|(name, arguments)| scope.function(name, arguments));
    if let Some(bound) = of_scope.or_else(|| aggregate::bind(function, scope)) {
        return bound;
    }
    let (name, arguments) = plain.ok_or_else(|| Fault::unsupported(0, format!("`{:.60}`", function.to_string())))?;
    match (name.as_str(), &arguments[..]) {
        ("CAST" | "TRY_CAST", [value, ty]) => {
            let op = if name == "CAST" { Op::Cast } else { Op::TryCast };
            convert(op, bind::bind(value, scope)?, &dialect::text_of(ty).unwrap_or_default())
        }
        (dialect::JSON_DEFAULT, [value, default]) => {
            json_default(bind::bind(value, scope)?, bind::bind(default, scope)?)
        }
        _ => functions::bind(&name, &arguments, scope),
    }
}

/// The default stands in for what JSON lacks, and not for JSON that is null.
fn json_default(value: Expr, default: Expr) -> Checked<Expr> {
    let is_json_value = |part: &&Expr| matches!(part.op, Op::Call(function) if function.name() == "JSON_VALUE");
    let call = std::iter::successors(Some(&value), |part| part.args.first()).find(is_json_value);
    let json = call.ok_or_else(|| Fault::new(0, "DEFAULT goes only with the built-in JSON_VALUE"))?.args[0].clone();
    let default = choose(vec![json.tested_for_null()], vec![Expr::null(), default])?;
    functions::call("COALESCE", vec![value, default])
}

fn declared(ty: &str) -> Checked<Type> {
    syntax::read_all(ty, Type::parse).map_err(|fault| Fault { line: 0, ..fault })
}

/// Keeps even a cast to the same type: in Flink it makes a time attribute an ordinary timestamp.
fn convert(op: Op, value: Expr, written: &str) -> Checked<Expr> {
    let ty = declared(written)?;
    if !cast::is_possible(&value.ty, &ty) {
        let hint = if value.ty.is_number() && ty.is_time() { "; use TO_TIMESTAMP_LTZ(number, 3)" } else { "" };
        return Err(Fault::new(0, format!("{} cannot be cast to {ty}{hint}", value.ty)));
    }
    if let (Op::Cast, Op::Literal(constant)) = (&op, &value.op) {
        cast::cast(constant, &value.ty, &ty, &jiff::tz::TimeZone::UTC).map_err(|cause| Fault::new(0, cause))?;
    }
    let (converted, written) = (value.then(op, ty), written.to_uppercase());
    let words = Vec::from_iter(written.split([' ', '(', ')']).filter(|word| !word.is_empty()));
    let length = Expr::integer(words.get(1).and_then(|length| length.parse().ok()).unwrap_or(1));
    match words[..] {
        ["VARCHAR", _] => functions::call("LEFT", vec![converted, length]),
        ["CHAR"] | ["CHAR", _] => functions::call("RPAD", vec![converted, length, Expr::text(" ")]),
        _ => Ok(converted),
    }
}

/// `time ± INTERVAL …`, or `time ± count * INTERVAL …`.
pub(super) fn add_interval(time: Expr, subtracts: bool, length: &ast::Expr, scope: &dyn Scope) -> Checked<Expr> {
    let sign = if subtracts { -1 } else { 1 };
    let (count, interval) = match length {
        ast::Expr::Nested(inner) => return add_interval(time, subtracts, inner, scope),
        ast::Expr::BinaryOp { left, op: BinaryOperator::Multiply, right } => {
            let (count, interval) =
                if matches!(**left, ast::Expr::Interval(_)) { (right, left) } else { (left, right) };
            (Some(bind::bind(count, scope)?), &**interval)
        }
        _ => (None, length),
    };
    let is_whole = |ty: &Type| matches!(ty, Type::Null | Type::Integer { .. } | Type::Decimal { scale: 0, .. });
    if let Some(Expr { ty, .. }) = count.as_ref().filter(|count| !is_whole(&count.ty)) {
        let fix = "count in a smaller unit, as in CAST(hours * 3600 AS BIGINT) * INTERVAL '1' SECOND";
        return Err(Fault::new(0, format!("an INTERVAL can only be multiplied by a whole number, not by {ty}; {fix}")));
    }
    let (unit, units) = match literal::months(interval) {
        Some(months) => ("MONTH", months),
        None if time.ty == Type::Date => ("DAY", literal::interval(interval)?.0 / DAY_MILLIS),
        None if count.is_none() => return Ok(shift(time, Millis(sign * literal::interval(interval)?.0))),
        None => ("MILLISECOND", literal::interval(interval)?.0),
    };
    let units = Expr::integer(sign * units);
    let units = count.map_or(Ok(units.clone()), |count| Operator::Multiply.bind(count.cast(Type::BIGINT), units))?;
    functions::call("TIMESTAMPADD", vec![Expr::text(unit), units, time])
}

/// Shifts add up, so that a long chain of them is not deep.
pub(super) fn shift(mut time: Expr, by: Millis) -> Expr {
    match time.op {
        Op::Shift(earlier) if (earlier.0 + by.0).abs() < literal::MAX_INTERVAL_MILLIS => {
            time.op = Op::Shift(Millis(earlier.0 + by.0));
            time
        }
        _ => Expr { op: Op::Shift(by), ty: time.ty.clone(), args: vec![time] },
    }
}

impl Signature {
    pub fn bind(self: &std::sync::Arc<Self>, arguments: &[&ast::Expr], scope: &dyn Scope) -> Checked<Expr> {
        let args = bind_all(arguments.iter().copied(), scope)?;
        let fits = |(arg, (_, ty)): (&Expr, &(String, Type))| arg.ty.fits(ty);
        if args.len() != self.parameters.len() || !args.iter().zip(&self.parameters).all(fits) {
            let wanted = Vec::from_iter(self.parameters.iter().map(|(name, ty)| format!("{name} {ty}"))).join(", ");
            return Err(functions::misused(&self.name, &format!("{}({wanted})", self.name), &args));
        }
        Ok(Expr { op: Op::Plugin(self.clone()), args, ty: self.returns.clone() })
    }
}

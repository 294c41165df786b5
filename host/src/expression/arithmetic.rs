//! `+`, `-`, `*`, `/` and `%`, with Flink's result types. A result that its type cannot hold is an error.

use super::value::wrap;
use super::{Checked, Expr, Fault, Op, Outcome, Type, Value};
use crate::model::Decimal;

/// A result of more than 38 digits gives up those after its point, but keeps this many.
pub(super) const MIN_SCALE: u8 = 6;
const DIVISION_BY_ZERO: &str = "division by zero";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    pub(super) fn sign(self) -> &'static str {
        ["+", "-", "*", "/", "%"][self as usize]
    }

    pub(super) fn bind(self, left: Expr, right: Expr) -> Checked<Expr> {
        let ty = self.result_type(&left.ty, &right.ty).ok_or_else(|| {
            Fault::new(0, format!("{} {} {} is not arithmetic on numbers; add a CAST", left.ty, self.sign(), right.ty))
        })?;
        Ok(Expr { op: Op::Arithmetic(self), args: vec![left, right], ty })
    }

    fn result_type(self, left: &Type, right: &Type) -> Option<Type> {
        // Flink takes the first of two floating-point types, even if it is the narrower.
        let common = left.common(if (left, right) == (&Type::Float, &Type::Double) { left } else { right });
        let common = common.filter(Type::is_number)?;
        let Some(((a, x), (b, y))) = left.digits().zip(right.digits()) else { return Some(common) };
        let (whole, scale) = match self {
            Self::Remainder if x.max(y) == 0 => return Some(right.clone()),
            _ if matches!(common, Type::Integer { .. }) => return Some(common),
            Self::Add | Self::Subtract => (a.max(b) + 1, x.max(y)),
            Self::Multiply => (a + b + 1, x + y),
            Self::Divide => (a + y, MIN_SCALE.max(x + b + y + 1)),
            Self::Remainder => (a.min(b), x.max(y)),
        };
        let scale = scale.min(Decimal::MAX_DIGITS.saturating_sub(whole).max(MIN_SCALE));
        Some(Type::Decimal { precision: (whole + scale).min(Decimal::MAX_DIGITS), scale })
    }

    pub fn apply(self, left: &Value, right: &Value, ty: &Type) -> Outcome {
        match (left, right, ty) {
            (Value::Null, ..) | (_, Value::Null, _) => Ok(Value::Null),
            (Value::Integer(a), Value::Integer(b), Type::Integer { bits }) => {
                let result = match self {
                    Self::Divide | Self::Remainder if *b == 0 => return Err(DIVISION_BY_ZERO.into()),
                    Self::Add => a.checked_add(*b),
                    Self::Subtract => a.checked_sub(*b),
                    Self::Multiply => a.checked_mul(*b),
                    Self::Divide => a.checked_div(*b),
                    Self::Remainder => Some(a.wrapping_rem(*b)),
                };
                let fitting = result.filter(|result| wrap(*result, *bits) == *result);
                fitting.map(Value::Integer).ok_or_else(|| overflow(format_args!("{a} {} {b}", self.sign()), ty))
            }
            (_, _, Type::Float | Type::Double) => {
                let narrow = |number: f64| if *ty == Type::Float { (number as f32).into() } else { number };
                let [a, b] = [left, right].map(|operand| narrow(operand.approximate().unwrap_or_default()));
                Ok(Value::Approximate(narrow([a + b, a - b, a * b, a / b, a % b][self as usize])))
            }
            _ => {
                let (a, b) = left.exact().zip(right.exact()).ok_or("an operand is not a number")?;
                let result = match self {
                    Self::Add => Some(a.plus(&b)),
                    Self::Subtract => Some(a.plus(&b.negated())),
                    Self::Multiply => Some(a.times(&b)),
                    Self::Divide => a.divided_by(&b, ty.digits().map_or(0, |(_, scale)| scale)),
                    Self::Remainder => a.remainder(&b),
                };
                fit(&result.ok_or(DIVISION_BY_ZERO)?, ty)
            }
        }
    }
}

/// The number as one of this type.
pub(super) fn fit(number: &Decimal, ty: &Type) -> Outcome {
    let fitted = match *ty {
        Type::Decimal { precision, scale } => number.rounded(precision, scale).map(Value::Exact),
        Type::Integer { bits } => {
            let whole = number.truncated().and_then(|whole| i64::try_from(whole).ok());
            whole.filter(|whole| wrap(*whole, bits) == *whole).map(Value::Integer)
        }
        Type::Float => Some(Value::Approximate((number.to_f64() as f32).into())),
        _ => Some(Value::Approximate(number.to_f64())),
    };
    fitted.ok_or_else(|| overflow(format_args!("{}", number.trimmed()), ty))
}

fn overflow(result: std::fmt::Arguments<'_>, ty: &Type) -> String {
    format!("overflow: {result} does not fit {ty}; CAST an operand to a wider type")
}

pub(super) fn negate(number: Expr) -> Checked<Expr> {
    match number.ty.clone() {
        ty if ty.is_number() => Ok(number.then(Op::Negate, ty)),
        ty => Err(Fault::new(0, format!("only a number can be negated, not {ty}; add a CAST"))),
    }
}

pub(super) fn negated(number: &Value, ty: &Type) -> Outcome {
    match number {
        Value::Approximate(number) => Ok(Value::Approximate(-number)),
        _ => Operator::Subtract.apply(&Value::Integer(0), number, ty),
    }
}

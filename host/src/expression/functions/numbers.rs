use super::{AS_FIRST, Arguments, DOUBLE, Function, INT, rewritten, strict, volatile};
use crate::expression::arithmetic::{fit, negated};
use crate::expression::{Checked, Expr, Op, Operator, Outcome, Type, Value};
use crate::model::{Decimal, RoundingMode};

pub(super) const FUNCTIONS: &[Function] = &[
    rewritten("MOD(x, y)", "The remainder, with the sign of `x`.", |args| {
        Operator::Remainder.bind(args[0].clone(), args[1].clone())
    }),
    strict("ABS(x)", "Without its sign.", AS_FIRST, |a| {
        if a.double(0).is_sign_negative() { negated(a.value(0), a.ty(0)) } else { Ok(a.value(0).clone()) }
    }),
    strict("SIGN(x)", "-1, 0 or 1.", AS_FIRST, |a| match a.double(0) {
        number if number == 0.0 || number.is_nan() => Ok(a.value(0).clone()),
        number => fit(&Decimal::new(number.signum() as i64, 0), a.ty(0)),
    }),
    strict("FLOOR(x)", "Rounded down.", whole_type, |a| round(a, RoundingMode::Floor)),
    strict("CEIL(x)", "Rounded up.", whole_type, |a| round(a, RoundingMode::Ceiling)).or(&["CEILING"]),
    strict("ROUND(x, digits?)", "Rounded, with a half away from zero.", rounded_type, |a| {
        round(a, RoundingMode::HalfUp)
    }),
    strict("TRUNCATE(x, digits?)", "Rounded towards zero.", rounded_type, |a| round(a, RoundingMode::Down)),
    strict("POWER(x, y)", "`x` to the power of `y`.", DOUBLE, |a| double(a.double(0).powf(a.double(1)))).or(&["POW"]),
    strict("SQRT(x)", "The square root.", DOUBLE, |a| double(a.double(0).sqrt())),
    strict("EXP(x)", "e to the power of `x`.", DOUBLE, |a| double(a.double(0).exp())),
    strict("LN(x)", "The natural logarithm.", DOUBLE, |a| double(a.double(0).ln())).or(&["LOG"]),
    strict("LOG(base, x)", "The logarithm to a base.", DOUBLE, |a| double(a.double(1).ln() / a.double(0).ln())),
    strict("LOG2(x)", "The logarithm to base 2.", DOUBLE, |a| double(a.double(0).ln() / std::f64::consts::LN_2)),
    strict("LOG10(x)", "The logarithm to base 10.", DOUBLE, |a| double(a.double(0).log10())),
    strict("SIN(x)", "The sine.", DOUBLE, |a| double(a.double(0).sin())),
    strict("COS(x)", "The cosine.", DOUBLE, |a| double(a.double(0).cos())),
    strict("TAN(x)", "The tangent.", DOUBLE, |a| double(a.double(0).tan())),
    strict("ASIN(x)", "The arc sine.", DOUBLE, |a| double(a.double(0).asin())),
    strict("ACOS(x)", "The arc cosine.", DOUBLE, |a| double(a.double(0).acos())),
    strict("ATAN(x)", "The arc tangent.", DOUBLE, |a| double(a.double(0).atan())),
    strict("ATAN2(y, x)", "The angle of a point.", DOUBLE, |a| double(a.double(0).atan2(a.double(1)))),
    strict("RADIANS(x)", "Degrees as radians.", DOUBLE, |a| double(a.double(0).to_radians())),
    strict("DEGREES(x)", "Radians as degrees.", DOUBLE, |a| double(a.double(0).to_degrees())),
    strict("PI()", "π.", DOUBLE, |_| double(std::f64::consts::PI)),
    volatile("RAND()", "A random number from 0 up to 1.", DOUBLE, |_| double(fastrand::f64())),
    volatile("RAND_INTEGER(n)", "A random integer from 0 up to `n`.", INT, |a| match a.value(0) {
        Value::Integer(bound @ 1..=0x7fff_ffff) => Ok(Value::Integer(fastrand::i64(0..*bound))),
        Value::Null => Ok(Value::Null),
        _ => Err("its bound must be a positive INT".into()),
    }),
];

fn double(number: f64) -> Outcome {
    Ok(Value::Approximate(number))
}

fn whole_type(args: &[Expr]) -> Checked<Type> {
    Ok(match args[0].ty {
        Type::Decimal { precision, .. } => Type::Decimal { precision, scale: 0 },
        ref other => other.clone(),
    })
}

fn rounded_type(args: &[Expr]) -> Checked<Type> {
    let digits = match args.get(1).map(|digits| &digits.op) {
        None => 0,
        Some(Op::Literal(Value::Integer(digits))) => *digits,
        Some(_) => i64::MAX,
    };
    Ok(match args[0].ty {
        Type::Decimal { precision, scale } if digits < scale.into() => {
            let kept = digits.max(0) as u8;
            Type::Decimal { precision: (precision - scale + 1 + kept).min(Decimal::MAX_DIGITS), scale: kept }
        }
        ref other => other.clone(),
    })
}

fn round(a: &Arguments<'_>, mode: RoundingMode) -> Outcome {
    let Some(number) = a.value(0).exact() else { return Ok(a.value(0).clone()) };
    fit(&number.with_digits(a.integer(1), mode), &a.call.ty)
}

use std::cmp::Ordering;

use super::{Arguments, Function, rewritten, strict};
use crate::expression::{Checked, Expr, Op, Outcome, Type, Value, cast, comparable, forms, unify};

pub(super) const FUNCTIONS: &[Function] = &[
    rewritten("COALESCE(value...)", "The first that is not null.", coalesce),
    rewritten("IFNULL(value, other)", "`other` where `value` is null.", coalesce),
    rewritten("NULLIF(value, other)", "Null where the two are equal, and else `value`.", |args| {
        let equal = forms::equals(args[0].clone(), args[1].clone())?;
        forms::choose(vec![equal], vec![Expr::null(), args[0].clone()])
    }),
    rewritten("IF(condition, value, other)", "`value` if the condition is true, and else `other`.", |mut args| {
        let results = args.split_off(1);
        forms::choose(args, results)
    }),
    strict("GREATEST(value...)", "The greatest.", common_type, |a| extreme(a, Ordering::Greater)),
    strict("LEAST(value...)", "The least.", common_type, |a| extreme(a, Ordering::Less)),
];

fn coalesce(args: Vec<Expr>) -> Checked<Expr> {
    unify(args).map(|(args, ty)| Expr { op: Op::Coalesce, args, ty })
}

fn common_type(args: &[Expr]) -> Checked<Type> {
    Ok(unify(comparable(args.to_vec())?)?.1)
}

fn extreme(a: &Arguments<'_>, wanted: Ordering) -> Outcome {
    let mut values = (0..a.values.len()).map(|at| cast(a.value(at), a.ty(at), &a.call.ty, &a.context.zone));
    values.try_fold(Value::Null, |best, value| {
        value.map(|value| if best.is_null() || value.compare(&best) == Some(wanted) { value } else { best })
    })
}

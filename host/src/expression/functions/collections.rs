use std::collections::HashSet;

use super::{
    AS_FIRST, Arguments, BOOLEAN, Function, INT, TEXT, integer, misused, rewritten, strict, takes_nulls, text,
};
use crate::expression::{Checked, Expr, Fault, MAX_NODES, Op, Outcome, Type, Value, unify};

pub(super) const FUNCTIONS: &[Function] = &[
    rewritten("ARRAY(value...)", "Written `ARRAY[1, 2]`.", |args| {
        unify(args).map(|(args, item)| Expr { op: Op::Construct, args, ty: Type::Array(item.into()) })
    }),
    rewritten("MAP(name..., value...)", "Written `MAP['a', 1, 'b', 2]`.", |args| {
        let (_, item) = unify(args.iter().skip(1).step_by(2).cloned().collect())?;
        Ok(Expr { op: Op::Construct, args, ty: Type::Map(item.into()) })
    }),
    rewritten("ROW(value...)", "A row. A `CAST` or a sink's column names its members.", |args| {
        // Rows of rows of an earlier stage would multiply.
        let add = |size: usize, arg: &Expr| Some(size + arg.ty.size()).filter(|size| *size <= MAX_NODES);
        args.iter().try_fold(0, add).ok_or_else(Fault::too_large)?;
        let members = args.iter().enumerate().map(|(position, arg)| (format!("EXPR${position}"), arg.ty.clone()));
        Ok(Expr { op: Op::Construct, ty: Type::Row(members.collect()), args })
    }),
    strict("CARDINALITY(array)", "The number of items.", INT, |a| integer(a.items(0).len())),
    strict("CARDINALITY(map)", "The number of entries.", INT, |a| integer(entries(a).len())),
    strict("ELEMENT(array)", "Its only item. More than one is an error.", item_type, |a| match a.items(0) {
        [_, _, ..] => Err("the array has more than one item".into()),
        items => Ok(items.first().cloned().unwrap_or(Value::Null)),
    }),
    takes_nulls(
        "ARRAY_CONTAINS(array, item)",
        "Whether it has the item, which may be null.",
        |args| searched(args).and_then(|()| BOOLEAN(args)),
        |a| Ok(if a.value(0).is_null() { Value::Null } else { Value::Boolean(position(a).is_some()) }),
    ),
    strict(
        "ARRAY_POSITION(array, item)",
        "Where it first has the item, or 0.",
        |args| searched(args).and_then(|()| INT(args)),
        |a| integer(position(a).map_or(0, |at| at + 1)),
    ),
    strict("ARRAY_DISTINCT(array)", "With each item once.", AS_FIRST, |a| {
        let (mut seen, ty) = (HashSet::new(), a.ty(0).element().unwrap_or(Type::Null));
        Ok(Value::List(a.items(0).iter().filter(|item| seen.insert(item.key_text(&ty))).cloned().collect()))
    }),
    strict("ARRAY_REVERSE(array)", "Backwards.", AS_FIRST, |a| {
        Ok(Value::List(a.items(0).iter().rev().cloned().collect()))
    }),
    strict(
        "ARRAY_SORT(array)",
        "In ascending order, with nulls first.",
        |args| sorted_type(args).and_then(|_| AS_FIRST(args)),
        |a| Ok(Value::List(sorted(a))),
    ),
    strict("ARRAY_MIN(array)", "Its least item.", sorted_type, |a| {
        Ok(sorted(a).into_iter().find(|item| !item.is_null()).unwrap_or(Value::Null))
    }),
    strict("ARRAY_MAX(array)", "Its greatest item.", sorted_type, |a| Ok(sorted(a).pop().unwrap_or(Value::Null))),
    strict(
        "ARRAY_JOIN(array, separator, for_null?)",
        "Its texts in a row. A null is left out, or replaced.",
        joined_type,
        join,
    ),
    strict(
        "MAP_KEYS(map)",
        "An array of its keys.",
        |_| Ok(Type::Array(Type::Text.into())),
        |a| Ok(Value::List(entries(a).iter().map(|(name, _)| Value::Text(name.clone())).collect())),
    ),
    strict(
        "MAP_VALUES(map)",
        "An array of its values.",
        |args| Ok(Type::Array(item_type(args)?.into())),
        |a| Ok(Value::List(entries(a).iter().map(|(_, value)| value.clone()).collect())),
    ),
];

fn entries<'a>(a: &'a Arguments<'_>) -> &'a [(String, Value)] {
    if let Value::Map(entries) = a.value(0) { entries } else { &[] }
}

fn item_type(args: &[Expr]) -> Checked<Type> {
    Ok(if let Type::Array(item) | Type::Map(item) = &args[0].ty { (**item).clone() } else { Type::Null })
}

fn searched(args: &[Expr]) -> Checked<()> {
    let item = item_type(args)?;
    let fits = item.common(&args[1].ty).is_some() && item.is_zoned() == args[1].ty.is_zoned();
    if fits { Ok(()) } else { Err(misused("a search", "an array and one of its items", args)) }
}

fn position(a: &Arguments<'_>) -> Option<usize> {
    a.items(0).iter().position(|item| item == a.value(1) || item.compare(a.value(1)).is_some_and(|order| order.is_eq()))
}

fn sorted_type(args: &[Expr]) -> Checked<Type> {
    Some(item_type(args)?)
        .filter(|item| !item.has_parts())
        .ok_or_else(|| misused("sorting", "an array of single values", args))
}

fn sorted(a: &Arguments<'_>) -> Vec<Value> {
    let mut items = a.items(0).to_vec();
    items.sort_by(|a, b| match (a, b) {
        (Value::Approximate(a), Value::Approximate(b)) => a.total_cmp(b),
        _ => a.compare(b).unwrap_or_else(|| b.is_null().cmp(&a.is_null())),
    });
    items
}

fn joined_type(args: &[Expr]) -> Checked<Type> {
    if item_type(args)? == Type::Text { TEXT(args) } else { Err(misused("ARRAY_JOIN", "an ARRAY<STRING>", args)) }
}

fn join(a: &Arguments<'_>) -> Outcome {
    let texts = a.items(0).iter().filter_map(|item| match item {
        Value::Text(text) => Some(text.as_str()),
        _ => (a.values.len() > 2).then(|| a.text(2)),
    });
    a.context.allow(a.items(0).len().saturating_mul(a.text(1).len() + a.text(2).len()))?;
    text(Vec::from_iter(texts).join(a.text(1)))
}

//! Writes an expression as SQL that binds to the same.

use super::syntax::quote;
use super::{AggregateKind, Aggregation, Expr, Op, Operator, Part, Type, Value};
use crate::model::Decimal;

/// Spells what is read of an input.
type Namer<'a> = &'a dyn Fn(usize, Part, &Type) -> String;

pub fn print(expr: &Expr, namer: Namer<'_>) -> String {
    let (args, plain) = (&expr.args, |arg: &Expr| print(arg, namer));
    let enclosed = |arg: &Expr, bare: bool| if bare { plain(arg) } else { format!("({})", plain(arg)) };
    let operand = |arg: &Expr| enclosed(arg, binding(arg) > binding(expr));
    let leading = || enclosed(&args[0], binding(&args[0]) >= binding(expr));
    let whole = || enclosed(&args[0], matches!(args[0].op, Op::Read(_, Part::Column(_)) | Op::Member(_) | Op::Item));
    let operands = |between: &str| Vec::from_iter(args.iter().map(operand)).join(between);
    let list = |args: &[Expr]| Vec::from_iter(args.iter().map(plain)).join(", ");
    match &expr.op {
        Op::Literal(value) => literal(value, &expr.ty),
        Op::Read(input, part) => namer(*input, *part, &expr.ty),
        Op::Member(index) => match &args[0].ty {
            Type::Row(members) => format!("{}.{}", whole(), quote(&members[*index].0)),
            _ => unreachable!("only a row has members"),
        },
        Op::Item => format!("{}[{}]", whole(), plain(&args[1])),
        Op::Construct => match expr.ty {
            Type::Array(_) => format!("ARRAY[{}]", list(args)),
            Type::Map(_) => format!("MAP[{}]", list(args)),
            _ => format!("ROW({})", list(args)),
        },
        Op::Shift(by) => {
            let seconds = Decimal::new(by.0.saturating_abs(), 3).trimmed();
            format!("{} {} INTERVAL '{seconds}' SECOND", leading(), if by.0 < 0 { '-' } else { '+' })
        }
        Op::Arithmetic(operator) => format!("{} {} {}", leading(), operator.sign(), operand(&args[1])),
        Op::Negate => format!("-({})", list(args)),
        Op::Cast => format!("CAST({} AS {})", list(args), expr.ty.declarable()),
        Op::TryCast => format!("TRY_CAST({} AS {})", list(args), expr.ty),
        Op::Coalesce => format!("COALESCE({})", list(args)),
        Op::Case => {
            let branch = |branch: &[Expr]| match branch {
                [condition, result] => format!(" WHEN {} THEN {}", plain(condition), plain(result)),
                _ if branch == [Expr::null()] => String::new(),
                _ => format!(" ELSE {}", list(branch)),
            };
            format!("CASE{} END", String::from_iter(args.chunks(2).map(branch)))
        }
        Op::OfInput => unreachable!("it is printed for one input at a time"),
        Op::Compare(comparison) => {
            let signs = [(comparison.less, "<"), (comparison.greater, ">"), (comparison.equal, "=")];
            operands(&format!(" {} ", signs.map(|(holds, sign)| if holds { sign } else { "" }).concat()))
        }
        Op::Same => format!("({})", operands(" IS NOT DISTINCT FROM ")),
        Op::In => format!("{} IN ({})", operand(&args[0]), list(&args[1..])),
        Op::Like => String::from_iter(
            ["", " LIKE ", " ESCAPE "].iter().zip(args).map(|(word, arg)| format!("{word}{}", operand(arg))),
        ),
        Op::IsNull => format!("{} IS NULL", operands("")),
        Op::Not => format!("NOT {}", operands("")),
        Op::And => operands(" AND "),
        Op::Or => operands(" OR "),
        Op::Call(function) => function.print(args, &|arg| enclosed(arg, binding(arg) > 3)),
        Op::Plugin(signature) => format!("{}({})", quote(&signature.name), list(args)),
        Op::Aggregate(aggregation) => aggregate(aggregation, args, &plain),
    }
}

fn aggregate(aggregation: &Aggregation, args: &[Expr], print: &dyn Fn(&Expr) -> String) -> String {
    let Aggregation { kind, distinct, keeps_nulls, descending } = aggregation;
    let is_always = |arg: &Expr| *arg == Expr::boolean(true);
    let counts_rows = *kind == AggregateKind::Count && !distinct && is_always(&args[0]);
    let mut text = format!("{}({}", kind.name(), if *distinct { "DISTINCT " } else { "" });
    text += &if counts_rows { "*".to_owned() } else { print(&args[0]) };
    if let AggregateKind::ListAgg(separator) = kind {
        text += &format!(", {}", self::text(separator));
    }
    if *keeps_nulls != (*kind == AggregateKind::ArrayAgg) {
        text += if *keeps_nulls { " RESPECT NULLS" } else { " IGNORE NULLS" };
    }
    for (index, (term, descending)) in args[2..].iter().zip(descending).enumerate() {
        text += &format!(
            "{} {}{}",
            if index == 0 { " ORDER BY" } else { "," },
            print(term),
            if *descending { " DESC" } else { "" }
        );
    }
    if is_always(&args[1]) { text + ")" } else { format!("{text}) FILTER (WHERE {})", print(&args[1])) }
}

/// How tightly the operator holds its operands.
fn binding(expr: &Expr) -> u8 {
    match expr.op {
        Op::Or => 0,
        Op::And => 1,
        Op::Not => 2,
        Op::Compare(_) | Op::Same | Op::In | Op::Like | Op::IsNull => 3,
        Op::Shift(_) | Op::Arithmetic(Operator::Add | Operator::Subtract) => 4,
        Op::Arithmetic(_) => 5,
        _ => 6,
    }
}

fn literal(value: &Value, ty: &Type) -> String {
    match (value, ty) {
        (Value::Boolean(flag), _) => flag.to_string().to_uppercase(),
        (Value::Integer(number), _) => number.to_string(),
        (Value::Exact(number), Type::Decimal { scale: 0, .. }) => format!("{number}."),
        (Value::Exact(number), _) => number.to_string(),
        (Value::Approximate(number), _) => format!("{number:E}"),
        (Value::Text(content), _) => text(content),
        (Value::Moment(moment), Type::Timestamp { precision, .. }) => {
            format!("TIMESTAMP '{} {:.*}'", moment.date(), usize::from(*precision), moment.time())
        }
        (Value::Moment(moment), Type::Date) => format!("DATE '{}'", moment.date()),
        (Value::Moment(moment), _) => format!("TIME '{}'", moment.time()),
        (Value::Null | Value::List(_) | Value::Map(_), _) => "NULL".to_owned(),
    }
}

fn text(content: &str) -> String {
    format!("'{}'", content.replace('\'', "''"))
}

//! Writes expressions as `[select]` reads them.

use super::relation::Scan;
use crate::expression::syntax::quote;
use crate::expression::{Expr, Op, Part, Type, Value};
use crate::model::Decimal;

pub struct ExprWriter<'a> {
    pub inputs: &'a [String; 2],
    pub scans: &'a [Scan<'a>; 2],
}

impl ExprWriter<'_> {
    /// None if there are no conditions.
    pub fn all(&self, conditions: &[Expr]) -> Option<String> {
        match conditions {
            [] => None,
            [only] => Some(self.encode(only)),
            several => Some(self.encode(&Expr::test(Op::And, several.to_vec()))),
        }
    }

    pub fn encode(&self, expr: &Expr) -> String {
        let operand = |arg: &Expr| {
            let text = self.encode(arg);
            if binding(arg) > binding(expr) { text } else { format!("({text})") }
        };
        let operands = |between: &str| expr.args.iter().map(operand).collect::<Vec<_>>().join(between);
        let list = |args: &[Expr]| args.iter().map(|arg| self.encode(arg)).collect::<Vec<_>>().join(", ");
        match &expr.op {
            Op::Literal(value) => literal(value, &expr.ty),
            Op::Read(input, part) => self.read(*input, *part, &expr.ty),
            Op::Member(index) => match &expr.args[0].ty {
                Type::Row(members) => format!("{}.{}", list(&expr.args), quote(&members[*index].0)),
                _ => unreachable!("only a row has members"),
            },
            Op::Shift(by) => {
                let seconds = Decimal::new(by.0.abs(), 3).to_string();
                let seconds = seconds.trim_end_matches(".000");
                format!("{} {} INTERVAL '{seconds}' SECOND", operands(""), if by.0 < 0 { '-' } else { '+' })
            }
            Op::Cast => format!("CAST({} AS {})", list(&expr.args), expr.ty),
            Op::Coalesce => format!("COALESCE({})", list(&expr.args)),
            Op::Compare(comparison) => {
                let signs = [(comparison.less, "<"), (comparison.greater, ">"), (comparison.equal, "=")];
                operands(&format!(" {} ", signs.map(|(holds, sign)| if holds { sign } else { "" }).concat()))
            }
            Op::In => format!("{} IN ({})", operand(&expr.args[0]), list(&expr.args[1..])),
            Op::Like(pattern) => format!("{} LIKE {}", operands(""), text(pattern)),
            Op::IsNull => format!("{} IS NULL", operands("")),
            Op::Not => format!("NOT {}", operands("")),
            Op::And => operands(" AND "),
            Op::Or => operands(" OR "),
        }
    }

    fn read(&self, input: usize, part: Part, ty: &Type) -> String {
        let name = quote(&self.inputs[input]);
        match part {
            Part::Column(position) => {
                format!("{name}.{}", quote(&self.scans[input].table.columns[position].name.value))
            }
            Part::Rowtime if *ty == Type::MILLIS => format!("ROWTIME({name})"),
            Part::Rowtime => format!("CAST(ROWTIME({name}) AS {ty})"),
            Part::WindowStart => format!("WINDOW_START({name})"),
            Part::WindowEnd => format!("WINDOW_END({name})"),
        }
    }
}

/// How tightly the operator holds its operands.
fn binding(expr: &Expr) -> u8 {
    match expr.op {
        Op::Or => 0,
        Op::And => 1,
        Op::Not => 2,
        Op::Compare(_) | Op::In | Op::Like(_) | Op::IsNull => 3,
        Op::Shift(_) => 4,
        Op::Literal(_) | Op::Read(..) | Op::Member(_) | Op::Cast | Op::Coalesce => 5,
    }
}

fn literal(value: &Value, ty: &Type) -> String {
    match (value, ty) {
        (Value::Boolean(flag), _) => flag.to_string().to_uppercase(),
        (Value::Integer(number), _) => number.to_string(),
        (Value::Exact(number), _) => number.to_string(),
        (Value::Approximate(number), _) => format!("{number:E}"),
        (Value::Text(content), _) => text(content),
        (Value::Moment(moment), Type::Date) => format!("DATE '{}'", moment.date()),
        (Value::Moment(moment), Type::Time) => format!("TIME '{}'", moment.time()),
        (Value::Moment(moment), Type::Timestamp { zoned: false, .. }) => {
            format!("TIMESTAMP '{} {}'", moment.date(), moment.time())
        }
        (Value::Moment(moment), _) => format!("CAST('{} {}' AS {ty})", moment.date(), moment.time()),
        (Value::Null | Value::List(_) | Value::Map(_), _) => "NULL".to_owned(),
    }
}

fn text(content: &str) -> String {
    format!("'{}'", content.replace('\'', "''"))
}

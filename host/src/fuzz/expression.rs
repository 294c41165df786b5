//! Expressions over a sample row. One that binds must print as text that binds to the same type and value.

use std::sync::LazyLock;

use sqlparser::ast::Ident;

use crate::expression::{
    Checked, Context, Expr, Fault, JsonStyle, Outcome, Part, Rows, Scope, Side, Type, Value, bind, print, syntax,
    time_zone,
};
use crate::format::typed::read_value;
use crate::model::{Limits, Timestamp};

/// The row of tests/sql/values.txt.
const ROW: [(&str, &str, &str); 18] = [
    ("i", "INT", "7"),
    ("z", "INT", "0"),
    ("m", "INT", "-3"),
    ("b", "BIGINT", "10000000000"),
    ("d", "DECIMAL(10, 2)", "12.35"),
    ("f", "FLOAT", "1.5"),
    ("x", "DOUBLE", "2.5"),
    ("s", "STRING", r#""a,b,,c""#),
    ("e", "STRING", r#""""#),
    ("u", "STRING", r#""héllo wörld""#),
    ("n", "STRING", "null"),
    ("ni", "INT", "null"),
    ("t", "TIMESTAMP(3)", r#""2024-02-29 16:01:38.120""#),
    ("l", "TIMESTAMP_LTZ(3)", r#""2024-03-31 01:30:00.120Z""#),
    ("day", "DATE", r#""2024-01-31""#),
    ("a", "ARRAY<INT>", "[1, null, 3]"),
    ("mp", "MAP<STRING, INT>", r#"{"k": 1}"#),
    ("j", "STRING", r#""{\"a\":{\"b\":[1,2.50,\"x\",true,null]},\"n\":12.0}""#),
];

static VALUES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    ROW.map(|(name, ty, json)| read_value(Some(json.as_bytes()), &declared(ty), false, name).unwrap()).into()
});

pub fn declared(ty: &str) -> Type {
    syntax::read_all(ty, Type::parse).unwrap()
}

struct Columns;

impl Scope for Columns {
    fn column<'n>(&self, name: &'n [Ident]) -> Checked<(Expr, &'n [Ident])> {
        let position = ROW.iter().position(|(own, ..)| *own == name[0].value);
        let position = position.ok_or_else(|| Fault::new(0, "there is no such column"))?;
        Ok((Expr::read(0, Part::Column(position), declared(ROW[position].1)), &name[1..]))
    }
}

pub fn bound(text: &str) -> Checked<Expr> {
    syntax::read_all(text, |parser| bind(&syntax::expression(parser)?, &Columns))
}

pub fn printed(expr: &Expr) -> String {
    print(expr, &|_, part, _| match part {
        Part::Column(position) => syntax::quote(ROW[position].0),
        _ => unreachable!("only columns are bound"),
    })
}

pub fn evaluate(expr: &Expr, limits: &Limits) -> Outcome {
    let context = Context::new(&time_zone("Europe/Berlin").unwrap(), limits);
    let sides = [Some(Side::new(&VALUES, Timestamp(0)))];
    Rows::new(&sides, &context).value(expr).map(|value| value.into_owned())
}

/// Printing adds brackets and casts, which may take an expression past these limits.
pub(super) fn is_about_size(cause: &str) -> bool {
    ["simplify it", "at most"].iter().any(|words| cause.contains(words))
}

pub(super) fn run(text: &str) {
    let Ok(expr) = bound(text) else { return };
    let text = printed(&expr);
    let again = match bound(&text) {
        Err(fault) if is_about_size(&fault.message) => return,
        again => again.unwrap_or_else(|fault| panic!("not bound again: {}, in {text}", fault.message)),
    };
    assert!(again.ty.declarable() == expr.ty.declarable(), "another type: {} for {}, in {text}", again.ty, expr.ty);
    let call_time = std::time::Duration::from_secs(3600);
    let limits = Limits { record_bytes: 4096, value_bytes: 4096, call_time, ..Limits::default() };
    let json = |expr: &Expr| evaluate(expr, &limits).ok().map(|value| JsonStyle::default().text(&value, &expr.ty));
    let written = json(&expr);
    if !expr.is_volatile() {
        assert_eq!(json(&again), written, "another value, in {text}");
    }
    // A later stage reads it by its type.
    if let Some(Err(cause)) = written.map(|json| read_value(Some(json.as_bytes()), &expr.ty.declarable(), false, "v")) {
        panic!("a value is not of its type: {cause}");
    }
}

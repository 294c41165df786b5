use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{Arguments, BOOLEAN, Function, TEXT, strict, takes_nulls, text, text_or_null};
use crate::expression::{JsonStyle, Op, Outcome, Value};
use crate::model::compact_json;

const STYLE: JsonStyle = JsonStyle { iso_timestamps: true, plain_decimals: true, omits_nulls: false };

pub(super) const FUNCTIONS: &[Function] = &[
    strict(
        "JSON_VALUE(json, path)",
        "The text, number or boolean at a path such as `'$.a[0]'`, or null. It takes `RETURNING type` and `DEFAULT value ON ERROR`, or `ON EMPTY` for a `lax` path.",
        TEXT,
        |a| {
            text_or_null(
                find(a)?
                    .filter(|json| !has_parts(json))
                    .map(|json| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())),
            )
        },
    ),
    strict("JSON_QUERY(json, path)", "The object or array at the path, or null.", TEXT, |a| {
        text_or_null(find(a)?.filter(|json| has_parts(json)).map(compact_json))
    }),
    strict("JSON_EXISTS(json, path)", "Whether a value other than null is at the path.", BOOLEAN, |a| {
        Ok(Value::Boolean(find(a)?.is_some()))
    }),
    strict("JSON_STRING(value)", "The value as JSON.", TEXT, |a| text(STYLE.text(a.value(0), a.ty(0)))),
    takes_nulls("JSON_OBJECT(name?... VALUE value?...)", "An object, in the order of its names.", TEXT, |a| {
        let members = BTreeMap::from_iter((0..a.values.len()).step_by(2).map(|at| (a.text(at), nested(a, at + 1))));
        let members = members.iter().map(|(name, json)| format!("{}:{json}", serde_json::json!(name)));
        text(format!("{{{}}}", Vec::from_iter(members).join(",")))
    }),
    takes_nulls("JSON_ARRAY(value?...)", "An array of those that are not null.", TEXT, |a| {
        let items = (0..a.values.len()).filter(|at| !a.value(*at).is_null()).map(|at| nested(a, at));
        text(format!("[{}]", Vec::from_iter(items).join(",")))
    }),
];

/// What these two functions make is JSON already.
fn nested(a: &Arguments<'_>, at: usize) -> String {
    match &a.call.args[at].op {
        Op::Call(function) if ["JSON_OBJECT", "JSON_ARRAY"].contains(&function.name()) => a.text(at).to_owned(),
        _ => STYLE.text(a.value(at), a.ty(at)),
    }
}

fn has_parts(json: &str) -> bool {
    json.starts_with(['{', '['])
}

pub(super) enum Step<'a> {
    Member(&'a str),
    Item(usize),
}

pub(super) fn parse_path(path: &str) -> Outcome<Vec<Step<'_>>> {
    fn step<'a>(rest: &mut &'a str) -> Option<Step<'a>> {
        if let Some(after) = rest.strip_prefix('.').filter(|after| !after.starts_with('[')) {
            let name;
            (name, *rest) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            return (!name.is_empty() && !name.contains(['*', '(', ' '])).then_some(Step::Member(name));
        }
        let inner;
        (inner, *rest) = rest.strip_prefix('.').unwrap_or(rest).strip_prefix('[')?.split_once(']')?;
        let quoted = ['\'', '"'].into_iter().find_map(|quote| inner.strip_prefix(quote)?.strip_suffix(quote));
        quoted.map(Step::Member).or_else(|| inner.trim().parse().ok().map(Step::Item))
    }
    let unreadable = || format!("the path '{path:.64}' must name one value, as in '$.a.b[0]' or '$[''a b'']'");
    let (mode, mut rest) = path.trim().split_once('$').ok_or_else(unreadable)?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        steps.push(step(&mut rest).ok_or_else(unreadable)?);
    }
    if ["", "lax", "strict"].contains(&mode.trim().to_lowercase().as_str()) { Ok(steps) } else { Err(unreadable()) }
}

/// Numbers keep their digits, since only the way to them is parsed.
fn find<'a>(a: &'a Arguments<'_>) -> Outcome<Option<&'a str>> {
    let mut found = serde_json::from_str::<&RawValue>(a.text(0)).ok();
    for step in parse_path(a.text(1))? {
        let Some(json) = found.map(RawValue::get) else { break };
        a.context.spend(json.len())?;
        found = match step {
            Step::Member(name) => {
                serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok().and_then(|mut all| all.remove(name))
            }
            Step::Item(index) => {
                serde_json::from_str::<Vec<&RawValue>>(json).ok().and_then(|all| all.get(index).copied())
            }
        };
    }
    Ok(found.map(RawValue::get).filter(|json| *json != "null"))
}

use std::time::Duration;

use crate::expression::functions::SECTIONS;
use crate::expression::{Context, Expr, JsonStyle, Outcome, Value};
use crate::fuzz::expression::{self as sample, declared, evaluate, printed};
use crate::model::Limits;

const RECORDED: &str = include_str!("../../../../tests/sql/values.txt");

fn bound(text: &str) -> Expr {
    sample::bound(text).expect(text)
}

fn value(text: &str) -> Outcome {
    evaluate(&bound(text), &Limits::default())
}

fn recorded() -> impl Iterator<Item = (&'static str, &'static str)> {
    RECORDED.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_once(" => ").unwrap())
}

/// A script's expressions reach the engine as the text of a job file, so both readings count.
#[test]
fn values_and_types_are_flinks_as_written_and_as_printed() {
    let mut wrong = Vec::new();
    for (text, expected) in recorded() {
        for text in [text.to_owned(), printed(&bound(text))] {
            let (ty, (json, expected_type)) = (bound(&text).ty, expected.rsplit_once(" :: ").unwrap());
            let got = JsonStyle::default().text(&value(&text).expect(&text), &ty);
            if got != json || ty != declared(expected_type) {
                wrong.push(format!("{text} => {got} :: {ty}, not {expected}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn every_function_that_repeats_its_value_has_a_recorded_one() {
    let is_used = |name: &str| RECORDED.contains(&format!("{name}(")) || RECORDED.contains(&format!("{name}["));
    let functions = SECTIONS.iter().flat_map(|(_, functions)| *functions).filter(|function| !function.is_volatile());
    let unused = Vec::from_iter(functions.map(|function| function.name()).filter(|name| !is_used(name)));
    // Flink lacks the first, and the rest stand for casts of CURRENT_TIMESTAMP.
    assert_eq!(unused, ["TIME_PLUS", "LOCALTIMESTAMP", "CURRENT_DATE", "CURRENT_TIME"]);
}

#[test]
fn an_error_names_its_cause() {
    for (text, cause) in [
        ("i / z", "division by zero"),
        ("d / z", "division by zero"),
        ("MOD(i, z)", "division by zero"),
        ("b * b", "overflow"),
        ("2147483647 + i", "overflow"),
        ("CAST(s AS INT)", "'a,b,,c' is not a valid INT"),
        ("ELEMENT(a)", "ELEMENT"),
        ("REPEAT(s, 2000000000)", "limits.value-size"),
        ("LPAD(s, 2000000000, u)", "limits.value-size"),
    ] {
        let error = value(text).expect_err(text);
        assert!(error.contains(cause), "{text}: {error}");
    }
    assert_eq!(value("CASE WHEN z = 0 THEN 0 ELSE i / z END"), Ok(Value::Integer(0)));
}

#[test]
fn unusual_forms_keep_their_values_when_printed() {
    for (text, json) in [
        ("BIGINT '2000000000' * 2", "4000000000"),
        ("FLOAT '1.1'", "1.1"),
        ("TIMESTAMPADD(DAY, 1, NULL)", "null"),
        ("t + CAST(1.5 * 3600 AS BIGINT) * INTERVAL '1' SECOND = t + INTERVAL '90' MINUTE", "true"),
        ("t - INTERVAL '1600000' DAY - INTERVAL '1600000' DAY < t", "true"),
    ] {
        for expr in [bound(text), bound(&printed(&bound(text)))] {
            assert_eq!(JsonStyle::default().text(&evaluate(&expr, &Limits::default()).unwrap(), &expr.ty), json);
        }
    }
}

#[test]
fn a_function_cannot_copy_a_column_without_end() {
    let limits = Limits { guest_memory_bytes: 100, ..Limits::default() };
    let call = bound(&format!("GREATEST(j{})", ", j".repeat(10)));
    assert!(evaluate(&call, &limits).unwrap_err().contains("limits.guest-memory"));
}

#[test]
fn long_work_ends_at_call_time() {
    let limits = Limits { call_time: Duration::ZERO, ..Limits::default() };
    for text in ["REPEAT('a', 900000) LIKE '%' || REPEAT('a_', 400) || 'b%'", "REGEXP_COUNT(REPEAT('a', 900000), 'a')"]
    {
        assert!(evaluate(&bound(text), &limits).unwrap_err().contains("limits.call-time"), "{text}");
    }
    assert_eq!(evaluate(&bound("u LIKE '%w_r%'"), &limits), Ok(Value::Boolean(true)));
}

#[test]
fn like_agrees_with_a_regular_expression_on_every_short_pattern() {
    let words = |letters: &'static str, longest: usize| {
        let longer = move |words: &Vec<String>| {
            Some(words.iter().flat_map(|word| letters.chars().map(move |letter| format!("{word}{letter}"))).collect())
        };
        Vec::from_iter(std::iter::successors(Some(vec![String::new()]), longer).take(longest + 1).flatten())
    };
    let context = Context::new(&jiff::tz::TimeZone::UTC, &Limits::default());
    for pattern in words("aé%_", 5) {
        let model = regex::Regex::new(&format!("^{}$", pattern.replace('%', ".*").replace('_', "."))).unwrap();
        for text in words("aé", 4) {
            let operands = [&text, &pattern].map(|text| std::borrow::Cow::Owned(Value::Text(text.clone())));
            let matched = crate::expression::like::apply(&operands, &context);
            assert_eq!(matched, Ok(Value::Boolean(model.is_match(&text))), "'{text}' LIKE '{pattern}'");
            context.begin();
        }
    }
}

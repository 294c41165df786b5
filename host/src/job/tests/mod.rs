mod accepted;
mod refused;
mod tenants;
mod values;

use super::*;

const FILE_INPUT: &str = "[[input]]\nname = \"a\"\nfile = \"a.jsonl\"\nkey = \"id\"\ntimestamp = \"ts\"\n";
const TOPIC_INPUT: &str = "[[input]]\nname = \"a\"\ntopic = \"acme.a\"\nkey = \"id\"\n";
const KAFKA: &str = "name = \"acme.job\"\nkafka = { \"bootstrap.servers\" = \"broker:9092\" }\n";

fn parse_as(trust: Trust, text: &str) -> Result<Plan> {
    parse(text, &Context { file: "/jobs/job.toml".into(), trust })
}

fn plan(text: &str) -> Plan {
    parse_as(Trust::Operator, text).unwrap()
}

fn two_files() -> String {
    format!("{FILE_INPUT}{}", FILE_INPUT.replace("\"a", "\"b"))
}

/// Checks that the text is refused with these words, at the line that ends in `#!`.
#[track_caller]
fn assert_refused(trust: Trust, text: &str, words: &str) {
    let error = format!("{:#}", parse_as(trust, text).expect_err(text));
    let line = text.lines().position(|line| line.ends_with("#!")).unwrap_or(0) + 1;
    assert!(error.starts_with(&format!("/jobs/job.toml:{line}: ")) && error.contains(words), "{error}\nfor\n{text}");
}

//! The input is a script, or `=` and an expression. A script that compiles must give a job file that is read.

use std::fs;

use super::{entries, expression, in_tests};
use crate::job::{Context, Trust};
use crate::sql;

/// A script gives the values of these options, and leaves it to the job file's reader to refuse a wrong one.
const PASSED_ON: &str = "topic topic-pattern file path schema-registry postgres connection database table encodings \
                         separator start retries idle-after slide";

pub fn seeds() -> Vec<Vec<u8>> {
    let [values, tables] = ["sql/values.txt", "sql/tables.sql"].map(|file| fs::read_to_string(in_tests(file)).unwrap());
    let expressions = values.lines().filter_map(|line| Some(format!("={}", line.split_once(" => ")?.0)));
    // Only the tables that a query names go before it, so that most changes are to what counts.
    let with_tables = |script: String, table: &str| match table.split_whitespace().nth(2) {
        Some(name) if script.contains(name) => format!("{table};{script}"),
        _ => script,
    };
    let queries = entries(in_tests("sql/queries")).into_iter().filter(|file| sql::is_script(file));
    let scripts = queries.map(|file| tables.rsplit(';').fold(fs::read_to_string(file).unwrap(), with_tables));
    expressions.chain(scripts).map(String::into_bytes).collect()
}

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    if let Some(text) = text.strip_prefix('=') {
        return expression::run(text);
    }
    let Ok(compiled) = sql::compile(text, &Context { file: "job.sql".into(), trust: Trust::Offline }) else { return };
    compiled.job_file.parse::<toml::Table>().expect("the job file is not TOML");
    if let Err(error) = compiled.plan() {
        let cause = format!("{error:#}");
        let is_passed_on = PASSED_ON.split(' ').any(|option| cause.contains(&format!(": `{option}` ")));
        assert!(is_passed_on || expression::is_about_size(&cause), "{}", cause.trim_start_matches("job.sql --explain"));
    }
}

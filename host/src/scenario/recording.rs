//! Writes what a rule did into a scenario file, as its expectations. The rest of the file stays.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Key, RawString, Table, Value};

use super::Scenario;
use super::file::EXPECTATIONS;
use super::outcome::{Fact, Outcome};

/// The comments above and after each dotted key of a part.
type Comments = BTreeMap<Vec<String>, (String, String)>;

pub(super) fn rewrite(scenario: &Scenario, found: &[Outcome]) -> Result<()> {
    let mut document: DocumentMut = scenario.text.parse()?;
    let tables = document["step"].as_array_of_tables_mut().context("write [[step]] above each step")?;
    for ((table, step), found) in tables.iter_mut().zip(&scenario.steps).zip(found) {
        let (expected, found) = (step.expected.facts(found), found.facts(&step.expected));
        for part in EXPECTATIONS {
            let [expected, found] =
                [&expected, &found].map(|facts| Vec::from_iter(facts.iter().filter(|fact| fact.path[0] == part)));
            if expected.len() != found.len() || !expected.iter().zip(&found).all(|(fact, found)| fact.is_met_by(found))
            {
                rewrite_part(table, part, &found)?;
            }
        }
    }
    Ok(std::fs::write(&scenario.file, document.to_string())?)
}

fn rewrite_part(step: &mut Table, part: &str, facts: &[&Fact]) -> Result<()> {
    let mut leaves = Vec::new();
    for facts in facts.chunk_by(|a, b| a.path == b.path) {
        leaves.push((facts[0].path.clone(), leaf(part, facts)?));
    }
    let mut comments = Comments::new();
    if let Some((key, item)) = step.remove_entry(part) {
        collect_comments(&key, &item, &[], &mut comments);
    }
    // Without its key, a step would no longer check the state or the timers. An empty key also keeps comments.
    if leaves.is_empty() && (matches!(part, "state" | "timers") || !comments.is_empty()) {
        leaves.push((
            vec![part.to_owned()],
            if part == "fails" { Array::new().into() } else { InlineTable::new().into() },
        ));
    }
    let orphans = comments.extract_if(.., |path, _| leaves.iter().all(|(kept, _)| kept != path));
    let mut orphans = String::from_iter(orphans.map(|(_, (above, after))| above + &own_line(&after)));
    for (path, mut value) in leaves {
        let (above, after) = comments.remove(&path).unwrap_or_default();
        value.decor_mut().set_suffix(after);
        insert(step, &path, std::mem::take(&mut orphans) + &above, value);
    }
    let rank = |key: &Key| EXPECTATIONS.iter().position(|part| *part == key.get());
    step.sort_values_by(|a, _, b, _| rank(a).cmp(&rank(b)));
    Ok(())
}

/// A cause's first line, less a closing `(file:line)`, which would change with every edit of the rule.
fn without_place(cause: &str) -> &str {
    let line = cause.lines().next().unwrap_or_default();
    let is_place = |end: &str| {
        end.strip_suffix(')')
            .and_then(|end| end.rsplit_once(':'))
            .is_some_and(|(_, number)| number.parse::<u32>().is_ok())
    };
    line.rsplit_once(" (").filter(|(_, end)| is_place(end)).map_or(line, |(message, _)| message)
}

fn own_line(comment: &str) -> String {
    if comment.is_empty() { String::new() } else { format!("{}\n", comment.trim()) }
}

fn leaf(part: &str, facts: &[&Fact]) -> Result<Value> {
    let value = |fact: &&Fact| match part {
        "timers" => fact.text.parse(),
        "fails" => Ok(without_place(&fact.text).into()),
        _ => Ok(Value::from(&fact.text)),
    };
    let mut values = facts.iter().map(value).collect::<Result<Array, _>>()?;
    if part == "state" {
        return Ok(values.remove(0));
    }
    if values.len() > 1 {
        values.iter_mut().for_each(|value| value.decor_mut().set_prefix("\n    "));
        values.set_trailing_comma(true);
        values.set_trailing("\n");
    }
    Ok(values.into())
}

fn collect_comments(key: &Key, item: &Item, within: &[String], comments: &mut Comments) {
    let comment = |text: Option<&RawString>| {
        text.and_then(RawString::as_str).filter(|text| text.contains('#')).unwrap_or("").to_owned()
    };
    let path = [within, &[key.get().to_owned()]].concat();
    let (above, after) = match item {
        Item::Table(table) => {
            table
                .iter()
                .filter_map(|(name, _)| table.get_key_value(name))
                .for_each(|(key, item)| collect_comments(key, item, &path, comments));
            (comment(table.decor().prefix()), comment(table.decor().suffix()))
        }
        Item::Value(value) => {
            let members = value
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(|member| [member.decor().prefix(), member.decor().suffix()]);
            let inside = members.chain([value.as_array().map(Array::trailing)]).map(|text| own_line(&comment(text)));
            (comment(key.leaf_decor().prefix()) + &String::from_iter(inside), comment(value.decor().suffix()))
        }
        Item::None | Item::ArrayOfTables(_) => return,
    };
    if !(above.is_empty() && after.is_empty()) {
        comments.insert(path, (above, after));
    }
}

fn insert(table: &mut Table, path: &[String], above: String, value: Value) {
    let mut key = Key::new(&path[0]);
    if path.len() == 1 {
        key.leaf_decor_mut().set_prefix(above);
        table.insert_formatted(&key, value.into());
    } else if let Item::Table(inner) = table.entry_format(&key).or_insert_with(toml_edit::table) {
        inner.set_dotted(true);
        insert(inner, &path[1..], above, value);
    }
}

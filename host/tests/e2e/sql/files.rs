use std::fs;

use serde_json::json;

use super::{fixture, flinks_rows, script, sorted, standing};
use crate::support::{Workspace, checkout};

pub fn with_samples() -> Workspace {
    let workspace = Workspace::new();
    for file in fs::read_dir(checkout("tests/sql")).unwrap().flatten().filter(|file| file.path().is_file()) {
        fs::copy(file.path(), workspace.path("").join(file.file_name())).unwrap();
    }
    workspace
}

#[test]
fn every_query_gives_flinks_rows_and_so_does_its_job_file() {
    let paths = fs::read_dir(checkout("tests/sql/queries")).unwrap().map(|entry| entry.unwrap().path());
    let queries: Vec<_> = paths.filter(|path| path.extension().unwrap() == "sql").collect();
    assert!(!queries.is_empty());
    for query in queries.iter().map(|path| path.file_stem().unwrap().to_str().unwrap()) {
        let workspace = with_samples();
        workspace.write("job.sql", script(query));
        workspace.write("job.toml", workspace.run("sql job.sql --explain").succeeds().stdout);
        for command in ["sql job.sql --workers 4", "run job.toml --workers 1"] {
            workspace.run(&format!("{command} --out out")).succeeds();
            assert_eq!(standing(&workspace, "out/main.jsonl"), flinks_rows(query), "{query}: {command}");
            assert_eq!(sorted(workspace.rows("out/dead-letter.jsonl")), [""; 0], "{query}");
            fs::remove_dir_all(workspace.path("out")).unwrap();
        }
    }
}

#[test]
fn values_are_spelled_as_flink_spells_them() {
    let workspace = with_samples();
    workspace.write("job.sql", script("types"));
    let rows = workspace.run("sql job.sql").succeeds().stdout;
    let flinks = fixture("queries/types.jsonl");
    for member in [r#""exact":1234567890123456789012345678.0123456789,"#, r#""exact":1E+20,"#, r#""total":1E+2}"#] {
        assert!(flinks.contains(member) && rows.contains(member), "{member} in {rows}");
    }
}

#[test]
fn a_record_of_the_wrong_type_is_a_dead_letter_and_moves_no_watermark() {
    let workspace = with_samples();
    let order = |total, hour| json!({"id": 1, "total": total, "placed": format!("2024-05-01 {hour}:00:00")});
    workspace.write_lines("orders.jsonl", [order("a lot", 13), order("2.50", 12)]);
    workspace.write("job.sql", script("interval-between"));
    workspace.run("sql job.sql --out out").succeeds();
    let totals: Vec<_> = workspace.rows("out/main.jsonl").iter().map(|row| row["total"].clone()).collect();
    assert_eq!(totals, [2.5, 2.5]);
    let letters = sorted(workspace.rows("out/dead-letter.jsonl"));
    assert!(letters.len() == 1 && letters[0].contains("`total` is not a valid DECIMAL(10, 2)"), "{letters:?}");
}

/// The rows that stand after a query on the tables `a` and `b`, each given as its columns, format and lines.
fn joined(tables: [(&str, &str, &[&str]); 2], query: &str) -> (Vec<String>, usize) {
    let workspace = Workspace::new();
    let mut script = String::new();
    for (name, (columns, format, lines)) in ["a", "b"].into_iter().zip(tables) {
        workspace.write_lines(name, lines);
        script +=
            &format!("CREATE TABLE {name} ({columns}) WITH ('connector' = 'filesystem', 'path' = '{name}', {format});");
    }
    workspace.write("job.sql", script + query);
    workspace.run("sql job.sql --out out").succeeds();
    (standing(&workspace, "out/main.jsonl"), workspace.rows("out/dead-letter.jsonl").len())
}

const JSON: &str = "'format' = 'json'";

#[test]
fn keys_match_by_value_and_one_of_the_wrong_type_matches_nothing() {
    let left = [r#"{"k":7.0,"n":1}"#, r#"{"k":"07","n":2}"#, r#"{"k":10,"n":3}"#, r#"{"k":"","n":4}"#];
    let right = [r#"{"k":"7.00","m":7}"#, r#"{"k":1E+1,"m":10}"#, r#"{"k":"","m":0}"#];
    let matches = [json!({"n": 1, "m": 7}), json!({"n": 2, "m": 7}), json!({"n": 3, "m": 10})];
    let run = |format| {
        let tables = [("k INT, n INT", format, &left[..]), ("k DECIMAL(5, 2), m INT", format, &right)];
        joined(tables, "SELECT n, m FROM a LEFT JOIN b USING (k)")
    };
    assert_eq!(run(JSON), (sorted(matches.clone()), 2));
    let with_outer_row = sorted(matches.into_iter().chain([json!({"n": 4, "m": null})]));
    assert_eq!(run("'format' = 'json', 'json.ignore-parse-errors' = 'true'"), (with_outer_row, 0));
}

#[test]
fn a_change_stream_without_a_primary_key_retracts_the_row_that_changed() {
    let debezium = [
        r#"{"op":"c","after":{"id":1,"k":7}}"#,
        r#"{"op":"c","after":{"id":2,"k":7}}"#,
        r#"{"op":"c","after":{"id":3,"k":7}}"#,
        r#"{"op":"d","before":{"id":1,"k":7}}"#,
        r#"{"op":"u","before":{"id":3,"k":7},"after":{"id":4,"k":7}}"#,
    ];
    let canal = [
        r#"{"type":"INSERT","data":[{"id":"1","k":"7"},{"id":"2","k":"7"},{"id": "3", "k": "7"}]}"#,
        r#"{"type":"DELETE","data":[{"id":"1","k":"7"}]}"#,
        r#"{"type":"UPDATE","data":[{"id":"4","k":"7"}],"old":[{"id":"3"}]}"#,
    ];
    for (format, changes) in [("'format' = 'debezium-json'", &debezium[..]), ("'format' = 'canal-json'", &canal)] {
        let tables = [("id INT, k INT", format, changes), ("k INT", JSON, &[r#"{"k":7}"#])];
        let expected = sorted([json!({"id": 2}), json!({"id": 4})]);
        assert_eq!(joined(tables, "SELECT id FROM a JOIN b USING (k)"), (expected, 0), "{format}");
    }
}

#[test]
fn a_refusal_and_a_warning_reach_the_user() {
    let workspace = with_samples();
    workspace.write("job.sql", format!("\u{feff}{}", script("tumble-apart").replace('\n', "\r\n")));
    let stderr = workspace.run("sql job.sql").succeeds().stderr;
    assert!(stderr.contains("warning: job.sql:") && stderr.contains("without their window columns"), "{stderr}");

    workspace.write("job.sql", "SELECT id FROM orders\nORDER BY id;");
    workspace.run("sql job.sql").fails_with(&["job.sql:2: ORDER BY is not supported", "CREATE FUNCTION"]);
}

#[test]
fn a_retraction_spares_the_row_that_has_taken_over_its_key() {
    let workspace = Workspace::new();
    let input = |name| format!("[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\nkey = 'k'\ntimestamp = 'ts'\n");
    let select = "[select]\non = 'a.size = b.size'\nkey = ['k']\ncolumns = { k = 'a.k', size = 'b.size' }\n\
        from.a.types = { k = 'INT', size = 'INT' }\nfrom.b.types = { size = 'INT' }";
    workspace.write(
        "job.toml",
        format!(
            "on-end = 'suspend'\n{}format = 'upsert'\n{}[join]\nkind = 'regular'\n{select}",
            input("a"),
            input("b")
        ),
    );
    let row = |size, ts| json!({"k": 1, "size": size, "ts": ts});
    workspace.write_lines("b.jsonl", [row(1, 1), row(2, 2)]);
    // The second change makes its new match before it ends its old one.
    let changes = [row(2, 10), row(1, 20), row(3, 30)];
    // A run for each, since changes that are read together may be written as one.
    for count in 1..=changes.len() {
        workspace.write_lines("a.jsonl", &changes[..count]);
        workspace.run("run job.toml --out out --state state").succeeds();
    }
    let retraction = json!({"mortise-retract": {"key": r#"{"k":1}"#, "value": null}});
    assert_eq!(workspace.rows("out/main.jsonl"), [json!({"k": 1, "size": 2}), json!({"k": 1, "size": 1}), retraction]);
}

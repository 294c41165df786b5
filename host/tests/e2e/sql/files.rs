use std::fs;

use serde_json::json;

use super::{fixture, flinks_rows, script, sorted, standing};
use crate::support::{Workspace, checkout};

fn with_samples() -> Workspace {
    let workspace = Workspace::new();
    for file in ["orders.jsonl", "payments.jsonl", "rates.jsonl", "shoppers.jsonl", "kinds.jsonl", "refunds.csv"] {
        workspace.write(file, fixture(file));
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
fn a_record_of_the_wrong_type_is_a_dead_letter_and_spoils_no_match() {
    let workspace = with_samples();
    let order = |total| json!({"id": 1, "total": total, "placed": "2024-05-01 12:00:00"});
    workspace.write_lines("orders.jsonl", [order("a lot"), order("2.50")]);
    workspace.write("job.sql", script("interval-between"));
    workspace.run("sql job.sql --out out").succeeds();
    let totals: Vec<_> = workspace.rows("out/main.jsonl").iter().map(|row| row["total"].clone()).collect();
    assert_eq!(totals, [2.5, 2.5]);
    let letters = sorted(workspace.rows("out/dead-letter.jsonl"));
    assert!(letters.len() == 1 && letters[0].contains("`total` is not a valid DECIMAL(10, 2)"), "{letters:?}");
}

#[test]
fn a_refusal_and_a_warning_reach_the_user() {
    let workspace = with_samples();
    workspace.write("job.sql", format!("\u{feff}{}", script("tumble-apart").replace('\n', "\r\n")));
    let stderr = workspace.run("sql job.sql").succeeds().stderr;
    assert!(stderr.contains("warning: job.sql:") && stderr.contains("without their window columns"), "{stderr}");

    workspace.write("job.sql", "SELECT id FROM orders\nGROUP BY id;");
    workspace.run("sql job.sql").fails_with(&["job.sql:2: GROUP BY is not supported", "`merge` plugin"]);
}

#[test]
fn a_retraction_spares_the_row_that_has_taken_over_its_key() {
    let workspace = Workspace::new();
    let input = |name| format!("[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\nkey = 'k'\ntimestamp = 'ts'\n");
    let select = "[select]\non = 'a.size = b.size'\nkey = ['k']\ncolumns = { k = 'a.k', size = 'b.size' }\n\
        from.a.types = { k = 'INT', size = 'INT' }\nfrom.b.types = { size = 'INT' }";
    workspace.write(
        "job.toml",
        format!("{}format = 'upsert'\n{}[join]\nkind = 'regular'\n{select}", input("a"), input("b")),
    );
    let row = |size, ts| json!({"k": 1, "size": size, "ts": ts});
    // The second change makes its new match before it ends its old one.
    workspace.write_lines("a.jsonl", [row(2, 10), row(1, 20), row(3, 30)]);
    workspace.write_lines("b.jsonl", [row(1, 1), row(2, 2)]);
    workspace.run("run job.toml --out out").succeeds();
    let retraction = json!({"mortise-retract": {"key": r#"{"k":1}"#, "value": null}});
    assert_eq!(workspace.rows("out/main.jsonl"), [json!({"k": 1, "size": 2}), json!({"k": 1, "size": 1}), retraction]);
}

//! A `[select]` changes over state that an earlier one has made.

use serde_json::{Value, json};

use crate::support::{Finished, Workspace};

const NEEDS_NEW_STATE: &str = "does not fit its stored state";

fn created(row: &Value) -> Value {
    json!({"op": "c", "after": row, "source": {"ts_ms": super::START}})
}

fn run(workspace: &Workspace, job: &str) -> Finished {
    workspace.write("job.toml", format!("on-end = 'suspend'\n{job}"));
    workspace.run("run --out out --state state")
}

/// Runs the first query on `a` and `b`, and then the second, for which `c` gets a row.
fn edit_script(queries: [&str; 2]) -> (Workspace, Finished) {
    let workspace = Workspace::new();
    let table = |name| {
        format!(
            "CREATE TABLE {name} (id INT PRIMARY KEY NOT ENFORCED, k INT, v INT)
             WITH ('connector' = 'filesystem', 'path' = '{name}.jsonl', 'format' = 'debezium-json');"
        )
    };
    let run_query = |query: &str| {
        let query = query.replace("FROM ab", "FROM a JOIN b ON a.k = b.k");
        workspace.write("job.sql", ["a", "b", "c"].map(table).concat() + &query);
        run(&workspace, &workspace.run("sql job.sql --explain").succeeds().stdout.replace("on-end = \"flush\"", ""))
    };
    workspace.write_lines("a.jsonl", [created(&json!({"id": 1, "k": 1, "v": 11}))]);
    workspace.write_lines("b.jsonl", [created(&json!({"id": 2, "k": 1, "v": 33}))]);
    workspace.write("c.jsonl", "");
    run_query(queries[0]).succeeds();
    workspace.write_lines("c.jsonl", [created(&json!({"id": 3, "k": 2}))]);
    let second = run_query(queries[1]);
    (workspace, second)
}

#[test]
fn a_column_that_a_script_gains_takes_no_others_place_and_the_rows_that_lack_it_are_announced() {
    let (workspace, second) = edit_script([
        "SELECT b.v AS bv FROM ab JOIN c ON b.id = c.k",
        "SELECT a.v AS av, b.v AS bv FROM ab JOIN c ON b.id = c.k",
    ]);
    let said = second.succeeds().stderr;
    assert!(said.contains("`v` in the rows that came from `join_1` before") && said.contains("--revisit"), "{said}");
    assert_eq!(workspace.rows("out/main.jsonl"), [json!({"av": null, "bv": 33})]);
}

#[test]
fn a_script_cannot_sum_group_or_join_by_a_namesake_of_the_column_that_it_had() {
    for query in [
        "SELECT a.k, SUM(a.v) AS total FROM ab GROUP BY a.k",
        "SELECT a.v, COUNT(*) AS n FROM ab GROUP BY a.v",
        "SELECT c.id FROM ab JOIN c ON a.v = c.k",
    ] {
        edit_script([query, &query.replace("a.v", "b.v")]).1.fails_with(&[NEEDS_NEW_STATE]);
    }
}

#[test]
fn changes_that_would_strand_rows_are_refused_and_those_that_cost_some_say_so() {
    let input = "[[input]]\nname = 'a'\nfile = 'a.jsonl'\nformat = 'debezium'\nid = 'id'\n";
    let projection = "[select]\ncolumns = { g = 'a.g' }\nfrom.a.types = { g = 'STRING', all = 'ARRAY<INT>' }\n";
    let counting = "[aggregate]\nby = 'a.g'\n[select]\ncolumns.n = 'COUNT(*)'\nfrom.a.types.g = 'STRING'";
    let staged = "[[stage]]\nname = 's'\ninput = [{ from = 'a' }]\nselect = { columns = { g = 'a.g', v = 'a.g' }, from.a.types.g = 'STRING' }\n\
                  [[stage]]\nname = 'n'\ninput = [{ from = 's' }]\naggregate.by = 's.g'\n\
                  select = { columns.n = 'COUNT(*)', from.s.types = { g = 'STRING', v = 'STRING' } }";
    let cases = [
        (counting, ("'STRING'", "'INT'"), Err("`by` was of type STRING and is now INT")),
        (projection, ("[select]", "[select]\nunnest = 'a.`all`'"), Err("`unnest`")),
        (staged, ("v = 'STRING'", "v = 'INT'"), Err("column `v` of input `s` was STRING")),
        (staged, ("v = 'a.g'", "v = 'UPPER(a.g)'"), Ok("`v` in the rows that came from `s` before")),
        (projection, ("[select]", "[[output]]\nname = 'main'\nkey = 'g'\n[select]"), Ok("before it had a `key`")),
    ];
    for (job, (old, new), outcome) in cases {
        let workspace = Workspace::new();
        workspace.write_lines("a.jsonl", [created(&json!({"id": 1, "g": "007", "all": [1]}))]);
        run(&workspace, &format!("{input}{job}")).succeeds();
        let second = run(&workspace, &format!("{input}{}", job.replace(old, new)));
        match outcome {
            Ok(warning) => assert!(second.code == Some(0) && second.stderr.contains(warning), "{second:?}"),
            Err(cause) => drop(second.fails_with(&[NEEDS_NEW_STATE, cause])),
        }
    }
}

#[test]
fn an_outer_join_of_events_retracts_no_row_that_it_would_have_to_guess() {
    let workspace = Workspace::new();
    let input = |name| {
        workspace.write_lines(&format!("{name}.jsonl"), [json!({"k": 1, "ts": super::START})]);
        format!("[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\nkey = 'k'\ntimestamp = 'ts'\n")
    };
    let join = "[join]\nkind = 'regular'\ntype = 'left'\n[select]\ncolumns.k = 'a.k'\nfrom.a.types.k = 'STRING'";
    let job = format!("{}{}{join}", input("a"), input("b"));
    run(&workspace, &job).succeeds();
    let retyped = run(&workspace, &job.replace("'a.k'", "'a.k + 100'").replace("STRING", "INT")).succeeds();
    assert!(retyped.stderr.contains("such as 007"), "{}", retyped.stderr);
    let before = workspace.rows("out/main.jsonl");
    let deleted = workspace.run("repair job.toml 1 --delete --state state --out out").succeeds();
    assert!(deleted.stderr.contains("cannot retract all"), "{}", deleted.stderr);
    assert_eq!(workspace.rows("out/main.jsonl"), before);
}

//! Outputs that are keyed by their own columns, in jobs without stages.

use super::*;

const INPUTS: &str = "
    input = [
        { name = 'orders', file = 'orders.jsonl', format = 'debezium', key = 'id' },
        { name = 'lines', file = 'lines.jsonl', format = 'debezium', key = 'order_id', id = 'id' },
    ]";
const SELECT: &str = "
    [select]
    columns = { line = 'lines.id', order = 'orders.id' }
    from = { orders.types.id = 'INT', lines.types.id = 'INT' }";

fn change(after: Value, at: usize) -> Value {
    json!({"op": "u", "after": after, "source": {"ts_ms": at}})
}

/// 300 lines make 2,000 moves between 50 orders. Gives each line's last order.
fn moving_lines(workspace: &Workspace) -> Table {
    let mut random = fastrand::Rng::with_seed(3);
    let moves = Vec::from_iter((0..2000).map(|_| (random.u32(..300), random.u32(..50))));
    workspace.write_lines("orders.jsonl", (0..50).map(|id| change(json!({"id": id}), 0)));
    workspace.write_lines(
        "lines.jsonl",
        (1..).zip(&moves).map(|(at, (id, order))| change(json!({"id": id, "order_id": order}), at)),
    );
    moves
        .iter()
        .map(|(line, order)| (json!({"line": line}).to_string(), json!({"line": line, "order": order})))
        .collect()
}

#[test]
fn a_row_that_moves_between_join_keys_is_neither_lost_nor_ever_withdrawn() {
    for kind in ["regular", "latest"] {
        let workspace = Workspace::new();
        let expected = moving_lines(&workspace);
        workspace.write(
            "job.toml",
            format!("commit-interval = '1ms'\njoin.kind = '{kind}'{INPUTS}{SELECT}\nkey = ['line']"),
        );
        workspace.run("run job.toml --out out").succeeds();
        let rows = workspace.rows("out/main.jsonl");
        assert_eq!(compacted(&rows, "line"), expected);
        assert_eq!(rows.iter().find(|row| row.get("mortise-retract").is_some()), None);
    }
}

#[test]
fn an_update_of_a_latest_join_with_select_has_no_tombstone_before_it() {
    let workspace = Workspace::new();
    workspace.write_lines("orders.jsonl", [change(json!({"id": 7}), 0)]);
    workspace.write_lines("lines.jsonl", (1..3).map(|at| change(json!({"id": 1, "order_id": 7, "note": at}), at)));
    workspace.write("job.toml", format!("join.kind = 'latest'{INPUTS}{SELECT}"));
    workspace.run("run job.toml --out out").succeeds();
    assert_eq!(workspace.rows("out/main.jsonl"), vec![json!({"line": 1, "order": 7}); 2]);
}

#[test]
fn the_rows_of_merge_can_be_keyed_too() {
    let (workspace, merge) = (Workspace::new(), component("plugins/wide-table"));
    let lines = moving_lines(&workspace);
    let output = "[[output]]\nname = 'main'\nkey = 'id'";
    workspace.write(
        "job.toml",
        format!(
            "join.kind = 'regular'\nplugin = {{ path = '{merge}', config.precedence = ['lines'] }}{INPUTS}\n{output}"
        ),
    );
    workspace.run("run job.toml --out out").succeeds();
    let found = compacted(&workspace.rows("out/main.jsonl"), "id")
        .into_values()
        .map(|row| json!({"line": row["id"], "order": row["order_id"]}));
    assert_eq!(Vec::from_iter(found), Vec::from_iter(lines.into_values()));
}

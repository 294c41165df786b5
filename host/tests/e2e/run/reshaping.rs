//! A file job that restarts in another shape.

use serde_json::{Value, json};

use super::{START, assert_all_settled, event, order_job, orders, write_orders};
use crate::support::Workspace;

const RUN: &str = "run --out out --state state";
const SUSPEND: &str = "on-end = 'suspend'";

fn input(name: &str) -> String {
    format!("[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\nkey = 'order_id'\ntimestamp = 'ts'\n")
}

fn joining(options: &str, join: &str) -> String {
    format!("{options}\njoin = {{ {join} }}\n{}{}", input("orders"), input("payments"))
}

fn members(rows: &[Value], pointer: &str) -> Vec<Value> {
    rows.iter().map(|row| row.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn open_orders_are_paid_by_an_input_that_was_added_and_by_one_that_came_back() {
    let workspace = orders(SUSPEND, 100, 7);
    workspace.run(RUN).succeeds();
    let replaced = order_job(SUSPEND).replace(&input("payments"), &input("vouchers"));
    workspace.write("job.toml", &replaced);
    workspace.write_lines("vouchers.jsonl", [event("PAY", 3, 6)]);
    workspace.run(RUN).fails_with(&["add the new one first"]);
    workspace.write("job.toml", order_job(SUSPEND) + &input("vouchers"));
    assert!(workspace.run(RUN).succeeds().stderr.contains("input `vouchers` is added"));
    assert_eq!(workspace.rows("out/main.jsonl").last().unwrap()["order_id"], "3");
    workspace.write("job.toml", &replaced);
    assert!(workspace.run(RUN).succeeds().stderr.contains("input `payments` is removed"));

    workspace.write("job.toml", order_job("") + &input("vouchers"));
    write_orders(&workspace, 100, i64::MAX);
    workspace.run(RUN).succeeds();
    let counts = ["main", "timeout", "unmatched", "late"].map(|own| workspace.rows(&format!("out/{own}.jsonl")).len());
    assert_eq!(counts, [67, 33, 0, 0]);
}

#[test]
fn a_savepoint_starts_a_job_of_another_shape() {
    let workspace = orders(SUSPEND, 100, 7);
    workspace.run(RUN).succeeds();
    let location = workspace.run("savepoint job.toml --state state").succeeds().stdout;
    let first = order_job("shards = 3").replacen("[[input]]", &format!("{}[[input]]", input("vouchers")), 1);
    workspace.write("job.toml", first);
    workspace.write("vouchers.jsonl", "");
    write_orders(&workspace, 100, i64::MAX);
    workspace.run(&format!("run --out out --state new --from-savepoint {location}")).succeeds();
    assert_all_settled(&workspace, 100);
}

#[test]
fn another_key_is_refused_with_steps_that_work() {
    let workspace = orders(SUSPEND, 100, 7);
    workspace.run(RUN).succeeds();
    workspace.write(
        "job.toml",
        order_job("").replace("key = 'order_id'", "key-expression = 'order_id'\ntypes.order_id = 'INT'"),
    );
    let refusal = workspace.run(RUN).fails_with(&["`key` of input `orders`", "mortise reset"]);
    assert!(!refusal.stderr.contains('{'), "{}", refusal.stderr);
    workspace.run("reset job.toml --state state --yes").succeeds();
    write_orders(&workspace, 100, i64::MAX);
    workspace.run(RUN).succeeds();
    assert_all_settled(&workspace, 100);
}

#[test]
fn a_rule_gains_a_later_stage_and_keeps_its_open_orders() {
    let workspace = orders(SUSPEND, 100, 4);
    workspace.run(RUN).succeeds();
    let stages = "[[stage]]\nname = 'rule'\ninput = [{ from = 'orders' }, { from = 'payments' }]\n[stage.plugin]";
    let later = "[[stage]]\nname = 'ids'\ninput = [{ from = 'rule' }]\n\
                 select = { columns.paid = 'rule.order_id', from.rule.types.order_id = 'INT' }";
    workspace.write("job.toml", format!("{}{later}", order_job("").replace("[plugin]", stages)));
    write_orders(&workspace, 100, i64::MAX);
    workspace.run(RUN).succeeds();
    let mut paid = Vec::from_iter(members(&workspace.rows("out/main.jsonl"), "/paid").iter().filter_map(Value::as_i64));
    paid.sort_unstable();
    assert_eq!(paid, Vec::from_iter((0..100).filter(|id| id % 3 != 0)));
}

/// Whatever the rows were stored under, they end as if the last `ttl` had always held.
#[test]
fn rows_expire_by_the_ttl_that_the_job_has_now() {
    let ttls = [(", ttl = '20s'", 20), (", ttl = '60s'", 60), ("", i64::MAX)];
    for kind in ["regular", "latest"] {
        for ((old, _), (new, seconds)) in ttls[..2].iter().flat_map(|old| ttls.iter().map(move |new| (old, new))) {
            let workspace = Workspace::new();
            let options = format!("{SUSPEND}\ndelivery = 'event-time'");
            let mut created = Vec::from_iter((0..3).map(|id| event("CREATE", id, 0)));
            created.push(event("CREATE", "clock", 1));
            workspace.write_lines("orders.jsonl", &created);
            let mut paid = vec![event("PAY", "other clock", 1)];
            workspace.write_lines("payments.jsonl", &paid);
            workspace.write("job.toml", joining(&options, &format!("kind = '{kind}'{old}")));
            workspace.run(RUN).succeeds();

            let payments = [(0, 10), (1, 40), (2, 90)];
            paid.extend(payments.map(|(id, second)| event("PAY", id, second)));
            workspace.write_lines("payments.jsonl", &paid);
            workspace.write("job.toml", joining("delivery = 'event-time'", &format!("kind = '{kind}'{new}")));
            workspace.run(RUN).succeeds();
            let mut found = members(&workspace.rows("out/main.jsonl"), "/payments/order_id");
            found.sort_by_key(Value::to_string);
            let in_time = payments.iter().filter(|(_, second)| second < seconds).map(|(id, _)| json!(id.to_string()));
            assert_eq!(found, Vec::from_iter(in_time), "{kind}, from `{old}` to `{new}`");
        }
    }
}

#[test]
fn a_key_with_many_rows_gets_other_bounds() {
    let workspace = Workspace::new();
    workspace.write_lines("orders.jsonl", (0..30_000).map(|at| json!({"order_id": "hot", "ts": START + at / 10})));
    workspace.write("payments.jsonl", "");
    let interval = |upper| format!("kind = 'interval', type = 'left', lower = '0s', upper = '{upper}'");
    workspace.write("job.toml", joining(SUSPEND, &interval("10s")));
    workspace.run(RUN).succeeds();
    workspace.write_lines("payments.jsonl", [event("PAY", "hot", 62)]);
    workspace.write("job.toml", joining("delivery = 'arrival'", &interval("1m")));
    workspace.run(RUN).succeeds();
    let payments = members(&workspace.rows("out/main.jsonl"), "/payments");
    assert_eq!((payments.len(), payments.iter().filter(|paid| paid.is_null()).count()), (30_000, 20_000));
}

#[test]
fn a_script_restarts_with_another_column_and_filter() {
    let workspace = orders("", 100, 4);
    let script = |rest: &str| {
        let table = |name| {
            format!(
                "CREATE TABLE {name} (order_id INT, ts BIGINT)
                 WITH ('connector' = 'filesystem', 'path' = '{name}.jsonl', 'format' = 'json');"
            )
        };
        let query = rest.replace("FROM", "FROM orders o JOIN payments p ON o.order_id = p.order_id");
        workspace.write("job.sql", format!("{}{}SELECT o.order_id{query}", table("orders"), table("payments")));
        let compiled = workspace.run("sql job.sql --explain").succeeds().stdout;
        workspace.write("job.toml", compiled.replace("on-end = \"flush\"", SUSPEND));
        workspace.run(RUN).succeeds();
    };
    script(" FROM");
    write_orders(&workspace, 100, i64::MAX);
    script(", p.ts - o.ts AS waited FROM WHERE o.order_id < 5");
    let mut rows = workspace.rows("out/main.jsonl");
    rows.sort_by_key(|row| row["order_id"].as_i64());
    assert_eq!(rows, [1, 2, 4].map(|id| json!({"order_id": id, "waited": 5000})));
}

#[test]
fn a_backlog_lives_for_the_ttl_from_the_jobs_own_time() {
    let (workspace, job) =
        (Workspace::new(), joining(&format!("{SUSPEND}\ndelivery = 'event-time'"), "kind = 'latest', ttl = '1m'"));
    for name in ["orders", "payments"] {
        workspace.write_lines(&format!("{name}.jsonl"), [event("", "a", 100), event("", "clock", 101)]);
    }
    workspace.write("job.toml", &job);
    workspace.run(RUN).succeeds();
    workspace.write_lines("vouchers.jsonl", [event("", "a", 0), event("", "clock", 500)]);
    workspace.write("job.toml", job + &input("vouchers"));
    workspace.run(RUN).succeeds();
    assert_eq!(workspace.rows("out/main.jsonl").last().unwrap()["vouchers"], event("", "a", 0));
    for name in ["orders", "payments"] {
        workspace.write_lines(
            &format!("{name}.jsonl"),
            [event("", "a", 100), event("", "clock", 101), event("", "a", 200), event("", "clock", 500)],
        );
    }
    workspace.run(RUN).succeeds();
    assert!(!members(&workspace.rows("out/main.jsonl"), "/orders").contains(&event("", "a", 200)));
}

#[test]
fn rows_that_had_no_ttl_get_one() {
    for kind in ["regular", "latest"] {
        let (workspace, options) = (Workspace::new(), format!("{SUSPEND}\ndelivery = 'event-time'"));
        workspace.write_lines("orders.jsonl", [event("CREATE", 1, 0), event("CREATE", "clock", 1000)]);
        let payments =
            [event("PAY", "other", 1), event("PAY", 1, 10), event("PAY", 1, 90), event("PAY", "other", 1000)];
        for (ttl, written) in [("", 1), (", ttl = '20s'", 4)] {
            workspace.write_lines("payments.jsonl", &payments[..written]);
            workspace.write("job.toml", joining(&options, &format!("kind = '{kind}'{ttl}")));
            workspace.run(RUN).succeeds();
        }
        assert_eq!(members(&workspace.rows("out/main.jsonl"), "/payments"), [payments[1].clone()], "{kind}");
    }
}

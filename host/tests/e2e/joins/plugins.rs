//! The shipped merge and the reconciliation rule, on their sample files.

use super::*;
use crate::support::{checkout, component};

fn run_sample(project: &str) -> Workspace {
    let (workspace, job) = (Workspace::new(), checkout(project).join("job.toml"));
    workspace.run(&format!("run {} --plugin {} --out out", job.display(), component(project))).succeeds();
    workspace
}

#[test]
fn wide_table_flattens_each_change_with_a_rising_version() {
    let rows = run_sample("plugins/wide-table").rows("out/main.jsonl");
    let of = |order: &str| -> Vec<_> { rows.iter().filter(|row| row["order_id"] == order).cloned().collect() };
    let expected = json!([["CREATED", null, null], ["PAID", "card", null], ["SHIPPED", "card", "P-77"]]);
    assert_eq!(show(&of("1001"), &["/status", "/method", "/parcel"]), expected);
    assert_eq!(show(&of("1002"), &["/amount", "/_payments_updated_at"]), json!([["12.00", null], ["18.00", null]]));
    assert_eq!(of("1001")[2]["_payments_updated_at"], 1_740_819_840_000_i64);
    assert!(of("1001").is_sorted_by(|one, next| one["_version"].as_u64() < next["_version"].as_u64()));
}

#[test]
fn reconcile_gives_each_verdict_its_own_output() {
    let workspace = run_sample("plugins/reconcile");
    let verdicts = ["matched", "underpaid", "overpaid", "unpaid", "orphan"]
        .map(|output| show(&workspace.rows(&format!("out/{output}.jsonl")), &["/order_id", "/amount"]));
    let expected = [["1001", "0.30"], ["1002", "80.00"], ["1003", "25.00"], ["1004", "14.50"], ["2000", "9.99"]];
    assert_eq!(verdicts, expected.map(|row| json!([row])));
}

use serde_json::json;

use crate::run::{event, order_job};
use crate::support::Workspace;

#[test]
fn a_trace_shows_each_call_of_its_key_and_of_no_other() {
    let workspace = Workspace::new();
    workspace.write("job.toml", order_job(""));
    workspace.write_lines("orders.jsonl", [event("CREATE", 7, 0), event("CREATE", 8, 0), event("\u{1b}[2J", 7, 1)]);
    workspace.write_lines("payments.jsonl", [json!({ "type": "PAY", "order_id": 7, "ts": "2023-11-14T22:13:25Z" })]);
    let log = workspace.run("run job.toml --out out --trace 7").succeeds().stderr;
    let mut rest = log.as_str();
    for line in [
        "trace \"7\": record orders at 2023-11-14T22:13:20Z: {\"type\":\"CREATE\"",
        "  read order: nothing\n  set-timer event-time at 2023-11-14T22:13:30Z\n  write order: {\"open\":[1700000000000,1700000010000]}\n",
        "  emit main: {\"order_id\":\"7\",\"status\":\"PAID\"",
        "  failed, and was undone: ",
        "trace \"7\": timer event-time at 2023-11-14T22:13:30Z\n  watermark the end of time\n",
        "  remove order\n",
    ] {
        rest = rest.split_once(line).unwrap_or_else(|| panic!("{line:?} is not in its place in:\n{log}")).1;
    }
    assert!(!log.contains("trace \"8\"") && !log.contains('\u{1b}'), "{log}");
}

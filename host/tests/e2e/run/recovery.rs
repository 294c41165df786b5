use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{START, assert_all_settled, event, order_job, orders, write_orders};
use crate::support::eventually;

const RUN: &str = "run --out out --state state";

#[test]
fn a_job_that_is_killed_again_and_again_gives_the_same_rows() {
    const ORDERS: i64 = 40_000;
    let workspace = orders("commit-interval = '10ms'", ORDERS, i64::MAX);
    let written = || fs::metadata(workspace.path("out/main.jsonl")).map_or(0, |found| found.len());
    for signal in [Signal::KILL, Signal::KILL, Signal::TERM, Signal::KILL] {
        let (before, mut job) = (written(), workspace.start(RUN));
        while written() <= before && !job.has_exited() {
            std::thread::yield_now();
        }
        if !job.has_exited() {
            job.signal(signal);
        }
        assert!(matches!(job.finish().code, None | Some(0)));
    }
    workspace.run(RUN).succeeds();
    assert_all_settled(&workspace, ORDERS);
}

#[test]
fn a_finished_job_does_nothing_more_and_refuses_new_input() {
    let workspace = orders("", 30, i64::MAX);
    for _ in 0..2 {
        workspace.run(RUN).succeeds();
    }
    write_orders(&workspace, 40, i64::MAX);
    workspace.run(RUN).fails_with(&["input `orders`", "finished", "on-end"]);
    assert_all_settled(&workspace, 30);
}

#[test]
fn a_suspended_job_keeps_its_timers_and_goes_on_with_more_input() {
    let workspace = orders("on-end = 'suspend'", 100, 7);
    workspace.run(RUN).succeeds();
    assert_eq!(workspace.rows("out/timeout.jsonl").len(), 0);
    workspace.write("job.toml", order_job(""));
    write_orders(&workspace, 100, i64::MAX);
    workspace.run(RUN).succeeds();
    assert_all_settled(&workspace, 100);
}

#[test]
fn a_replaced_input_is_refused_by_name() {
    let workspace = orders("on-end = 'suspend'", 30, i64::MAX);
    workspace.run(RUN).succeeds();
    workspace.write_lines("payments.jsonl", (100..200).map(|id| event("PAY", id, 1)));
    workspace.run(RUN).fails_with(&["payments.jsonl"]);
}

#[test]
fn a_job_that_does_not_fit_its_state_is_refused_until_it_is_reset() {
    let workspace = orders("", 30, i64::MAX);
    workspace.run(RUN).succeeds();
    let changes = [
        (order_job("").replacen("'order_id'", "'type'", 1), "`key` of input `orders` was `order_id` and is now `type`"),
        (order_job("").replace("name = 'payments'", "name = 'paid'"), "the inputs were `orders, payments`"),
        (order_job("shards = 3"), "`shards` was 16 and is now 3"),
    ];
    for (job, difference) in changes {
        workspace.write("job.toml", job);
        workspace.run(RUN).fails_with(&[difference, "mortise reset"]);
        assert_all_settled(&workspace, 30);
    }
    workspace.write("state/notes.txt", "not Mortise's");
    workspace.run("reset job.toml --state state").fails_with(&["state/rocksdb", "--yes"]);
    workspace.run("reset job.toml --state state --yes").succeeds();
    assert!(workspace.path("state/notes.txt").exists());
    workspace.run(RUN).succeeds();
    assert_all_settled(&workspace, 30);
}

#[test]
fn a_state_folder_serves_one_process_at_a_time() {
    let workspace = orders("", 0, 0);
    workspace.write("job.toml", order_job("").replace("orders.jsonl", "-"));
    let first = workspace.start(RUN);
    eventually("the job to start", || workspace.path("out/main.jsonl").exists().then_some(()));
    workspace.run(RUN).fails_with(&["another process is using the state folder"]);
    workspace.run("reset job.toml --state state --yes").fails_with(&["another process is using the state folder"]);
    first.finish().succeeds();
}

#[test]
fn a_full_disk_loses_nothing_and_the_job_goes_on_when_there_is_room() {
    let workspace = orders("", 30, i64::MAX);
    fs::create_dir(workspace.path("out")).unwrap();
    std::os::unix::fs::symlink("/dev/full", workspace.path("out/timeout.jsonl")).unwrap();
    let mut job = workspace.start(RUN);
    job.says("No space left");
    fs::remove_file(workspace.path("out/timeout.jsonl")).unwrap();
    job.finish().succeeds();
    assert_all_settled(&workspace, 30);
}

#[test]
fn state_shows_a_key_and_what_the_job_holds() {
    let workspace = orders("on-end = 'suspend'", 20, 2);
    workspace.run("state job.toml --state state").fails_with(&["holds no state"]);
    workspace.run(RUN).succeeds();
    let show = |what: &str| -> Value {
        serde_json::from_str(&workspace.run(&format!("state job.toml {what} --state state --json")).succeeds().stdout)
            .unwrap()
    };
    let key = show("12");
    assert_eq!(key["values"], json!({ "order": { "value": { "open": [START + 1000, START + 11_000] } } }));
    assert_eq!(key["timers"], json!([{ "domain": "event-time", "at": START + 11_000, "name": null }]));
    let all = show("--limit 1");
    assert_eq!([&all["totals"]["keys"], &all["totals"]["timers"], &all["states"]["order"]["entries"]], [20, 20, 20]);
    assert_eq!(all["next_timers"], json!([{ "key": "0", "domain": "event-time", "at": START + 10_000, "name": null }]));
    assert!(workspace.run("state job.toml 12 --state state").succeeds().stdout.contains("timer  2023-11-14T22:13:31Z"));
    workspace.run("state job.toml nobody --state state").fails_with(&["no state"]);
}

use std::fs;
use std::process::Command;

use super::{assert_all_settled, order_job, orders, write_orders};
use crate::support::{Running, Workspace, checkout, eventually, free_port};

/// A job that has stopped with 70 of its 100 orders read, most of them open.
pub fn stopped_midway() -> Workspace {
    let workspace = orders("on-end = 'suspend'", 100, 7);
    workspace.run("run --out out --state state").succeeds();
    workspace
}

pub fn finish_with_three_shards(workspace: &Workspace) {
    workspace.write("job.toml", order_job("shards = 3"));
    write_orders(workspace, 100, i64::MAX);
}

#[test]
fn a_job_goes_on_from_a_savepoint_with_another_shard_count() {
    let workspace = stopped_midway();
    let location = workspace.run("savepoint job.toml --state state").succeeds().stdout;
    workspace.run(&format!("run --state state --from-savepoint {location}")).fails_with(&["already has state"]);
    finish_with_three_shards(&workspace);
    // The same command restarts the job, and does not load the savepoint again.
    for _ in 0..2 {
        workspace.run(&format!("run --out out --state new --from-savepoint {location}")).succeeds();
        assert_all_settled(&workspace, 100);
    }
}

#[test]
fn only_the_last_savepoints_are_kept() {
    let workspace = stopped_midway();
    workspace.write("saved/notes.txt", "not a savepoint");
    let take = || workspace.run("savepoint job.toml --state state --to saved --keep 2").succeeds().stdout;
    let taken = [take(), take(), take()];
    let listed = workspace.run("savepoint job.toml --to saved --list").succeeds().stdout;
    assert_eq!(taken.map(|location| listed.contains(&location)), [false, true, true]);
    assert_eq!(fs::read_dir(workspace.path("saved")).unwrap().count(), 3);
}

#[test]
fn a_savepoint_that_is_damaged_or_of_another_job_is_refused() {
    let workspace = stopped_midway();
    let location = workspace.run("savepoint job.toml --state state").succeeds().stdout;
    let whole = fs::read(location.trim()).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let cases: [(&[u8], &str); 4] = [
        (&whole[..whole.len() - 1], "incomplete or damaged"),
        (&flipped, "incomplete or damaged"),
        (b"{}\n", "not a savepoint"),
        (b"mortise-savepoint 2\n", "use a later release"),
    ];
    for (bytes, cause) in cases {
        workspace.write("copy", bytes);
        workspace.run("run --from-savepoint copy").fails_with(&[cause]);
    }
    workspace.write("job.toml", order_job("").replacen("'order_id'", "'type'", 1));
    workspace.run(&format!("run --from-savepoint {location}")).fails_with(&["`key` of input `orders`"]);
}

#[test]
fn savepoints_can_live_in_a_bucket() {
    let port = free_port().to_string();
    let _server = Running::spawn(Command::new(checkout("scripts/s3")).args(["run", &port]));
    let endpoint = format!("http://127.0.0.1:{port}");
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    eventually("a bucket", || client.put(format!("{endpoint}/backups")).send().ok()?.error_for_status().ok());

    let workspace = stopped_midway();
    let run = |arguments: &str| {
        let settings =
            [("ENDPOINT", &*endpoint), ("ALLOW_HTTP", "true"), ("ACCESS_KEY_ID", "a"), ("SECRET_ACCESS_KEY", "b")];
        let settings = settings.map(|(name, value)| (format!("AWS_{name}"), value));
        Running::spawn(workspace.command(arguments).envs(settings).env("NO_PROXY", "127.0.0.1")).finish()
    };
    let [_, location] =
        [(); 2].map(|()| run("savepoint job.toml --state state --to s3://backups/shop --keep 1").succeeds().stdout);
    let listed = run("savepoint job.toml --to s3://backups/shop --list").succeeds().stdout;
    assert!(listed.lines().count() == 1 && listed.ends_with(&location), "{listed}");
    run("savepoint job.toml --state state --to s3://no-such-bucket").fails_with(&["s3://no-such-bucket"]);
    finish_with_three_shards(&workspace);
    run(&format!("run --out out --from-savepoint {location}")).succeeds();
    assert_all_settled(&workspace, 100);
}

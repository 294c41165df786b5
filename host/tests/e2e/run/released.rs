//! What a release has stored must open in every later one. See tests/fixtures/README.md.

use std::fs;
use std::process::Command;

use crate::support::{Workspace, checkout};

const JOBS: [&str; 10] = [
    "v1/jobs/rule",
    "v1/jobs/interval",
    "v1/jobs/window",
    "v1/jobs/temporal",
    "v1/jobs/regular",
    "v1/jobs/latest",
    "v1/jobs/select-key",
    "v2/jobs/stages",
    "v2/jobs/aggregates",
    "v3/jobs/reshaped",
];

fn copy_of(job: &str) -> Workspace {
    let workspace = Workspace::new();
    let fixture = checkout("tests/fixtures").join(job).join(".");
    assert!(Command::new("cp").arg("-R").arg(fixture).arg(workspace.path(".")).status().unwrap().success());
    workspace
}

#[track_caller]
fn assert_ends_as_recorded(workspace: &Workspace, flags: &str) {
    let printed = workspace.run(&format!("run {flags}")).succeeds().stdout;
    let mut rows: Vec<_> = printed.lines().collect();
    rows.sort_unstable();
    assert_eq!(rows, fs::read_to_string(workspace.path("expected.txt")).unwrap().lines().collect::<Vec<_>>());
}

#[test]
fn state_folders_of_every_format_and_the_first_plugin_open() {
    JOBS.iter().for_each(|job| assert_ends_as_recorded(&copy_of(job), "--state state"));
}

#[test]
fn savepoints_of_every_format_open_with_another_shard_count() {
    for workspace in JOBS.map(copy_of) {
        let job = fs::read_to_string(workspace.path("job.toml")).unwrap();
        workspace.write("job.toml", job.replace("shards = 2", "shards = 3"));
        assert_ends_as_recorded(&workspace, "--from-savepoint midway.savepoint");
    }
}

#[test]
fn a_join_that_does_not_fit_its_state_is_described_in_the_job_files_words() {
    let workspace = copy_of("v1/jobs/regular");
    let job = fs::read_to_string(workspace.path("job.toml")).unwrap();
    workspace.write("job.toml", job.replace("type = \"left\"", "ttl = \"1h\""));
    workspace.run("run --state state").fails_with(&["was (kind regular, type left, no ttl)", "type inner, ttl 1h)"]);
}

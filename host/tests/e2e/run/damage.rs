//! A file job on a state folder that is damaged, or whose disk is full.

use std::fs;

use super::*;
use crate::support::harm::{Harm, copy_folder, files_in};

const RUN: &str = "run job.toml --state state --out out";
const ORDERS: i64 = 3000;

#[test]
fn with_any_file_of_the_store_harmed_a_job_gives_the_right_rows_or_names_the_way_out() {
    let workspace = orders("on-end = 'suspend'", ORDERS, 0);
    let [store, sound, out, written] = ["state/rocksdb", "sound", "out", "written"].map(|name| workspace.path(name));
    for until in [50, 100, 150] {
        write_orders(&workspace, ORDERS, until);
        workspace.run(RUN).succeeds();
    }
    [(&store, &sound), (&out, &written)].iter().for_each(|(from, to)| copy_folder(from, to));
    let saved = workspace.run("savepoint job.toml --state state").succeeds().stdout;
    write_orders(&workspace, ORDERS, i64::MAX);
    copy_folder(&sound, &store);
    workspace.write("job.toml", order_job(""));

    let mut refused = Vec::new();
    let is_inert = |name: &str| name.starts_with("LOG") || name.starts_with("OPTIONS");
    for file in files_in(&store).iter().filter(|file| !is_inert(&file.file_name().unwrap().to_string_lossy())) {
        for harm in Harm::ALL {
            [(&sound, &store), (&written, &out)].iter().for_each(|(from, to)| copy_folder(from, to));
            harm.do_to(file);
            println!("{harm:?}: {}", file.display());
            let run = workspace.run(RUN);
            if run.code == Some(0) {
                assert_all_settled(&workspace, ORDERS);
            } else {
                run.fails_with(&["the state folder", "is damaged", "mortise reset", "--from-savepoint"]);
                refused.push(file.file_name().unwrap().to_string_lossy().replace(char::is_numeric, ""));
            }
        }
    }
    assert_eq!(refused.iter().filter(|kind| ["MANIFEST-", "CURRENT", ".log"].contains(&kind.as_str())).count(), 9);

    copy_folder(&written, &out);
    fs::remove_file(store.join("CURRENT")).unwrap();
    workspace.run("reset job.toml --state state --yes").succeeds();
    workspace.run(&format!("{RUN} --from-savepoint {}", saved.trim())).succeeds();
    assert_all_settled(&workspace, ORDERS);
}

#[test]
fn a_start_on_a_full_disk_waits_for_room() {
    let workspace = orders("", 30, i64::MAX);
    // RocksDB writes this file first, and removes it when that fails.
    let first_file = workspace.path("state/rocksdb/000000.dbtmp");
    fs::create_dir_all(first_file.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/dev/full", &first_file).unwrap();
    workspace.run(RUN).succeeds();
    assert!(!first_file.is_symlink());
    assert_all_settled(&workspace, 30);
}

//! Shadows of real jobs. A job first runs on half of its input, so that there is live state to copy.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::Comparison;
use crate::commit::Routes;
use crate::deploy::{Candidate, Host, JobFileRun, LastingJob, LiveJob, Proposal, Site, Start, Terms};
use crate::job::Plan;
use crate::model::Log;
use crate::plugin::Engine;
use crate::runtime::{Command, Observers, Phase, Pool};
use crate::savepoint::SavepointStore;
use crate::state::MemoryStore;
use crate::toolchain;

const MISBEHAVING: &str = "tests/guests/misbehaving";

/// The left and the right input's record of this number. There is one of each a millisecond.
type Records = fn(i64) -> [Value; 2];

fn orders(number: i64) -> [Value; 2] {
    let paid = if number % 3 == 0 { -number } else { number - 20 };
    [json!({ "key": number, "type": "CREATE" }), json!({ "key": paid, "type": "PAY" })]
}

fn few_keys(number: i64) -> [Value; 2] {
    [json!({ "key": number % 7, "left": number }), json!({ "key": number % 5, "right": number })]
}

struct Bench {
    folder: TempDir,
    plan: Arc<Plan>,
    candidate: Candidate,
    store: Arc<MemoryStore>,
    records: Records,
}

impl Bench {
    fn new(project: &str, options: &str, records: Records) -> Self {
        let folder = TempDir::new().unwrap();
        let input =
            |name| format!("[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\nkey = 'key'\ntimestamp = 'ts'\n");
        let job = format!("shards = 3\non-end = 'suspend'\n{options}\n{}{}", input("left"), input("right"));
        fs::write(folder.path().join("job.toml"), job).unwrap();
        let plan = Arc::new(crate::sql::load_job(folder.path()).unwrap());
        let built = toolchain::build(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(project)).unwrap();
        let candidate = Candidate::of(&plan, Some(fs::read(built).unwrap().into()));
        Self { folder, plan, candidate, store: Arc::default(), records }
    }

    /// A job that waits to go on up to the record `end`.
    fn paused_before(&self, end: i64) -> Arc<LastingJob> {
        for (side, name) in ["left.jsonl", "right.jsonl"].into_iter().enumerate() {
            let line = |number| {
                let mut record = (self.records)(number)[side].take();
                record["ts"] = number.into();
                format!("{record}\n")
            };
            fs::write(self.folder.path().join(name), String::from_iter((0..end).map(line))).unwrap();
        }
        let engine = Engine::new(toolchain::cache_folder().join("compiled")).unwrap();
        let compile = Arc::new(move |bytes: &[u8]| engine.compile(bytes));
        let host = Host { group: Pool::new(1).group(1), workers: 1, compile, quota: None, log: Log::default() };
        let location = self.folder.path().join("savepoints").display().to_string();
        let (plan, candidates) = (self.plan.clone(), vec![self.candidate.clone()]);
        let file = JobFileRun { plan, candidates, by: "test".into(), secrets: Default::default(), prints: false };
        let site = Site {
            routes: Routes::new(&self.plan, Some(self.folder.path().join("out"))),
            store: self.store.clone(),
            durable: false,
            savepoint_store: SavepointStore { location, job: "job".into(), keep: None },
        };
        let start = Start { file, site, from_savepoint: None, observers: vec![Observers::default()], paused: true };
        LastingJob::start(host, start).unwrap()
    }

    /// How many rows the live job has written.
    fn rows(&self) -> u64 {
        let files = self.folder.path().join("out").read_dir().unwrap();
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap().lines().count() as u64).sum()
    }

    /// Runs the second half beside a shadow with this config. Also gives that half's number of rows.
    fn shadowed(&self, half: i64, config: Option<Value>) -> (Arc<LiveJob>, u64) {
        run_to_end(&self.paused_before(half).current());
        let (before, live) = (self.rows(), self.paused_before(2 * half));
        live.start_shadow(None, Proposal { plan: None, candidates: vec![(0, self.with(config))] }).unwrap();
        run_to_end(&live.current());
        (live.current(), self.rows() - before)
    }

    fn with(&self, config: Option<Value>) -> Candidate {
        let config = config.map_or_else(|| self.candidate.config.clone(), |config| config.to_string());
        Candidate { config, ..self.candidate.clone() }
    }
}

#[track_caller]
fn eventually<T: std::fmt::Debug>(mut look: impl FnMut() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        let seen = look();
        if is_done(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "gave up at {seen:#?}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn run_to_end(live: &LiveJob) {
    live.job.ask(Command::Resume).unwrap();
    eventually(|| live.job.status().phase, |_| live.job.has_ended());
    assert_ne!(live.job.status().phase, Phase::Failed);
}

#[track_caller]
fn report_once(live: &LiveJob, is_done: impl Fn(&Comparison) -> bool) -> Comparison {
    eventually(|| live.stage(0).shadow_report().unwrap().unwrap().report, is_done)
}

fn same_rows(report: &Comparison) -> u64 {
    report.outputs.values().map(|counts| counts.same).sum()
}

/// The shadow finds as many rows as the live job wrote, so its keys began as true copies.
#[track_caller]
fn assert_mirrors(project: &str, options: &str, records: Records) {
    let bench = Bench::new(project, options, records);
    let (live, rows) = bench.shadowed(150, None);
    let report = report_once(&live, |report| same_rows(report) >= rows || report.differs);
    assert!(rows > 100 && same_rows(&report) == rows && !report.differs, "{rows} live rows, but {report}");
}

#[test]
fn a_shadow_of_the_same_rule_agrees_with_the_live_job() {
    assert_mirrors("plugins/order-timeout", "plugin.config.timeout = '50ms'", orders);
    assert_mirrors("plugins/order-timeout", "delivery = 'event-time'\nplugin.config.timeout = '50ms'", orders);
}

#[test]
fn a_shadow_of_the_same_merge_agrees_with_the_live_join() {
    for join in [
        "kind = 'interval', type = 'full', lower = '-9ms', upper = '9ms'",
        "kind = 'window', window = 'tumbling', size = '20ms'",
        "kind = 'temporal'",
        "kind = 'regular', type = 'left', ttl = '20ms'",
    ] {
        assert_mirrors(MISBEHAVING, &format!("join = {{ {join} }}"), few_keys);
    }
    assert_mirrors("plugins/wide-table", "join = { kind = 'latest', type = 'left' }", few_keys);
}

#[test]
fn a_candidate_starts_from_live_state_and_publishes_nothing() {
    let bench = Bench::new(MISBEHAVING, "", |_| [json!({ "key": "a" }), json!({ "key": "b" })]);
    let (live, rows) = bench.shadowed(50, Some(json!({ "tag": "candidate" })));
    let report = report_once(&live, |report| report.new.calls == 100);
    assert_eq!((rows, report.outputs["main"].changed), (100, 100));
    assert!(report.examples[0].new.as_ref().unwrap().contains(r#""count":51,"tag":"candidate""#), "{report}");
    assert!(!fs::read_to_string(bench.folder.path().join("out/main.jsonl")).unwrap().contains("candidate"));
}

#[test]
fn a_candidate_that_never_returns_holds_nothing_up() {
    // Were the live job to wait for these calls, it would take hours.
    let bench = Bench::new(MISBEHAVING, "limits.call-time = '2s'", few_keys);
    let (live, rows) = bench.shadowed(1000, Some(json!({ "do": "loop" })));
    assert_eq!(rows, 2000);
    assert_eq!(same_rows(&live.stage(0).discard_shadow(None).unwrap()), 0);
    assert!(live.stage(0).shadow_report().unwrap().is_none());
}

#[test]
fn a_candidate_that_hoards_state_is_given_fewer_keys() {
    let bench = Bench::new(MISBEHAVING, "memory = '64MiB'", orders);
    let (live, _) = bench.shadowed(200, Some(json!({ "do": "map-fill", "bytes": 100_000 })));
    assert_eq!(report_once(&live, |report| report.sampled_one_in > 1).stopped, None);
}

#[test]
fn promoting_deploys_the_candidate_and_a_deploy_ends_a_shadow() {
    let bench = Bench::new(MISBEHAVING, "", few_keys);
    let job = bench.paused_before(1);
    let (live, proposal) =
        (job.current(), |config| Proposal { plan: None, candidates: vec![(0, bench.with(Some(config)))] });
    assert!(live.stage(0).shadow_proposal(None).is_err_and(|error| error.to_string().contains("no shadow")));
    assert!(job.start_shadow(None, proposal(json!({ "fail-open": true }))).is_err());

    job.start_shadow(None, proposal(json!({ "tag": 1 }))).unwrap();
    let shadowed = live.stage(0).shadow_report().unwrap().unwrap().report.new.version;
    let promoted = job.deploy(live.stage(0).shadow_proposal(None).unwrap().0, Terms::by("test")).unwrap();
    assert_eq!(promoted.deployment.version, shadowed);
    assert!(live.stage(0).shadow_report().unwrap().is_none());

    job.start_shadow(None, proposal(json!({ "tag": 2 }))).unwrap();
    job.deploy(proposal(json!({ "tag": 3 })), Terms::by("test")).unwrap();
    assert!(live.stage(0).shadow_report().unwrap().is_none());
}

//! `list`, `status`, `pause` and `resume`.

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount};

use super::revisit;
use super::target::{Found, Server, StageTarget, Target};
use crate::cli::endpoint::Endpoint;
use crate::cli::foreground::ignored_changes;
use crate::cli::terminal::{printable, table, word};
use crate::job;
use crate::model::Millis;
use crate::model::{MetricKind, RuleMetric};
use crate::runtime::{InputStatus, NodeStatus, StageStatus, Status};
use crate::server::JobView;

/// List a server's jobs, or else those that `mortise run` runs on this machine.
#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    server: Server,
}

impl List {
    pub fn run(self) -> Result<()> {
        let (jobs, column, places): (Vec<JobView>, _, Vec<String>) = match self.server.client()? {
            Some(api) => {
                let jobs: Vec<JobView> = api.get("jobs", &())?;
                let tenants = jobs.iter().map(|job| job.tenant.clone().unwrap_or_default()).collect();
                (jobs, "TENANT", tenants)
            }
            None => {
                // A run may end between being found and being asked.
                let (jobs, places) = Endpoint::running().into_iter().filter_map(|run| ask(run).ok()).unzip();
                (jobs, "PROCESS", places)
            }
        };
        if jobs.is_empty() {
            eprintln!("No job is running. Start one with `mortise run`, or on a server with `mortise deploy`.");
        }
        let row = |(JobView { name, status, .. }, place): (&JobView, String)| {
            let [read, out] = [status.records_in, status.rows_out].map(|count| HumanCount(count).to_string());
            let state = HumanBytes(status.state_bytes).to_string();
            [name.clone(), word(&status.phase), status.version.clone(), read, out, state, place]
        };
        let head = ["JOB", "PHASE", "VERSION", "IN", "OUT", "STATE", column];
        self.server.print(&jobs, |jobs| table(head, jobs.iter().zip(places).map(row)))
    }
}

fn ask(run: Endpoint) -> Result<(JobView, String)> {
    let place = format!("{} {}", run.pid, run.job_file.display());
    Ok((Found::of_run(run)?.job().get("", &())?, place))
}

pub fn show(target: &StageTarget) -> Result<()> {
    let mut job: JobView = target.require()?.job().get("", &())?;
    if let Some(name) = &target.stage {
        let all = std::mem::take(&mut job.status.stages);
        let names = Vec::from_iter(all.iter().map(|stage| stage.name.as_str()).filter(|name| !name.contains('.')));
        ensure!(!names.is_empty(), "the job has no stages; leave --stage out");
        ensure!(names.contains(&name.as_str()), "the job has no stage {name:?}; {}", job::suggest(name, &names));
        job.status.stages = all.into_iter().filter(|stage| stage.name.split('.').next() == Some(name)).collect();
    }
    target.server.print(&job, describe)
}

/// `verb` is `pause` or `resume`.
pub fn switch(target: &Target, verb: &str) -> Result<()> {
    let job: JobView = target.require()?.job().post(verb, &())?;
    let next = target.next(if verb.starts_with("pause") { "resume" } else { "status" });
    eprintln!("Job `{}` is {}. Next: {next}", job.name, printable(&phase(&job.status)));
    target.server.print(&job, |_| Vec::new())
}

pub(super) fn phase(status: &Status) -> String {
    match (&status.cause, status.restored) {
        (_, Some(share)) => format!("restoring its state ({:.0}%)", share * 100.0),
        (Some(cause), _) if status.is_paused_by_request() => cause.clone(),
        (Some(cause), _) => format!("{}: {cause}", word(&status.phase)),
        (None, _) => word(&status.phase),
    }
}

fn metric(RuleMetric { name, kind, value, count, .. }: &RuleMetric) -> String {
    if *kind == MetricKind::Histogram {
        format!("{name} {:.3} on average", value / *count as f64)
    } else {
        format!("{name} {value}")
    }
}

fn describe(JobView { name, tenant, status }: &JobView) -> Vec<String> {
    let Status { records_in, rows_out, late, dead_lettered, keys, timers, time, .. } = status;
    let [read, out, late, dead, keys, timers] =
        [records_in, rows_out, late, dead_lettered, keys, timers].map(|count| HumanCount(*count));
    let listed = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let outputs = status.rows_by_output.iter().map(|(output, rows)| format!("{output} {}", HumanCount(*rows)));
    let versions =
        status.keys_by_state_version.iter().map(|(version, keys)| format!("{keys} keys in version {version}"));
    let hot = status.hot_keys.iter().take(3).map(|hot| format!("{:?} ({:.0}%)", hot.key, hot.share * 100.0));
    let last_commit = status.last_commit_at.map(|at| format!(", the last at {at}")).unwrap_or_default();
    let since = status.counting_since.map(|at| format!(", since {at}")).unwrap_or_default();
    let waiting = status.dead_letters_waiting.filter(|count| *count > 0);
    let unused = if status.ignores_event_time { " (nothing in this job waits for it)" } else { "" };
    let facts = [
        ("job", Some(name.clone())),
        ("tenant", tenant.clone()),
        ("phase", Some(phase(status))),
        ("version", Some(status.version.clone()).filter(|version| !version.is_empty())),
        ("undone", listed(status.automatic_rollbacks.clone())),
        ("records", Some(format!("{read} in, {out} out, {late} late, {dead} dead-lettered{since}"))),
        ("waiting", waiting.map(|count| format!("{} dead letters", HumanCount(count)))),
        ("changes", ignored_changes(status)),
        ("outputs", listed(outputs.collect())),
        ("state", Some(format!("{keys} keys, {timers} timers, {}", HumanBytes(status.state_bytes)))),
        ("stored as", listed(versions.collect())),
        ("revisit", listed(status.revisits.iter().map(|own| revisit::describe(own, status)).collect())),
        ("metrics", listed(status.rule_metrics.iter().map(metric).collect())),
        ("hot keys", listed(hot.collect())),
        ("commits", Some(format!("{}, {} failed{last_commit}", status.commits, status.commit_failures))),
        ("watermark", Some(time.watermark.map_or("none yet".to_owned(), |at| at.to_string()) + unused)),
        ("held by", time.held_because.clone()),
        ("warning", status.warning.clone()),
    ];
    let mut lines: Vec<_> =
        facts.into_iter().filter_map(|(label, fact)| Some(format!("{label:<10} {}", fact?))).collect();
    lines.push(String::new());
    let head = ["INPUT", "PARTITION", "ACTIVITY", "LAG", "DISORDER P99", "WATERMARK"];
    lines.extend(table(head, time.inputs.iter().flat_map(partitions)));
    if !status.stages.is_empty() {
        lines.push(String::new());
        let head = ["STAGE", "VERSION", "CALLS", "BUSY", "KEYS", "STATE", "WATERMARK"];
        lines.extend(table(head, status.stages.iter().map(|own| stage(own, status))));
    }
    if !status.nodes.is_empty() {
        lines.push(String::new());
        let head = ["NODE", "PHASE", "VERSION", "SHARDS", "RESTORING", "STANDBY", "PARTITIONS"];
        lines.extend(table(head, status.nodes.iter().map(node)));
    }
    lines
}

fn stage(stage: &StageStatus, status: &Status) -> [String; 7] {
    let mark = |applies, text| if applies { text } else { "" };
    [
        stage.name.clone(),
        if stage.version.is_empty() { "-".to_owned() } else { stage.version.clone() },
        HumanCount(stage.calls).to_string(),
        format!("{:.1} s{}", stage.busy_seconds, mark(stage.bottleneck, " (bottleneck)")),
        HumanCount(stage.keys).to_string(),
        HumanBytes(stage.state_bytes).to_string(),
        stage.watermark.map_or("-".to_owned(), |at| at.to_string())
            + mark(status.is_held_by(stage), "  (holds time back)"),
    ]
}

fn node(NodeStatus { name, phase, version, shards, restoring, standby, partitions, .. }: &NodeStatus) -> [String; 7] {
    let counts = [shards.len(), restoring.len(), standby.len(), *partitions];
    let [shards, restoring, standby, partitions] = counts.map(|count| count.to_string());
    [name.clone(), word(phase), version.clone(), shards, restoring, standby, partitions]
}

fn partitions(input: &InputStatus) -> impl Iterator<Item = [String; 6]> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    input.partitions.iter().map(move |partition| {
        let mark = if partition.holds_watermark { "  (holds time back)" } else { "" };
        [
            input.name.clone(),
            partition
                .topic
                .as_ref()
                .map_or(partition.number.to_string(), |topic| format!("{topic} {}", partition.number)),
            word(&partition.activity),
            or_dash(partition.lag.map(|lag| HumanCount(lag).to_string())),
            or_dash(input.disorder_p99_ms.map(|millis| Millis(millis).to_string())),
            or_dash(partition.watermark.map(|at| at.to_string())) + mark,
        ]
    })
}

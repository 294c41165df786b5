use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::{HumanBytes, HumanCount};
use serde_json::json;

use super::local::StateFolder;
use super::remote::StageTarget;
use crate::deploy::legend;
use crate::format::spellings;
use crate::model::Timestamp;
use crate::runtime::StoredShape;
use crate::sql;
use crate::state::StageRows;
use crate::state::inspect::{self, KeyView, Overview, TimerView};

/// Show one key's state and timers, or what a whole job holds.
#[derive(clap::Args)]
pub struct State {
    #[command(flatten)]
    target: StageTarget,
    /// The key: its field's text, or a JSON array for several fields.
    key: Option<String>,
    /// A stopped job's state folder. Without it, state is read from the job's changelog.
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// How many keys, timers or map entries to list.
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: u16,
}

impl State {
    pub fn run(self) -> Result<()> {
        let (limit, server) = (self.limit, &self.target.server);
        if let Some(job) = self.target.find(self.state.as_deref())?.map(|found| found.job()) {
            return match &self.key {
                Some(key) => server.print(&job.get("state/key", &json!({ "key": key, "limit": limit }))?, key_lines),
                None => server.print(&job.get("state", &[("limit", limit)])?, overview_lines),
            };
        }
        let folder = StateFolder::at(self.state.as_deref())?;
        let plan = sql::load_job(&self.target.job)?;
        plan.find_stage(self.target.stage.as_deref())?;
        let (whole, manifest) = folder.last_commit(&plan)?;
        // A job file that no longer fits the state still shows most of it.
        let plan = StoredShape::load(&*whole)?.fit(&plan).map_or_else(|_| plan.into(), |(arranged, _)| arranged);
        let position = plan.find_stage(self.target.stage.as_deref())?;
        let (store, legend) = (
            StageRows(plan.stored_name(position)).within(&whole, manifest.shards),
            legend(&plan.stage_alone(position)),
        );
        match &self.key {
            Some(key) => {
                let found = inspect::find(&*store, manifest.shards, &spellings(key), limit.into())?;
                let found = found.with_context(|| format!("key {key:?} has no state and no timers"))?;
                server.print(&found.view(&*legend)?, key_lines)
            }
            None => server.print(&inspect::overview(&*store, limit.into())?.named_by(&*legend), overview_lines),
        }
    }
}

fn describe(TimerView { domain, at, name }: &TimerView) -> String {
    format!("{at} {domain}{}", name.as_ref().map(|name| format!(" {name:?}")).unwrap_or_default())
}

fn key_lines(view: &KeyView) -> Vec<String> {
    let expiry = |expires: Option<Timestamp>| expires.map(|at| format!("  (expires {at})")).unwrap_or_default();
    let mut lines = vec![format!("state version {}", view.state_version)];
    lines.extend(
        view.values.iter().map(|(name, held)| format!("value  {name} = {}{}", held.value, expiry(held.expires))),
    );
    for (name, entries) in &view.maps {
        lines.extend(
            entries
                .iter()
                .map(|entry| format!("map    {name}[{}] = {}{}", entry.key, entry.value, expiry(entry.expires))),
        );
    }
    lines.extend(view.timers.iter().map(|timer| format!("timer  {}", describe(timer))));
    for held in &view.held {
        lines.push(format!("held   {} {}", held.at, held.value.as_ref().map_or("(deleted)", |value| value.get())));
    }
    lines.extend(view.truncated.then(|| "There are more entries; raise --limit to see them.".to_owned()));
    lines
}

fn overview_lines(Overview { totals, states, held_records, largest_keys, next_timers }: &Overview) -> Vec<String> {
    let (keys, timers, held) = (HumanCount(totals.keys), HumanCount(totals.timers), HumanCount(*held_records));
    let mut all = vec![format!("{keys} keys, {timers} timers, {held} held records, {}", HumanBytes(totals.bytes))];
    let mut section = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            all.extend([String::new(), format!("{title}\n{}", lines.join("\n"))]);
        }
    };
    let size = |bytes: u64| format!("{:>11}", HumanBytes(bytes).to_string());
    let states = states
        .iter()
        .map(|(name, held)| format!("{}  {name} ({} entries)", size(held.bytes), HumanCount(held.entries)));
    section("State", states.collect());
    section("Largest keys", largest_keys.iter().map(|key| format!("{}  {:?}", size(key.bytes), key.key)).collect());
    section(
        "Next timers",
        next_timers.iter().map(|next| format!("{}  key {:?}", describe(&next.timer), next.key)).collect(),
    );
    all
}

//! Turns a match into its row, with the plugin's `merge` or without one.

use std::io::Write;

use anyhow::Result;

use crate::job::Plan;
use crate::model::wire::Damaged;
use crate::model::{Extras, Header, InputId, MAIN, Payload, Record, Row, Subject};
use crate::shard::{Call, CallError, CallResult, Match, MatchRow, Merge, Merged};

const VERSION_HEADER: &str = "mortise-row-version";

pub enum Verdict<'a> {
    /// The row has passed [`Call::check_row`].
    Accepted(Row<'a>),
    Rejected,
    /// The rows match, but give no row.
    Withheld,
    /// The match has gone to `dead-letter`.
    Failed,
}

impl Verdict<'_> {
    /// Roughly the bytes that the match of these `rows` has taken reading, or adds to a commit.
    pub fn weight(&self, rows: &[Option<MatchRow<'_>>]) -> usize {
        let read = rows.iter().flatten().map(|row| row.value.len()).sum();
        if let Self::Accepted(row) = self { row.size().max(read) } else { read }
    }
}

pub struct JoinFunction {
    merge: Box<dyn Merge>,
    has_plugin: bool,
    /// Inputs of an inner join whose slots may be empty, since matches from before they were added lack them.
    pub required: Vec<usize>,
    headers: Headers,
}

impl JoinFunction {
    pub fn new(plan: &Plan, merge: Option<Box<dyn Merge>>) -> Self {
        let has_plugin = merge.is_some();
        Self {
            merge: merge.unwrap_or_else(|| Box::new(PlainRow::new(plan))),
            has_plugin,
            required: Vec::new(),
            headers: Headers::new(plan),
        }
    }

    pub fn has_plugin(&self) -> bool {
        self.has_plugin
    }

    /// The row has the key that `merge` gives it, or else `key`, or else the join key.
    pub fn shape<'a>(
        &'a mut self,
        call: &mut Call<'_>,
        matched: &Match<'_>,
        key: Option<&'a [u8]>,
    ) -> Result<Verdict<'a>> {
        if self.required.iter().any(|input| matched.rows[*input].is_none()) {
            return Ok(Verdict::Rejected);
        }
        let observations = call.observations();
        if matched.rows.iter().flatten().nth(1).is_some() {
            call.count_match();
        }
        if self.has_plugin {
            call.count_merge();
        }
        let outcome = match self.merge.merge(call, matched) {
            Ok(None) => return Ok(Verdict::Rejected),
            Ok(Some(merged)) if merged.withheld => return Ok(Verdict::Withheld),
            Ok(Some(merged)) => {
                let headers = self.headers.with(matched.row_version, &merged.headers);
                let key = merged.key.as_deref().or(key);
                let row = Row { output: &merged.output, key, payload: Payload::Value(&merged.value), headers };
                call.check_row(&Row { key: key.or(Some(call.key())), ..row }).map(|()| row)
            }
            Err(error) => Err(error),
        };
        match outcome {
            Ok(row) => Ok(Verdict::Accepted(row)),
            Err(CallError::Host(error)) => Err(error),
            Err(CallError::Failed(cause)) => {
                call.forget_observations(observations);
                let rows = matched.rows.iter().map(|row| row.map(|row| row.value.to_vec())).collect();
                call.fail_part(&cause, Subject::Match { key: call.key().to_vec(), rows })?;
                Ok(Verdict::Failed)
            }
        }
    }
}

/// Adds a row's version to its headers.
pub struct Headers {
    /// The version's header comes first. Empty in a job without Kafka, as files have no headers.
    list: Vec<Header>,
}

impl Headers {
    pub fn new(plan: &Plan) -> Self {
        Self { list: plan.kafka.iter().map(|_| (VERSION_HEADER.to_owned(), None)).collect() }
    }

    pub fn with<'a>(&'a mut self, version: Option<u64>, own: &'a [Header]) -> &'a [Header] {
        let (Some(version), Some((_, digits))) = (version, self.list.first_mut()) else { return own };
        let digits = digits.get_or_insert_default();
        digits.clear();
        write!(digits, "{version}").expect("a vector takes any write");
        self.list.truncate(1);
        self.list.extend_from_slice(own);
        &self.list
    }
}

/// The row of a join without a plugin: each input's record under that input's name.
pub struct PlainRow {
    /// Each input, with what goes before its record.
    openings: Vec<(InputId, String)>,
    row: Merged,
}

impl PlainRow {
    pub fn new(plan: &Plan) -> Self {
        let opening = |(index, name): (usize, String)| {
            format!("{}{}:", if index == 0 { '{' } else { ',' }, serde_json::Value::String(name))
        };
        let openings = plan.listed_names().into_iter().enumerate().map(opening);
        let openings = plan.listed_inputs().into_iter().zip(openings).collect();
        Self { openings, row: Merged { output: MAIN.to_owned(), ..Merged::default() } }
    }

    pub fn encode(&mut self, matched: &Match<'_>) -> &[u8] {
        let out = &mut self.row.value;
        out.clear();
        for (input, opening) in &self.openings {
            out.extend_from_slice(opening.as_bytes());
            out.extend_from_slice(matched.rows[input.index()].map_or(b"null", |row| row.value));
        }
        if let Some((start, end)) = matched.window {
            write!(out, r#","window_start":{},"window_end":{}"#, start.0, end.0).expect("a vector takes any write");
        }
        out.push(b'}');
        out
    }
}

impl Merge for PlainRow {
    fn merge(&mut self, _call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        self.encode(matched);
        Ok(Some(&self.row))
    }
}

/// The part of a record's extras that `merge` can ask for, and so is kept with its row.
pub fn lookups(record: &Record<'_>, job_has_lookups: bool) -> Result<Vec<u8>, Damaged> {
    if !job_has_lookups {
        return Ok(Vec::new());
    }
    Ok(Extras { lookups: Extras::decode(record.extras)?.lookups, ..Extras::default() }.encode())
}

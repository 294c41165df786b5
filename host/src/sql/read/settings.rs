//! `SET`.

use jiff::tz::TimeZone;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::expression::{self, Checked, Fault, syntax};
use crate::job::{self, suggest};
use crate::model::Millis;

const IDLE_TIMEOUT: &str = "table.exec.source.idle-timeout";
const STATE_TTL: &str = "table.exec.state.ttl";
const NAME: &str = "pipeline.name";
const TIME_ZONE: &str = "table.local-time-zone";
const MODE: &str = "execution.runtime-mode";
/// Settings that tune Flink and change no result.
const TUNING: &[&str] = &[
    "execution.checkpointing.",
    "jobmanager.",
    "parallelism.",
    "pipeline.",
    "restart-strategy",
    "sql-client.",
    "state.",
    "table.dml-sync",
    "table.dynamic-table-options.",
    "table.exec.sink.upsert-materialize",
    "table.exec.mini-batch.",
    "table.exec.resource.",
    "table.optimizer.",
    "taskmanager.",
];
/// Flink's spellings of each unit, less a plural's `s`.
const UNITS: [(&str, &[&str]); 5] = [
    ("ms", &["", "ms", "milli", "millisecond"]),
    ("s", &["s", "sec", "second"]),
    ("m", &["m", "min", "minute"]),
    ("h", &["h", "hour"]),
    ("d", &["d", "day"]),
];

#[derive(Default)]
pub struct Settings {
    pub idle_timeout: Option<Millis>,
    pub state_ttl: Option<Millis>,
    pub name: Option<String>,
    /// With its name, unless it is UTC.
    pub time_zone: Option<(String, TimeZone)>,
}

impl Settings {
    pub fn read(&mut self, parser: &mut Parser<'_>, warnings: &mut Vec<Fault>) -> Checked<()> {
        let line = syntax::line(parser);
        let key = text_until(parser, &Token::Eq);
        parser.expect_token(&Token::Eq)?;
        let value = syntax::take_text(parser).unwrap_or_else(|| text_until(parser, &Token::SemiColon));
        match key.as_str() {
            IDLE_TIMEOUT => self.idle_timeout = duration(&value, line)?,
            STATE_TTL => self.state_ttl = duration(&value, line)?,
            NAME => self.name = Some(value),
            TIME_ZONE if ["UTC", "GMT", "Etc/UTC"].contains(&value.as_str()) => self.time_zone = None,
            TIME_ZONE => {
                let unknown = || {
                    Fault::new(
                        line,
                        format!("'{value}' is no time zone; write one such as 'Asia/Shanghai' or 'GMT+08:00'"),
                    )
                };
                self.time_zone = Some((value.clone(), expression::time_zone(&value).ok_or_else(unknown)?));
            }
            MODE if value.eq_ignore_ascii_case("streaming") => {}
            MODE => {
                return Err(Fault::new(
                    line,
                    format!("'{MODE}' can only be 'streaming'; a job on files ends when they do"),
                ));
            }
            _ if TUNING.iter().any(|prefix| key.starts_with(prefix)) => {
                warnings.push(Fault::new(line, format!("'{key}' only tunes Flink, and has no effect here")));
            }
            _ => {
                let fix = suggest(&key, &[IDLE_TIMEOUT, STATE_TTL, NAME, TIME_ZONE, MODE]);
                return Err(Fault::new(line, format!("SET '{key}' is not supported; {fix}")));
            }
        }
        Ok(())
    }
}

/// Older scripts leave out the quotes, as in `SET table.exec.state.ttl=1h`.
fn text_until(parser: &mut Parser<'_>, end: &Token) -> String {
    let mut text = String::new();
    while ![end, &Token::SemiColon, &Token::EOF].contains(&&parser.peek_token_ref().token) {
        text += &syntax::take_text(parser).unwrap_or_else(|| parser.next_token().to_string());
    }
    text
}

/// Zero turns a setting off.
pub fn duration(text: &str, line: u64) -> Checked<Option<Millis>> {
    let lower = text.trim().to_lowercase();
    let (number, unit) =
        lower.split_at(lower.find(|character: char| !character.is_ascii_digit()).unwrap_or(lower.len()));
    let spellings = [unit.trim(), unit.trim().trim_end_matches('s')];
    let unit = spellings.iter().find_map(|spelling| UNITS.iter().find(|(_, known)| known.contains(spelling)));
    match unit.and_then(|(unit, _)| job::parse_duration(&format!("{number}{unit}")).ok()) {
        Some(duration) => Ok((duration > Millis::ZERO).then_some(duration)),
        None => {
            Err(Fault::new(line, format!("'{text}' is not a duration; write one such as '30 s', '10 min' or '1 h'")))
        }
    }
}

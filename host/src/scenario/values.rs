//! A scenario's TOML values as the bytes that a rule sees.

use anyhow::Result;
use toml::de::DeValue;

use crate::job::Setting;
use crate::model::{TimeDomain, Timer};

/// Text stands for itself, so that it can hold any JSON, null and long numbers included. Any other
/// value becomes JSON.
pub(super) fn content(setting: Setting<'_>) -> Result<String> {
    setting.value.as_str().map_or_else(|| json(setting), |text| Ok(text.to_owned()))
}

pub(super) fn json(setting: Setting<'_>) -> Result<String> {
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    Ok(match setting.value {
        DeValue::String(text) => quote(text),
        DeValue::Datetime(time) => quote(&time.to_string()),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Integer(_) => setting.number(i64::MIN..=i64::MAX)?.to_string(),
        DeValue::Float(number) if number.as_str().ends_with(char::is_alphabetic) => {
            return Err(setting.error("is not a number that JSON has"));
        }
        DeValue::Float(number) => number.as_str().trim_start_matches('+').to_owned(),
        DeValue::Array(_) => {
            format!("[{}]", setting.items().into_iter().map(json).collect::<Result<Vec<_>>>()?.join(","))
        }
        DeValue::Table(_) => {
            let member = |member: Setting<'_>| Ok(format!("{}:{}", quote(member.name), json(member)?));
            let members = setting.section()?.settings().into_iter().map(member).collect::<Result<Vec<_>>>()?;
            format!("{{{}}}", members.join(","))
        }
    })
}

/// Reads each member of a table.
pub(super) fn members<T, C: FromIterator<(String, T)>>(
    table: Setting<'_>,
    read: impl Fn(Setting<'_>) -> Result<T>,
) -> Result<C> {
    table.section()?.settings().into_iter().map(|member| Ok((member.name.to_owned(), read(member)?))).collect()
}

/// Reads each item of a list, or a value that stands alone.
pub(super) fn each<T>(list: Setting<'_>, read: impl Fn(Setting<'_>) -> Result<T>) -> Result<Vec<T>> {
    list.items().into_iter().map(read).collect()
}

pub(super) fn timer(timer: Setting<'_>) -> Result<Timer> {
    let timer = timer.section()?.allow(&["at", "name", "clock"])?;
    let clocks = [("event-time", TimeDomain::EventTime), ("processing-time", TimeDomain::ProcessingTime)];
    Ok(Timer {
        domain: timer.read("clock", |clock| clock.choice(&clocks))?.unwrap_or(TimeDomain::EventTime),
        at: timer.require("at", "1000")?.time()?,
        name: timer.read("name", Setting::text)?.map(str::to_owned),
    })
}

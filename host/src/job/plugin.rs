//! `[plugin]`.

use anyhow::Result;
use serde_json::Value;
use toml::de::DeValue;

use super::PluginSpec;
use super::setting::Setting;

pub(super) fn read(setting: Setting<'_>) -> Result<PluginSpec> {
    let section = setting.section()?.allow(&["path", "config"])?;
    // A tenant uploads its component, so the path that served to build it means nothing here.
    let path = if section.document.tenant().is_some() { None } else { section.read("path", Setting::path)? };
    let config = section.read("config", object)?;
    Ok(PluginSpec { path, config: config.map_or_else(|| "{}".to_owned(), |config| config.to_string()) })
}

fn object(setting: Setting<'_>) -> Result<Value> {
    setting.section()?.settings().into_iter().map(|member| Ok((member.name, json(member)?))).collect()
}

fn json(setting: Setting<'_>) -> Result<Value> {
    Ok(match setting.value {
        DeValue::String(text) => Value::from(&**text),
        DeValue::Integer(_) => setting.number(i64::MIN..=i64::MAX)?.into(),
        DeValue::Float(number) => {
            let finite = number.as_str().parse().ok().and_then(serde_json::Number::from_f64);
            finite.ok_or_else(|| setting.error("must be a finite number, as JSON has no other"))?.into()
        }
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(_) => setting.items().into_iter().map(json).collect::<Result<_>>()?,
        DeValue::Table(_) => object(setting)?,
    })
}

//! `[join]`, and what it asks of the inputs.

use anyhow::Result;

use super::document::Section;
use super::setting::Setting;
use super::{Input, Join, JoinKind, JoinType, Selector, Window};
use crate::model::Millis;

const INTERVAL: &[&str] = &["lower", "upper", "lower-exclusive", "upper-exclusive"];
const WINDOW: &[&str] = &["window", "size", "slide", "offset", "gap", "allowed-lateness"];
const TTL: &[&str] = &["ttl"];
const TYPES: &[(&str, JoinType)] = &[
    ("inner", JoinType::Inner),
    ("left", JoinType::Left),
    ("right", JoinType::Right),
    ("full", JoinType::Full),
    ("semi", JoinType::Semi),
    ("anti", JoinType::Anti),
];
/// A record is matched once in each of its windows.
const MAX_WINDOWS_PER_RECORD: i64 = 100_000;

type KindReader = fn(Section<'_>) -> Result<JoinKind>;

/// Each kind with its options and their reader.
const KINDS: &[(&str, (&[&str], KindReader))] = &[
    ("interval", (INTERVAL, interval)),
    ("window", (WINDOW, window)),
    ("temporal", (&[], |_| Ok(JoinKind::Temporal))),
    ("regular", (TTL, |join| Ok(JoinKind::Regular { ttl: join.read("ttl", Setting::positive_duration)? }))),
    ("latest", (TTL, |join| Ok(JoinKind::Latest { ttl: join.read("ttl", Setting::positive_duration)? }))),
];

pub(super) fn read(setting: Setting<'_>, inputs: &[Input], input_sections: &[Section<'_>]) -> Result<Join> {
    let particular = [INTERVAL, WINDOW, TTL].concat();
    let section = setting.section()?.allow(&[&["kind", "type"], &particular[..]].concat())?;
    let kind_setting = section.require("kind", "\"interval\"")?;
    let (options, reader) = kind_setting.choice(KINDS)?;
    let name = kind_setting.text()?;
    let foreign: Vec<_> = particular.into_iter().filter(|option| !options.contains(option)).collect();
    section.refuse(&foreign, format!("does not apply to kind = {name:?}; remove it"))?;

    let kind = reader(section)?;
    let sides = section.read("type", |sides| sides.choice(TYPES))?.unwrap_or_default();
    let (is_latest, is_plain) =
        (matches!(kind, JoinKind::Latest { .. }), matches!(sides, JoinType::Inner | JoinType::Left));
    if (is_latest || kind == JoinKind::Temporal) && !is_plain {
        section.refuse(&["type"], format!("must be \"inner\" or \"left\" for kind = {name:?}"))?;
    }
    if sides == JoinType::Semi && !matches!(kind, JoinKind::Regular { .. }) {
        section.refuse(&["type"], "can be \"semi\" only for kind = \"regular\"")?;
    }
    let shares_key = kind == JoinKind::Regular { ttl: None }
        && is_plain
        && inputs.iter().all(|input| input.format.is_change_stream());
    if inputs.len() < 2 || (inputs.len() > 2 && !is_latest && !shares_key) {
        let needed = if is_latest { "two or more" } else { "exactly two" };
        return Err(kind_setting.error(format!("= {name:?} joins {needed} inputs, and the job has {}", inputs.len())));
    }
    for (input, section) in inputs.iter().zip(input_sections) {
        check_key(input, *section, &inputs[0])?;
        if !is_latest && !input.format.is_change_stream() {
            section.refuse(&["id"], "applies only to a `latest` join or a change stream; remove it")?;
        }
        if !is_latest && !matches!(kind, JoinKind::Regular { .. }) {
            section
                .refuse(&["version"], format!("does not apply to kind = {name:?}, which goes by time; remove it"))?;
        }
    }
    Ok(Join { kind, sides })
}

fn check_key(input: &Input, section: Section<'_>, first: &Input) -> Result<()> {
    let parts = |input: &Input| match &input.key {
        Selector::Fields(fields) => Some(fields.len()),
        Selector::Computed(expressions) => Some(expressions.len()),
        Selector::MessageKey | Selector::WholeRow | Selector::Natural => None,
    };
    match parts(input).zip(parts(first)) {
        Some((own, other)) if own != other => section.refuse(
            &["key", "key-expression"],
            format!("must have as many fields as that of `{}`, or nothing can match", first.name),
        ),
        _ => Ok(()),
    }
}

fn interval(section: Section<'_>) -> Result<JoinKind> {
    let bound = |name: &str, inward: i64| -> Result<Option<Millis>> {
        let exclusive = format!("{name}-exclusive");
        let Some(bound) = section.read(name, Setting::signed_duration)? else {
            return section.refuse(&[&exclusive], format!("needs `{name}`")).map(|()| None);
        };
        Ok(Some(if section.flag(&exclusive)? { Millis(bound.0 + inward) } else { bound }))
    };
    let (lower, upper) = (bound("lower", 1)?, bound("upper", -1)?);
    if lower.is_none() && upper.is_none() {
        return Err(section.error("an interval join needs `lower` and `upper`; with no bounds, use kind = \"regular\""));
    }
    if lower.zip(upper).is_some_and(|(lower, upper)| lower > upper) {
        section.refuse(&["upper"], "leaves no time after `lower`, so nothing can match; widen or swap the bounds")?;
    }
    Ok(JoinKind::Interval { lower, upper })
}

fn window(section: Section<'_>) -> Result<JoinKind> {
    let allowed_lateness = section.read("allowed-lateness", Setting::duration)?.unwrap_or_default();
    Ok(JoinKind::Window { window: windows(section)?, allowed_lateness })
}

pub(super) fn windows(section: Section<'_>) -> Result<Window> {
    let shape = section.require("window", "\"tumbling\"")?;
    let foreign: &[&str] = shape.choice::<&[&str]>(&[
        ("tumbling", &["slide", "gap"]),
        ("sliding", &["gap"]),
        ("session", &["size", "slide", "offset"]),
    ])?;
    let shape = shape.text()?;
    section.refuse(foreign, format!("does not apply to window = {shape:?}; remove it"))?;
    let length = |name| section.require(name, "\"1m\"")?.positive_duration();
    Ok(if shape == "session" {
        Window::Session { gap: length("gap")? }
    } else {
        let size = length("size")?;
        let slide = if shape == "sliding" { length("slide")? } else { size };
        if size.0 / slide.0 > MAX_WINDOWS_PER_RECORD {
            section
                .refuse(&["slide"], format!("puts a record in over {MAX_WINDOWS_PER_RECORD} windows; lengthen it"))?;
        }
        let offset = section.read("offset", Setting::signed_duration)?.unwrap_or_default();
        Window::Sliding { size, slide, offset: Millis(offset.0.rem_euclid(slide.0)) }
    })
}

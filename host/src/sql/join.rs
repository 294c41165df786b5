//! Finds the kind of join and its keys in the conditions, as Flink's planner does.

use super::clock::ClockSource;
use super::conditions::{self, KeyPair};
use super::relation::{Joined, Scan};
use crate::expression::{Checked, Expr, Fault};
use crate::job::{FieldPath, JoinKind, JoinType, Window};
use crate::model::Millis;

/// Takes from `joined.on` all that the kind and the keys express, and gives those.
pub fn plan(
    joined: &mut Joined<'_>,
    ttl: Option<Millis>,
    warnings: &mut Vec<Fault>,
) -> Checked<(JoinKind, [Vec<FieldPath>; 2])> {
    narrow(joined);
    let kind = if joined.as_of.is_some() {
        temporal(joined)?
    } else if let Some(window) = window(joined, warnings)? {
        window
    } else {
        interval(joined)?.unwrap_or(JoinKind::Regular { ttl })
    };
    let pairs = keys(joined, kind, warnings)?;
    Ok((kind, [0, 1].map(|side| pairs.iter().map(|pair| pair.fields[side].clone()).collect())))
}

/// Drops the outer rows that `WHERE` would drop anyway. In an inner join, `WHERE` is the same as `ON`.
fn narrow(joined: &mut Joined<'_>) {
    let may_lack = |input| !joined.filters.iter().any(|filter| conditions::fails_without(filter, input));
    let keeps_left = matches!(joined.sides, JoinType::Left | JoinType::Full) && may_lack(1);
    let keeps_right = matches!(joined.sides, JoinType::Right | JoinType::Full) && may_lack(0);
    joined.sides = match (keeps_left, keeps_right) {
        (true, true) => JoinType::Full,
        (true, false) => JoinType::Left,
        (false, true) => JoinType::Right,
        (false, false) => {
            joined.on.append(&mut joined.filters);
            JoinType::Inner
        }
    };
}

fn is_on_processing_time(scan: &Scan<'_>) -> bool {
    scan.clock.as_ref().is_some_and(|clock| clock.source == ClockSource::Reading)
}

fn temporal(joined: &Joined<'_>) -> Checked<JoinKind> {
    let [left, right] = &joined.scans;
    let problem = if is_on_processing_time(left) {
        "AS OF a PROCTIME() column is a lookup join, which a job file declares with [[lookup]]; see docs/from-flink.md"
    } else if !joined.as_of.as_ref().is_some_and(|time| left.is_time(time)) {
        "AS OF needs the column of the left table's WATERMARK"
    } else if right.table.watermark.is_none() || right.table.primary_key.is_empty() {
        "AS OF needs a versioned table: one with a PRIMARY KEY and a WATERMARK"
    } else if !right.filters.is_empty() || right.windows.is_some() || is_hopping(left) {
        "AS OF cannot go with a filter or window on the versioned table, nor with HOP; move a filter to ON"
    } else if matches!(joined.sides, JoinType::Right | JoinType::Full) {
        "AS OF goes only with JOIN and LEFT JOIN"
    } else {
        return Ok(JoinKind::Temporal);
    };
    Err(Fault::new(joined.line, format!("FOR SYSTEM_TIME {problem}")))
}

fn is_hopping(scan: &Scan<'_>) -> bool {
    scan.windows.is_some_and(|windows| windows.slide != windows.size)
}

fn window(joined: &mut Joined<'_>, warnings: &mut Vec<Fault>) -> Checked<Option<JoinKind>> {
    const FIX: &str = "add `AND a.window_start = b.window_start AND a.window_end = b.window_end` to ON";
    let [left, right] = &joined.scans;
    if let (Some(windows), true) = (left.windows, joined.on.iter().any(conditions::equates_windows)) {
        if right.windows != left.windows || is_on_processing_time(left) != is_on_processing_time(right) {
            return Err(Fault::new(
                joined.line,
                "a window join needs the same windows on both tables, and the same kind of time",
            ));
        }
        joined.on.retain(|condition| !conditions::equates_windows(condition));
        let window = Window::Sliding { size: windows.size, slide: windows.slide, offset: windows.offset };
        return Ok(Some(JoinKind::Window { window, allowed_lateness: Millis::ZERO }));
    }
    if is_hopping(left) || is_hopping(right) {
        let problem =
            "a HOP joined without its window columns would repeat each match for every window, and is not supported";
        return Err(Fault::new(joined.line, format!("{problem}; window both tables and {FIX}")));
    }
    if left.windows.is_some() && right.windows.is_some() {
        let problem = "two windowed tables are joined without their window columns, so rows of different windows match";
        warnings.push(Fault::new(joined.line, format!("{problem} and state is not freed as windows close; {FIX}")));
    }
    Ok(None)
}

/// With a bound on one side only, no row could ever be forgotten: that is a regular join.
fn interval(joined: &mut Joined<'_>) -> Checked<Option<JoinKind>> {
    let scans = &joined.scans;
    let bounds = || joined.on.iter().filter_map(|condition| conditions::time_bounds(condition, scans));
    let (lower, upper) = (bounds().filter_map(|(lower, _)| lower).max(), bounds().filter_map(|(_, upper)| upper).min());
    if lower.is_none() || upper.is_none() {
        return Ok(None);
    }
    if is_on_processing_time(&scans[0]) != is_on_processing_time(&scans[1]) {
        return Err(Fault::new(joined.line, "an interval join cannot mix PROCTIME() with event time"));
    }
    if lower > upper {
        return Err(Fault::new(
            joined.line,
            "no two times can meet these bounds, so nothing would match; check their order",
        ));
    }
    joined.on.retain(|condition| conditions::time_bounds(condition, scans).is_none());
    Ok(Some(JoinKind::Interval { lower, upper }))
}

fn keys(joined: &mut Joined<'_>, kind: JoinKind, warnings: &mut Vec<Fault>) -> Checked<Vec<KeyPair>> {
    let indexed = |(index, condition): (usize, &Expr)| Some((index, conditions::key_pair(condition, &joined.scans)?));
    let mut pairs: Vec<_> = joined.on.iter().enumerate().filter_map(indexed).collect();
    if kind == JoinKind::Temporal {
        let take = |name: &String| {
            let position = pairs.iter().position(|(_, pair)| pair.fields[1] == std::slice::from_ref(name));
            let missing = || {
                Fault::new(joined.line, format!("a temporal join's ON must equate the whole primary key; add `{name}`"))
            };
            position.map(|position| pairs.remove(position)).ok_or_else(missing)
        };
        pairs = joined.scans[1].table.primary_key.iter().map(take).collect::<Checked<_>>()?;
    } else if pairs.iter().any(|(_, pair)| pair.is_exact) {
        // The others stay conditions, and so are compared by value.
        pairs.retain(|(_, pair)| pair.is_exact);
    }
    if pairs.is_empty() {
        return Err(Fault::unsupported(joined.line, "a join without an equality between a column of each table"));
    }
    if let Some((_, pair)) = pairs.iter().find(|(_, pair)| !pair.is_exact) {
        let name = pair.fields[0].join(".");
        warnings.push(Fault::new(
            joined.line,
            format!("`{name}` is matched as it is spelled, so both tables must write it alike"),
        ));
    }
    for index in (0..joined.on.len()).rev().filter(|index| pairs.iter().any(|(taken, _)| taken == index)) {
        joined.on.remove(index);
    }
    Ok(pairs.into_iter().map(|(_, pair)| pair).collect())
}

//! Finds the kind of a join in its conditions, as Flink's planner does.

use super::conditions::{self, across, equated};
use super::group::INSTANT;
use super::stage::{Aggregate, Input, Join, Keep, Operator, Origin, Stage, Time, of_input, substitute};
use super::time::is_tumbling;
use crate::expression::{Checked, Expr, Fault, Op, Part, Type};
use crate::job::{JoinKind, JoinType, Window};
use crate::model::Millis;
use crate::sql::read::Settings;

pub struct Joining<'s, 'a> {
    line: u64,
    pub join: &'s mut Join,
    pub inputs: &'s mut [Input<'a>],
    settings: &'s Settings,
    pub warnings: &'s mut Vec<Fault>,
}

/// Takes from the join's `on` all that the kind and the keys express.
pub fn decide(
    stage: &mut Stage<'_>,
    settings: &Settings,
    is_whole_job: bool,
    warnings: &mut Vec<Fault>,
) -> Checked<()> {
    let as_first_released = is_whole_job && stage.inputs.iter().all(|input| input.scan().is_some());
    let version_key = read_versions_directly(stage)?;
    let Stage { line, operator: Operator::Join(join), inputs, .. } = stage else { return Ok(()) };
    let mut joining = Joining { line: *line, join, inputs, settings, warnings };
    joining.join.kind = match joining.join.as_of.take() {
        Some(time) => joining.temporal(&time, version_key.is_some())?,
        None => match joining.window()? {
            Some(window) => window,
            None => joining.interval()?.unwrap_or(JoinKind::Regular { ttl: settings.state_ttl }),
        },
    };
    joining.refuse_changes()?;
    joining.keys(version_key, as_first_released)
}

/// The key of a temporal join's versions. A view of each key's last row gives way to the rows that it is made of.
fn read_versions_directly(stage: &mut Stage<'_>) -> Checked<Option<Vec<Expr>>> {
    let Operator::Join(join @ Join { as_of: Some(_), .. }) = &mut stage.operator else { return Ok(None) };
    let right = &mut stage.inputs[1];
    join.on.extend(right.filters.drain(..).map(|filter| of_input(&filter, 1)));
    let view = match &mut right.origin {
        Origin::Table(scan) => {
            let column = |name: &String| {
                scan.table
                    .fields()
                    .find(|(_, own, _)| own == name)
                    .map(|(at, _, ty)| Expr::read(1, Part::Column(at), ty.clone()))
            };
            let time = scan.clock.as_ref().map(|clock| clock.value.clone());
            let key = Vec::from_iter(scan.table.primary_key.iter().filter_map(column));
            return Ok(time.and_then(|time| right.go_by(&time)).map(|_| key).filter(|key| !key.is_empty()));
        }
        Origin::Stage(view) => view,
    };
    let Operator::Aggregate(Aggregate { by, keep: Some(Keep { is_last: true, order, .. }), window: None }) =
        &view.operator
    else {
        return Ok(None);
    };
    let [(time, _)] = &order[..] else { return Ok(None) };
    if view.inputs[0].changes() || view.inputs[0].go_by(time).is_none() {
        return Ok(None);
    }
    let (key, columns) = (Vec::from_iter(by.iter().map(|term| of_input(term, 1))), &mut view.columns);
    columns.values_mut().for_each(|value| *value = of_input(value, 1));
    for value in stage.columns.values_mut().chain(&mut stage.filters).chain(&mut join.on) {
        let inlined = substitute(value, |input, position| (input == 1).then(|| &columns.0[position].value))?;
        // A column that the view computes is still null where the version is missing.
        let outlives = conditions::is_null_without(value, 1) && !conditions::is_null_without(&inlined, 1);
        *value = if outlives { inlined.only_if(Expr::read(1, Part::Present, Type::Boolean)) } else { inlined };
    }
    join.on.extend(view.filters.iter().map(|filter| of_input(filter, 1)));
    *right = view.inputs.remove(0);
    Ok(Some(key))
}

impl Joining<'_, '_> {
    pub fn fault(&self, message: impl std::fmt::Display) -> Fault {
        Fault::new(self.line, message)
    }

    /// Whether the two are counted alike.
    fn are_alike(&self, left: Time, right: Time) -> bool {
        left.is_processing == right.is_processing
            && (left.is_zoned == right.is_zoned || self.settings.time_zone.is_none())
    }

    fn temporal(&mut self, time: &Expr, has_versions: bool) -> Checked<JoinKind> {
        let left = self.inputs[0].go_by(time);
        let is_hopping = self.inputs[0].windows.as_ref().is_some_and(|windows| !is_tumbling(windows.window));
        let problem = match (left, self.inputs[1].time.as_ref()) {
            (None, _) => "AS OF needs the column of the left table's WATERMARK",
            _ if !has_versions => {
                "AS OF needs a versioned table: one with a PRIMARY KEY and a WATERMARK, or a view of each key's last row by its time attribute"
            }
            (Some(left), Some((_, right))) if !self.are_alike(left, *right) => {
                "AS OF needs the same type of time on both tables"
            }
            _ if self.inputs[1].windows.is_some() || is_hopping => {
                "AS OF cannot go with a window on the versioned table, nor with HOP"
            }
            _ if self.join.sides.outer()[1] => "AS OF goes only with JOIN and LEFT JOIN",
            _ => return Ok(JoinKind::Temporal),
        };
        Err(self.fault(format!("FOR SYSTEM_TIME {problem}")))
    }

    fn window(&mut self) -> Checked<Option<JoinKind>> {
        const FIX: &str = "add `AND a.window_start = b.window_start AND a.window_end = b.window_end` to ON";
        let [left, right] = [0, 1].map(|side| self.inputs[side].windows.as_ref().map(|windows| windows.window));
        let equates_windows = |condition: &Expr| {
            let edges = equated(condition).map(|(left, right)| (&left.op, &right.op));
            matches!(edges, Some((Op::Read(0, left), Op::Read(1, right))) if left == right && left.is_of_window())
        };
        // The same rows come of a semi join that keeps its state.
        let may_close = self.join.sides != JoinType::Semi;
        let window = match left {
            Some(window @ Window::Sliding { .. }) if may_close && self.join.on.iter().any(equates_windows) => {
                let times = self.inputs[0].time.as_ref().zip(self.inputs[1].time.as_ref());
                if right != left || times.is_some_and(|((_, left), (_, right))| !self.are_alike(*left, *right)) {
                    return Err(
                        self.fault("a window join needs the same windows on both tables, and the same kind of time")
                    );
                }
                self.join.on.retain(|condition| !equates_windows(condition));
                Some(window)
            }
            _ if [left, right].iter().flatten().any(|window| !is_tumbling(*window)) => {
                let problem = "a HOP joined without its window columns would repeat each match for every window, and neither that nor a SESSION is supported";
                return Err(self.fault(format!("{problem}; group the rows first, or window both tables and {FIX}")));
            }
            _ => may_close.then(|| self.earlier_windows(left.xor(right))).flatten(),
        };
        if window.is_none() && left.is_some() && right.is_some() {
            let problem =
                "two windowed tables are joined without their window columns, so rows of different windows match";
            let advice = if may_close {
                format!("{problem} and state is not freed as windows close; {FIX}")
            } else {
                "EXISTS and IN keep the rows of every window; set 'table.exec.state.ttl'".to_owned()
            };
            self.warnings.push(self.fault(advice));
        }
        window
            .map(|window| Ok(JoinKind::Window { window: self.in_utc(window)?, allowed_lateness: Millis::ZERO }))
            .transpose()
    }

    /// The windows in which the rows of earlier windows meet, if their ends are equated. One side may have its `own`.
    fn earlier_windows(&mut self, own: Option<Window>) -> Option<Window> {
        let time_at = |input: &Input<'_>, end: &Expr| match &input.windows {
            Some(_) => input
                .time
                .as_ref()
                .map(|(_, time)| *time)
                .filter(|_| own.is_some() && matches!(end.op, Op::Read(_, Part::WindowEnd))),
            None => input.window_ending_at(end),
        };
        let ends = |condition: &Expr| {
            let (left, right) = equated(condition)?;
            let times = (time_at(&self.inputs[0], left)?, time_at(&self.inputs[1], right)?);
            self.are_alike(times.0, times.1).then(|| [(of_input(left, 0), times.0), (of_input(right, 0), times.1)])
        };
        for (input, end) in self.join.on.iter().find_map(ends)?.into_iter().enumerate() {
            self.inputs[input].time.get_or_insert(end);
        }
        Some(own.unwrap_or(INSTANT))
    }

    /// A join's windows are fixed in UTC, so the zone's offset must always move them alike.
    fn in_utc(&self, window: Window) -> Checked<Window> {
        let is_zoned = self.inputs[0].time.as_ref().is_some_and(|(_, time)| time.is_zoned);
        let (Window::Sliding { size, slide, offset }, Some((name, zone)), true) =
            (window, &self.settings.time_zone, is_zoned)
        else {
            return Ok(window);
        };
        /// The start of 2020.
        const SINCE: jiff::Timestamp = jiff::Timestamp::constant(1_577_836_800, 0);
        let moved = |by: jiff::tz::Offset| Millis((offset.0 - i64::from(by.seconds()) * 1000).rem_euclid(slide.0));
        let offset = moved(zone.to_offset(SINCE));
        if zone.following(SINCE).take(40).any(|change| moved(change.offset()) != offset) {
            return Err(self.fault(format!("the clocks of {name} change, which moves windows of this length; group each table by its windows first, or use a fixed offset such as 'GMT+01:00'")));
        }
        Ok(Window::Sliding { size, slide, offset })
    }

    /// The two time attributes that it compares, and the least and the most that the right may exceed the left by.
    fn bounds<'c>(&self, condition: &'c Expr) -> Option<([&'c Expr; 2], [Option<Millis>; 2])> {
        let (left, comparison, right) = across(condition)?;
        let [(left, before), (right, after)] = [left, right].map(unshifted);
        self.inputs[0].time_of(left).and(self.inputs[1].time_of(right))?;
        let (difference, strict) = (before.saturating_sub(after), i64::from(!comparison.equal));
        let bounds = [
            (!comparison.greater).then(|| Millis(difference.saturating_add(strict))),
            (!comparison.less).then(|| Millis(difference.saturating_sub(strict))),
        ];
        bounds.iter().any(Option::is_some).then_some(([left, right], bounds))
    }

    /// With a bound on one side only, no row could ever be forgotten: that is a regular join.
    fn interval(&mut self) -> Checked<Option<JoinKind>> {
        let all = Vec::from_iter(self.join.on.iter().map(|condition| self.bounds(condition)));
        let of_pair = |times: [&Expr; 2]| {
            let own = || all.iter().flatten().filter(|(other, _)| *other == times).map(|(_, bounds)| bounds);
            own().filter_map(|bounds| bounds[0]).max().zip(own().filter_map(|bounds| bounds[1]).min())
        };
        let found = all.iter().flatten().find_map(|(times, _)| Some((*times, of_pair(*times)?)));
        let Some((times, (lower, upper))) = found.filter(|_| self.join.sides != JoinType::Semi) else {
            return Ok(None);
        };
        let (Some(left), Some(right)) = (self.inputs[0].time_of(times[0]), self.inputs[1].time_of(times[1])) else {
            return Ok(None);
        };
        if left.is_processing != right.is_processing {
            return Err(self.fault("an interval join cannot mix PROCTIME() with event time"));
        }
        if !self.are_alike(left, right) {
            return Err(
                self.fault("an interval join cannot mix TIMESTAMP with TIMESTAMP_LTZ outside UTC; declare both alike")
            );
        }
        if lower > upper {
            return Err(self.fault("no two times can meet these bounds, so nothing would match; check their order"));
        }
        let mut is_bound =
            Vec::from_iter(all.iter().map(|own| own.is_some_and(|(other, _)| other == times))).into_iter();
        for (input, time) in self.inputs.iter_mut().zip(times.map(Expr::clone)) {
            input.go_by(&time);
        }
        self.join.on.retain(|_| is_bound.next() == Some(false));
        Ok(Some(JoinKind::Interval { lower: Some(lower), upper: Some(upper) }))
    }

    fn refuse_changes(&self) -> Checked<()> {
        match (self.join.kind, self.inputs.iter().position(Input::changes)) {
            (JoinKind::Regular { .. }, _) | (_, None) | (JoinKind::Temporal, Some(1)) => Ok(()),
            (kind, Some(side)) => {
                let name =
                    self.inputs[side].scan().map_or("a side".to_owned(), |scan| format!("`{}`", scan.table.name.value));
                Err(self.fault(format!(
                    "{name} has updates and deletes, which this {} join cannot take; use a regular join",
                    kind.name()
                )))
            }
        }
    }
}

/// What is shifted, and by how much.
fn unshifted(mut expr: &Expr) -> (&Expr, i64) {
    let mut total = 0_i64;
    while let Op::Shift(by) = expr.op {
        (expr, total) = (&expr.args[0], total.saturating_add(by.0));
    }
    (expr, total)
}

//! Time attributes: the columns that hold the time that a row has between stages.

use super::group::INSTANT;
use super::stage::{Aggregate, Input, Join, Operator, Origin, Stage, Time, for_input, of_input};
use crate::expression::{Checked, Expr, Fault, Op, Part};
use crate::job::{JoinKind, Window};
use crate::model::Millis;

const PROCESSING: Time = Time { is_processing: true, is_zoned: true };

impl<'a> Input<'a> {
    /// The stage before, and its expression for this column.
    fn behind(&self, expr: &Expr) -> Option<(&Stage<'a>, &Expr)> {
        let (Op::Read(_, Part::Column(position)), producer) = (&expr.op, self.producer()?) else { return None };
        Some((producer, producer.columns.0[*position].value.as_ref().ok()?))
    }

    /// Which kind of time attribute it is, if it can be this input's.
    pub fn time_of(&self, expr: &Expr) -> Option<Time> {
        let (expr, event) = (&of_input(expr, 0), Time { is_processing: false, is_zoned: expr.ty.is_zoned() });
        match (&self.time, &self.origin, &expr.op) {
            (_, _, Op::Read(_, Part::Proctime)) => Some(PROCESSING),
            (Some((taken, time)), ..) => (taken == expr).then_some(*time),
            (None, Origin::Table(scan), _) => {
                scan.clock.as_ref().filter(|clock| clock.out_of_order.is_some() && clock.value == *expr).map(|_| event)
            }
            (None, Origin::Stage(rule), Op::Read(_, Part::Rowtime)) => {
                rule.inputs[0].time.as_ref().map(|(_, time)| *time)
            }
            _ => self.behind(expr).and_then(|(producer, value)| producer.time_of(value)),
        }
    }

    /// Has the records carry this time attribute as their time.
    pub fn go_by(&mut self, expr: &Expr) -> Option<Time> {
        let time = self.time_of(expr)?;
        let value = self.behind(expr).map(|(_, value)| value.clone());
        if let (Origin::Stage(producer), Some(value)) = (&mut self.origin, value) {
            producer.go_by(&value);
        }
        self.time = Some((of_input(expr, 0), time));
        Some(time)
    }

    /// The kind of time of the earlier stage's windows, if it is their end.
    pub fn window_ending_at(&self, expr: &Expr) -> Option<Time> {
        let (producer, value) = self.behind(expr)?;
        let Op::Read(input, part) = value.op else { return None };
        let own = &producer.inputs[input];
        let is_end =
            part == Part::WindowEnd || producer.window() == Some(INSTANT) && own.window_ending_at(value).is_some();
        own.time
            .as_ref()
            .map(|(_, time)| *time)
            .filter(|_| is_end && producer.window().is_some() && producer.always_has(input))
    }
}

impl Stage<'_> {
    pub fn window(&self) -> Option<Window> {
        match &self.operator {
            Operator::Aggregate(aggregate) => aggregate.window,
            Operator::Join(Join { kind: JoinKind::Window { window, .. }, .. }) => Some(*window),
            _ => None,
        }
    }

    /// Whether it is `PROCTIME()`, here or in an earlier stage.
    pub fn is_processing_time(&self, expr: &Expr) -> bool {
        match expr.op {
            Op::Read(_, Part::Proctime) => true,
            Op::Read(input, _) => {
                self.inputs[input].behind(expr).is_some_and(|(producer, value)| producer.is_processing_time(value))
            }
            Op::OfInput => expr.args.iter().all(|arg| self.is_processing_time(arg)),
            // As an outer join leaves it.
            Op::Case => matches!(expr.args[0].op, Op::Read(_, Part::Present)) && self.is_processing_time(&expr.args[1]),
            _ => false,
        }
    }

    fn time_of(&self, expr: &Expr) -> Option<Time> {
        if self.is_processing_time(expr) {
            return Some(PROCESSING);
        }
        if self.retracts() {
            return None;
        }
        if let (Some(input), Some(_)) = (last_instant_of_window(expr), self.window()) {
            return self.inputs[input].time.as_ref().map(|(_, time)| *time).filter(|_| self.always_has(input));
        }
        if expr.op == Op::OfInput {
            let mut times = self.inputs.iter().zip(&expr.args).map(|(input, arg)| input.time_of(arg));
            return times.next()?.filter(|first| times.all(|time| time == Some(*first)));
        }
        let Op::Read(input, _) = expr.op else { return None };
        let own = &self.inputs[input];
        let keeps_time = match &self.operator {
            _ if self.window() == Some(INSTANT) => {
                return own.behind(expr).and_then(|(producer, value)| producer.time_of(value));
            }
            Operator::Select(_) => true,
            Operator::Join(join) => match join.kind {
                JoinKind::Interval { .. } => self.always_has(input) && join.row_time.is_none_or(|taken| taken == input),
                kind => kind == JoinKind::Temporal && input == 0,
            },
            Operator::Aggregate(Aggregate { keep, window, .. }) => keep.is_some() && window.is_none(),
            Operator::Rule(_) => false,
        };
        own.time_of(expr).filter(|_| keeps_time)
    }

    fn go_by(&mut self, expr: &Expr) {
        match (&mut self.operator, &expr.op) {
            (_, Op::Read(_, Part::Proctime)) => {}
            (Operator::Join(join), Op::Read(input, _)) if matches!(join.kind, JoinKind::Interval { .. }) => {
                join.row_time = Some(*input)
            }
            (Operator::Select(_) | Operator::Aggregate(Aggregate { window: None, .. }), _) => {
                self.inputs
                    .iter_mut()
                    .enumerate()
                    .for_each(|(position, input)| _ = input.go_by(&for_input(expr, position)));
            }
            _ => {}
        }
    }
}

/// The input whose `window_time` it is.
fn last_instant_of_window(expr: &Expr) -> Option<usize> {
    match (&expr.op, &expr.args[..]) {
        (Op::Cast, [local]) if expr.ty.is_zoned() && !local.ty.is_zoned() => last_instant_of_window(local),
        (Op::Shift(Millis(-1)), [Expr { op: Op::Read(input, Part::WindowEnd), .. }]) => Some(*input),
        _ => None,
    }
}

pub fn check_windows(input: &mut Input<'_>) -> Checked<()> {
    let Some((time, line)) = input.windows.as_ref().map(|windows| (windows.time.clone(), windows.line)) else {
        return Ok(());
    };
    let fix = match &input.origin {
        Origin::Table(_) => "declare a WATERMARK for it in its table",
        Origin::Stage(_) => {
            "it needs a WATERMARK, and is lost in a regular join, in GROUP BY and on an outer join's missing side"
        }
    };
    input
        .go_by(&time)
        .map(drop)
        .ok_or_else(|| Fault::new(line, format!("the window's column is not a time attribute; {fix}")))
}

/// Where the stage has no windows, an input's own must give each record one.
pub fn check_own_windows(stage: &Stage<'_>) -> Checked<()> {
    let mut own = stage.inputs.iter().filter(|_| stage.window().is_none()).filter_map(|input| input.windows.as_ref());
    match own.find(|windows| !is_tumbling(windows.window)) {
        Some(windows) => Err(Fault::new(
            windows.line,
            "a HOP or a SESSION is supported only with GROUP BY window_start, window_end, or a HOP in a window join; add that",
        )),
        None => Ok(()),
    }
}

pub fn is_tumbling(window: Window) -> bool {
    matches!(window, Window::Sliding { size, slide, .. } if size == slide)
}

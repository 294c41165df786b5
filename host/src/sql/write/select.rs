//! A stage's `[select]`, with its `[join]` or its `[aggregate]`.

use toml_edit::{Array, InlineTable, Item, Table as Toml, value};

use super::reading::{Reading, columns_read};
use super::sink::Sink;
use super::{connector, one_or_list, optional, section};
use crate::expression::syntax::quote;
use crate::expression::{self, Checked, Expr, Op, Part, Type};
use crate::job::{JoinKind, Window};
use crate::model::Millis;
use crate::sql::plan::{Aggregate, Join, Operator, Stage, field, for_input, is_early, of_input};
use crate::sql::read::Settings;

pub struct SelectWriter<'s, 'a> {
    pub stage: &'s Stage<'a>,
    pub inputs: &'s [Reading<'s, 'a>],
    pub sink: &'s Sink,
    pub settings: &'s Settings,
    /// State from the first release holds rows that the inputs' `where` now drops.
    pub repeats_filters: bool,
}

impl SelectWriter<'_, '_> {
    pub fn write(&self, rule: &mut Toml) -> Checked<()> {
        let (stage, sink) = (self.stage, self.sink);
        let (mut filters, mut own) = (stage.filters.clone(), Vec::new());
        filters.extend(sink.discards.then(|| Expr::boolean(false)));
        match &stage.operator {
            Operator::Join(join) => {
                rule["join"] = self.join(join);
                own.push(("on", self.all(join.on.clone())));
                let required =
                    (1..stage.inputs.len()).filter(|input| !join.optional.is_empty() && !join.optional.contains(input));
                filters.splice(..0, required.map(|input| Expr::read(input, Part::Present, Type::Boolean)));
            }
            Operator::Aggregate(aggregate) => {
                rule["aggregate"] = self.aggregate(aggregate, std::mem::take(&mut filters))
            }
            Operator::Select(Some((unnest, on))) => {
                own.extend([
                    (if unnest.is_outer { "outer-unnest" } else { "unnest" }, value(self.print(&unnest.items))),
                    ("on", self.all(on.clone())),
                ]);
            }
            Operator::Select(None) | Operator::Rule(_) => {}
        }
        let from =
            self.inputs.iter().enumerate().map(|(position, input)| Ok((&input.name, self.from(position, &filters)?)));
        own.extend([
            ("where", if self.is_union() { Item::None } else { self.all(filters.clone()) }),
            ("key", optional((!sink.key.is_empty()).then(|| Array::from_iter(&sink.key)))),
            ("timestamp-format", optional(sink.style.iso_timestamps.then_some("iso-8601"))),
            ("plain-decimals", optional(sink.style.plain_decimals.then_some(true))),
            ("omit-nulls", optional(sink.style.omits_nulls.then_some(true))),
            ("function", self.function()),
            ("columns", if self.is_union() { Item::None } else { self.columns(Expr::clone) }),
            ("from", section(from.collect::<Checked<Vec<_>>>()?)),
        ]);
        rule["select"] = section(own);
        Ok(())
    }

    fn is_union(&self) -> bool {
        matches!(self.stage.operator, Operator::Select(_)) && self.inputs.len() > 1
    }

    fn print(&self, expr: &Expr) -> String {
        expression::print(expr, &|input, part, ty| self.inputs[input].spell(part, ty, &quote(&self.inputs[input].name)))
    }

    fn all(&self, conditions: Vec<Expr>) -> Item {
        optional(Expr::all(conditions).map(|all| self.print(&all)))
    }

    fn columns(&self, adapt: impl Fn(&Expr) -> Expr) -> Item {
        let used = self
            .stage
            .columns
            .0
            .iter()
            .filter_map(|column| Some((&column.name, value(self.print(&adapt(column.value.as_ref().ok()?))))));
        let mut columns = section(used);
        // A row may have no column, as for COUNT(*).
        columns.as_table_mut().into_iter().for_each(|table| table.set_implicit(false));
        columns
    }

    fn function(&self) -> Item {
        let mut calls = self.stage.expressions().flat_map(Expr::nodes);
        let Some(signature) =
            calls.find_map(|call| if let Op::Plugin(signature) = &call.op { Some(signature) } else { None })
        else {
            return Item::None;
        };
        let parameters = InlineTable::from_iter(signature.parameters.iter().map(|(name, ty)| (name, ty.to_string())));
        section([
            ("name", value(&signature.name)),
            ("parameters", value(parameters)),
            ("returns", value(signature.returns.to_string())),
        ])
    }

    /// `filters` are the stage's own.
    fn from(&self, position: usize, filters: &[Expr]) -> Checked<Item> {
        let (reading, input) = (&self.inputs[position], self.inputs[position].input);
        let here = input
            .filters
            .iter()
            .filter(|filter| self.repeats_filters || !is_early(filter))
            .map(|filter| of_input(filter, position));
        let of_union = |expr: &Expr| of_input(&for_input(expr, position), position);
        let here = Vec::from_iter(here.chain(filters.iter().filter(|_| self.is_union()).map(of_union)));
        let mut read = columns_read(self.stage.expressions().chain(&here), position);
        read.extend(columns_read(input.key.iter().filter(|part| field(part, input).is_some()), 0));
        let tumble =
            input.windows.as_ref().filter(|_| self.stage.window().is_none()).and_then(|windows| match windows.window {
                Window::Sliding { size, offset, .. } => Some((size, offset)),
                Window::Session { .. } => None,
            });
        let is_local = input.windows.as_ref().is_some_and(|windows| windows.time.ty.is_zoned())
            && self.settings.time_zone.is_some();
        let is_lenient =
            input.scan().map(|scan| connector::ignores_parse_errors(scan.table)).transpose()? == Some(true);
        Ok(section([
            ("where", self.all(here)),
            ("tumble", optional(tumble.map(|(size, _)| size.to_string()))),
            ("tumble-offset", optional(tumble.map(|(_, offset)| offset.to_string()))),
            ("local-windows", optional(is_local.then_some(true))),
            ("ignore-parse-errors", optional(is_lenient.then_some(true))),
            ("types", reading.types(&read)),
            ("columns", if self.is_union() { self.columns(of_union) } else { Item::None }),
        ]))
    }

    fn join(&self, join: &Join) -> Item {
        let sides = format!("{:?}", join.sides).to_lowercase();
        let lengths = match join.kind {
            JoinKind::Interval { lower, upper } => vec![("lower", length(lower)), ("upper", length(upper))],
            JoinKind::Window { window, .. } => window_options(window),
            JoinKind::Regular { ttl } => vec![("ttl", length(ttl))],
            _ => Vec::new(),
        };
        section([("kind", value(join.kind.name())), ("type", value(sides))].into_iter().chain(lengths))
    }

    fn aggregate(&self, Aggregate { by, keep, window }: &Aggregate, having: Vec<Expr>) -> Item {
        let term = |(term, descends): &(Expr, bool)| self.print(term) + if *descends { " DESC" } else { "" };
        let order = keep
            .as_ref()
            .filter(|keep| !keep.order.is_empty())
            .map(|keep| one_or_list(keep.order.iter().map(term).collect()));
        let options = [
            ("by", value(Array::from_iter(by.iter().map(|term| self.print(term))))),
            ("keep", optional(keep.as_ref().map(|keep| if keep.is_last { "last" } else { "first" }))),
            ("order-by", order.unwrap_or_default()),
            ("having", self.all(having)),
        ];
        section(
            options
                .into_iter()
                .chain(window.map_or_else(|| vec![("ttl", length(self.settings.state_ttl))], window_options)),
        )
    }
}

fn length(span: Option<Millis>) -> Item {
    optional(span.map(|span| span.to_string()))
}

fn window_options(window: Window) -> Vec<(&'static str, Item)> {
    match window {
        Window::Sliding { size, slide, offset } => vec![
            ("window", value(if slide == size { "tumbling" } else { "sliding" })),
            ("size", length(Some(size))),
            ("slide", length((slide != size).then_some(slide))),
            ("offset", length((offset != Millis::ZERO).then_some(offset))),
        ],
        Window::Session { gap } => vec![("window", value("session")), ("gap", length(Some(gap)))],
    }
}

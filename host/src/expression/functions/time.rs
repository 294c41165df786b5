use jiff::Span;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::{Arguments, BIGINT, Function, INT, TEXT, call, rewritten, strict, text, text_or_null, volatile};
use crate::expression::context::{to_local, to_utc};
use crate::expression::literal::MAX_INTERVAL_MILLIS;
use crate::expression::time_pattern::{TimePattern, parse_usual};
use crate::expression::value::truncate;
use crate::expression::{Checked, EPOCH, Expr, Fault, Op, Outcome, Type, Value, forms, millis_of, time_zone};
use crate::model::{Decimal, Millis, Timestamp};

const FIELDS: [&str; 16] = [
    "YEAR",
    "ISOYEAR",
    "QUARTER",
    "MONTH",
    "WEEK",
    "DAY",
    "DOY",
    "DOW",
    "ISODOW",
    "HOUR",
    "MINUTE",
    "SECOND",
    "MILLISECOND",
    "MICROSECOND",
    "NANOSECOND",
    "EPOCH",
];
const UNITS: [(&str, Length); 9] = [
    ("YEAR", Length::Months(12)),
    ("QUARTER", Length::Months(3)),
    ("MONTH", Length::Months(1)),
    ("WEEK", Length::Millis(WEEK_MILLIS)),
    ("DAY", Length::Millis(DAY_MILLIS)),
    ("HOUR", Length::Millis(3_600_000)),
    ("MINUTE", Length::Millis(60_000)),
    ("SECOND", Length::Millis(1000)),
    ("MILLISECOND", Length::Millis(1)),
];
const DAY_MILLIS: i64 = 86_400_000;
const WEEK_MILLIS: i64 = 7 * DAY_MILLIS;
const OUT_OF_RANGE: &str = "the result is outside the years -9999 to 9999";

#[derive(Clone, Copy)]
enum Length {
    Months(i64),
    Millis(i64),
}

pub(super) const FUNCTIONS: &[Function] = &[
    strict(
        "EXTRACT(unit FROM time)",
        "`YEAR`, `ISOYEAR`, `QUARTER`, `MONTH`, `WEEK`, `DAY`, `DOY`, `DOW`, `ISODOW`, `HOUR`, `MINUTE`, `SECOND`, `MILLISECOND`, `MICROSECOND`, `NANOSECOND` or `EPOCH`.",
        |args| {
            if FIELDS.contains(&args[0].as_text().unwrap_or_default()) {
                Ok(Type::BIGINT)
            } else {
                Err(unknown_unit(&FIELDS))
            }
        },
        extract,
    ),
    rewritten("YEAR(time)", "Its year.", |args| field("YEAR", args)),
    rewritten("QUARTER(time)", "From 1 to 4.", |args| field("QUARTER", args)),
    rewritten("MONTH(time)", "From 1 to 12.", |args| field("MONTH", args)),
    rewritten("WEEK(time)", "Its ISO week.", |args| field("WEEK", args)),
    rewritten("DAYOFYEAR(time)", "From 1 to 366.", |args| field("DOY", args)),
    rewritten("DAYOFMONTH(time)", "From 1 to 31.", |args| field("DAY", args)),
    rewritten("DAYOFWEEK(time)", "From 1 for Sunday to 7.", |args| field("DOW", args)),
    rewritten("HOUR(time)", "From 0 to 23.", |args| field("HOUR", args)),
    rewritten("MINUTE(time)", "From 0 to 59.", |args| field("MINUTE", args)),
    rewritten("SECOND(time)", "From 0 to 59.", |args| field("SECOND", args)),
    strict(
        "FLOOR(time TO unit)",
        "The start of its `YEAR`, `QUARTER`, `MONTH`, `WEEK` (a Sunday), `DAY`, `HOUR`, `MINUTE` or `SECOND`.",
        rounded_type,
        |a| round(a, false),
    ),
    strict("CEIL(time TO unit)", "The first such start that is not before it.", rounded_type, |a| round(a, true))
        .or(&["CEILING"]),
    rewritten("TIMESTAMPADD(unit, x, time)", "So many units later.", add),
    strict(
        "TIME_PLUS(unit, count, time)",
        "What `TIMESTAMPADD` and `time + count * INTERVAL …` compile to.",
        |args| unit(&args[0]).map(|_| args[2].ty.clone()),
        |a| later(a.moment(2), length(a.text(0)), a.integer(1)).map(Value::Moment).ok_or_else(|| OUT_OF_RANGE.into()),
    ),
    strict(
        "TIMESTAMPDIFF(unit, earlier, later)",
        "The whole units between the two.",
        |args| unit(&args[0]).and_then(|_| INT(args)),
        difference,
    ),
    strict("DATE_FORMAT(time, format)", "As text, by a Java pattern such as `'yyyy-MM-dd HH:mm'`.", TEXT, |a| {
        let offset = Offset::try_from(a.local_time(0).duration_since(a.moment(0))).unwrap_or(Offset::UTC);
        text(TimePattern::new(a.text(1))?.format(a.local_time(0), offset))
    }),
    strict("DATE_FORMAT(text, format)", "The same for a time that is text.", TEXT, |a| {
        let format = TimePattern::new(a.text(1))?;
        text_or_null(parse_usual(a.text(0)).map(|time| format.format(time, Offset::UTC)))
    }),
    strict(
        "TO_DATE(text, format?)",
        "The date, or null.",
        |_| Ok(Type::Date),
        |a| Ok(parse(a)?.map_or(Value::Null, |time| Value::Moment(time.start_of_day()))),
    ),
    strict(
        "TO_TIMESTAMP(text, format?)",
        "The `TIMESTAMP(3)`, or null.",
        |_| Ok(Type::MILLIS),
        |a| Ok(parse(a)?.map_or(Value::Null, |time| Value::Moment(truncate(time, 3)))),
    ),
    strict(
        "TO_TIMESTAMP_LTZ(epoch, digits?)",
        "The instant so many milliseconds after 1970; with 0, 6 or 9 digits, seconds, microseconds or nanoseconds.",
        instant_type,
        from_epoch,
    ),
    strict(
        "TO_TIMESTAMP_LTZ(text, format?, zone?)",
        "The instant at which a clock in the zone, or in UTC, shows that.",
        |_| Ok(Type::ZONED_MILLIS),
        |a| {
            let zone = zone(a.text_or(2, "UTC"))?;
            Ok(parse(a)?.map_or(Value::Null, |time| Value::Moment(truncate(to_utc(time, &zone), 3))))
        },
    ),
    strict(
        "UNIX_TIMESTAMP(text, format?)",
        "The seconds from 1970 to that local time; the least `BIGINT` if it is none.",
        BIGINT,
        |a| {
            let parsed = TimePattern::new(a.text_or(1, TimePattern::USUAL))?.parse(a.text(0));
            let in_utc =
                parsed.map(|(time, offset, _)| to_utc(time, &offset.map_or(a.context.zone.clone(), TimeZone::fixed)));
            Ok(Value::Integer(in_utc.map_or(i64::MIN, |time| millis_of(time) / 1000)))
        },
    ),
    strict("FROM_UNIXTIME(seconds, format?)", "The local time so many seconds after 1970, as text.", TEXT, |a| {
        let instant = jiff::Timestamp::from_second(a.double(0) as i64).map_err(|_| OUT_OF_RANGE)?;
        let (format, zone) = (TimePattern::new(a.text_or(1, TimePattern::USUAL))?, &a.context.zone);
        text(format.format(zone.to_datetime(instant), zone.to_offset(instant)))
    }),
    strict("CONVERT_TZ(text, zone, to_zone)", "A local time of one zone as that of another.", TEXT, |a| {
        let (format, from, to) = (TimePattern::new(TimePattern::USUAL)?, zone(a.text(1))?, zone(a.text(2))?);
        text_or_null(
            format.parse(a.text(0)).map(|(time, ..)| format.format(to_local(to_utc(time, &from), &to), Offset::UTC)),
        )
    }),
    volatile(
        "CURRENT_TIMESTAMP",
        "The instant at which the row is made.",
        |_| Ok(Type::ZONED_MILLIS),
        |_| Ok(Value::after(EPOCH, Timestamp::now().0)),
    )
    .or(&["NOW", "CURRENT_ROW_TIMESTAMP"]),
    rewritten("LOCALTIMESTAMP", "That as a local time.", |_| now_as(Type::MILLIS)),
    rewritten("CURRENT_DATE", "Its local date.", |_| now_as(Type::Date)),
    rewritten("CURRENT_TIME", "Its local time of day.", |_| now_as(Type::Time)).or(&["LOCALTIME"]),
    volatile("UNIX_TIMESTAMP()", "Its seconds since 1970.", BIGINT, |_| Ok(Value::Integer(Timestamp::now().0 / 1000))),
];

pub(super) fn zone(name: &str) -> Outcome<TimeZone> {
    time_zone(name)
        .ok_or_else(|| format!("'{name:.64}' is no time zone; write one such as 'Asia/Shanghai' or 'GMT+08:00'"))
}

fn now_as(ty: Type) -> Checked<Expr> {
    Ok(call("CURRENT_TIMESTAMP", Vec::new())?.cast(ty))
}

fn unknown_unit(known: &[&str]) -> Fault {
    Fault::new(0, format!("the unit must be one of {}", known.join(", ")))
}

fn unit(name: &Expr) -> Checked<(&'static str, Length)> {
    let name = name.as_text().unwrap_or_default().trim_end_matches('S');
    UNITS.into_iter().find(|(known, _)| *known == name).ok_or_else(|| unknown_unit(&UNITS.map(|(known, _)| known)))
}

fn length(name: &str) -> Length {
    UNITS
        .into_iter()
        .find(|(known, _)| *known == name.trim_end_matches('S'))
        .map_or(Length::Millis(1), |(_, length)| length)
}

fn field(name: &str, mut args: Vec<Expr>) -> Checked<Expr> {
    args.insert(0, Expr::text(name));
    call("EXTRACT", args)
}

fn extract(a: &Arguments<'_>) -> Outcome {
    let time = a.local_time(1);
    Ok(Value::Integer(match a.text(0) {
        "YEAR" => time.year().into(),
        "ISOYEAR" => time.iso_week_date().year().into(),
        "QUARTER" => ((time.month() + 2) / 3).into(),
        "MONTH" => time.month().into(),
        "WEEK" => time.iso_week_date().week().into(),
        "DAY" => time.day().into(),
        "DOY" => time.day_of_year().into(),
        "DOW" => time.weekday().to_sunday_one_offset().into(),
        "ISODOW" => time.weekday().to_monday_one_offset().into(),
        "HOUR" => time.hour().into(),
        "MINUTE" => time.minute().into(),
        "SECOND" => time.second().into(),
        "MILLISECOND" => time.millisecond().into(),
        "MICROSECOND" => (time.subsec_nanosecond() / 1000).into(),
        "NANOSECOND" => time.subsec_nanosecond().into(),
        _ => millis_of(time) / 1000,
    }))
}

/// A day that its new month lacks becomes that month's last.
fn later(time: DateTime, unit: Length, count: i64) -> Option<DateTime> {
    let span = match unit {
        Length::Months(months) => Span::new().try_months(months.checked_mul(count)?),
        Length::Millis(millis) => Span::new().try_milliseconds(millis.checked_mul(count)?),
    };
    time.checked_add(span.ok()?).ok()
}

/// A constant count of a fixed unit is a shift, which can bound a join.
fn add(args: Vec<Expr>) -> Checked<Expr> {
    let ((name, length), count, mut time) = (unit(&args[0])?, args[1].clone(), args[2].clone());
    if matches!(length, Length::Millis(..DAY_MILLIS)) && time.ty == Type::Date {
        time = time.cast(Type::Timestamp { precision: 6, zoned: false });
    }
    if let (Length::Millis(millis), Op::Literal(count), false) = (length, &count.op, time.ty == Type::Date)
        && let Some(shift) = count.exact().and_then(|count| count.times(&Decimal::new(millis, 0)).floor(0))
        && shift.saturating_abs() < MAX_INTERVAL_MILLIS
        && time.ty.is_time()
    {
        return Ok(forms::shift(time, Millis(shift)));
    }
    call("TIME_PLUS", vec![Expr::text(name), count, time])
}

fn difference(a: &Arguments<'_>) -> Outcome {
    let same_kind = a.ty(1).is_zoned() == a.ty(2).is_zoned();
    let [from, to] = [1, 2].map(|at| if same_kind { a.moment(at) } else { a.local_time(at) });
    let count = match length(a.text(0)) {
        Length::Millis(millis) => (millis_of(to) - millis_of(from)) / millis,
        Length::Months(unit) => {
            let (first, last) = (from.min(to), from.max(to));
            let months = months_of(last) - months_of(first);
            let whole =
                months - i64::from(later(first, Length::Months(1), months).is_none_or(|reached| reached > last));
            (if from <= to { whole } else { -whole }) / unit
        }
    };
    i32::try_from(count)
        .map(|count| Value::Integer(count.into()))
        .map_err(|_| format!("overflow: {count} does not fit INT; use a larger unit"))
}

/// Since the start of 1970.
fn months_of(time: DateTime) -> i64 {
    (i64::from(time.year()) - 1970) * 12 + i64::from(time.month()) - 1
}

fn rounded_type(args: &[Expr]) -> Checked<Type> {
    unit(&args[1]).map(|_| args[0].ty.clone())
}

fn round(a: &Arguments<'_>, upwards: bool) -> Outcome {
    let (time, unit) = (a.local_time(0), length(a.text(1)));
    let floor = match unit {
        Length::Months(months) => later(EPOCH, unit, months_of(time).div_euclid(months)),
        Length::Millis(millis) => {
            // 1970 began on a Thursday.
            let into = (millis_of(time) + if millis == WEEK_MILLIS { 4 * DAY_MILLIS } else { 0 }).rem_euclid(millis);
            later(truncate(time, 3), Length::Millis(-1), into)
        }
    };
    let rounded = floor.and_then(|floor| later(floor, unit, (upwards && floor < time).into())).ok_or(OUT_OF_RANGE)?;
    Ok(Value::Moment(match unit {
        _ if !a.ty(0).is_zoned() => rounded,
        // An hour that comes twice must stay the same one of the two.
        Length::Millis(..DAY_MILLIS) => a.moment(0).saturating_add(rounded.duration_since(time)),
        _ => to_utc(rounded, &a.context.zone),
    }))
}

/// By the pattern that the second argument gives, or else as usual.
fn parse(a: &Arguments<'_>) -> Outcome<Option<DateTime>> {
    let by_pattern = (a.values.len() > 1).then(|| TimePattern::new(a.text(1))).transpose()?;
    let whole = by_pattern.and_then(|pattern| pattern.parse(a.text(0))).filter(|(.., rest)| rest.is_empty());
    Ok(whole.map(|(time, ..)| time).or_else(|| parse_usual(a.text(0))))
}

fn instant_type(args: &[Expr]) -> Checked<Type> {
    match args.get(1).map_or(&Op::Literal(Value::Integer(3)), |digits| &digits.op) {
        Op::Literal(Value::Integer(digits @ 0..=9)) => {
            Ok(Type::Timestamp { precision: (*digits as u8).max(3), zoned: true })
        }
        _ => Err(Fault::new(0, "TO_TIMESTAMP_LTZ takes a constant from 0 to 9 for its digits")),
    }
}

fn from_epoch(a: &Arguments<'_>) -> Outcome {
    let whole = a.value(0).exact().and_then(|epoch| epoch.truncated());
    let nanos = whole.and_then(|whole| whole.checked_mul(10_i128.pow(9 - a.integer_or(1, 3) as u32)));
    let instant = nanos.and_then(|nanos| jiff::Timestamp::from_nanosecond(nanos).ok());
    Ok(instant.map_or(Value::Null, |instant| Value::Moment(Offset::UTC.to_datetime(instant))))
}

//! Java's patterns for dates and times, such as `yyyy-MM-dd HH:mm:ss`.

use std::fmt::Write;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::{Outcome, Type, Value};

const NUMBERS: &str = "yuMdDHhmsSQ";
const LETTERS: &str = "yuMdDHhmsSQaEXZ";

enum Piece {
    Text(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

pub(super) struct TimePattern(Vec<Piece>);

impl TimePattern {
    pub const USUAL: &str = "yyyy-MM-dd HH:mm:ss";

    pub fn new(pattern: &str) -> Outcome<Self> {
        let (mut pieces, mut characters, mut is_quoted) = (Vec::new(), pattern.chars().peekable(), false);
        while let Some(character) = characters.next() {
            match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => is_quoted = !is_quoted,
                _ if is_quoted || !(character.is_ascii_alphabetic() || character == '[') => {
                    pieces.push(Piece::Text(character))
                }
                _ if LETTERS.contains(character) => {
                    let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                    pieces.push(Piece::Field(character, count.min(9)));
                }
                _ => {
                    return Err(format!(
                        "the pattern '{pattern:.64}' has `{character}`; use the letters {LETTERS}, and put other text in quotes"
                    ));
                }
            }
        }
        Ok(Self(pieces))
    }

    pub fn format(&self, time: DateTime, offset: Offset) -> String {
        let mut text = String::new();
        for piece in &self.0 {
            let _ = match *piece {
                Piece::Text(character) => text.write_char(character),
                Piece::Field('M', count @ 3..) => {
                    write!(text, "{}", time.strftime(if count == 3 { "%b" } else { "%B" }))
                }
                Piece::Field('E', count) => write!(text, "{}", time.strftime(if count <= 3 { "%a" } else { "%A" })),
                Piece::Field('a', _) => write!(text, "{}", time.strftime("%p")),
                Piece::Field('S', count) => write!(text, "{:.count$}", format!("{:09}", time.subsec_nanosecond())),
                Piece::Field('X', _) if offset.is_zero() => text.write_char('Z'),
                Piece::Field(letter @ ('X' | 'Z'), count) => {
                    let (sign, minutes) = (if offset.is_negative() { '-' } else { '+' }, offset.seconds().abs() / 60);
                    match (letter, count, minutes / 60, minutes % 60) {
                        ('X', 1, hours, 0) => write!(text, "{sign}{hours:02}"),
                        ('X', 3.., hours, minutes) => write!(text, "{sign}{hours:02}:{minutes:02}"),
                        (.., hours, minutes) => write!(text, "{sign}{hours:02}{minutes:02}"),
                    }
                }
                Piece::Field(letter, count) => write!(text, "{:0count$}", number(time, letter, count)),
            };
        }
        text
    }

    /// Reads the start of the text, and also gives its offset and what is left.
    pub fn parse<'t>(&self, mut text: &'t str) -> Option<(DateTime, Option<Offset>, &'t str)> {
        let ([mut year, mut month, mut day, mut hour, mut minute, mut second, mut nanosecond], mut offset) =
            ([1970, 1, 1, 0, 0, 0, 0], None);
        let (mut afternoon, mut day_of_year) = (0, None);
        for (index, piece) in self.0.iter().enumerate() {
            match *piece {
                Piece::Text(character) => text = text.strip_prefix(character)?,
                Piece::Field('X' | 'Z', _) => {
                    let name = take(&mut text, 6, |byte| byte.is_ascii_digit() || b"Z+-:".contains(byte));
                    offset =
                        Some(if name == "Z" { Offset::UTC } else { super::time_zone(name)?.to_fixed_offset().ok()? });
                }
                Piece::Field(letter @ ('a' | 'E'), _) | Piece::Field(letter @ 'M', 3..) => {
                    let name = take(&mut text, 9, u8::is_ascii_alphabetic);
                    afternoon += if letter == 'a' && name.eq_ignore_ascii_case("PM") { 12 } else { 0 };
                    if letter == 'M' {
                        month = jiff::fmt::strtime::parse("%b", name.get(..3)?).ok()?.month()?.into();
                    }
                }
                Piece::Field(letter, count) => {
                    let abuts = matches!(self.0.get(index + 1), Some(Piece::Field(next, _)) if NUMBERS.contains(*next));
                    let digits = take(&mut text, if abuts { count } else { 9 }, u8::is_ascii_digit);
                    let number: i32 = digits.parse().ok()?;
                    match letter {
                        'y' | 'u' => year = if count == 2 { 2000 + number } else { number },
                        'M' => month = number,
                        'd' => day = number,
                        'D' => day_of_year = Some(i16::try_from(number).ok()?),
                        'H' => hour = number,
                        'h' => hour = number % 12,
                        'm' => minute = number,
                        's' => second = number,
                        'S' => nanosecond = number * 10_i32.pow(9 - digits.len() as u32),
                        _ => {}
                    }
                }
            }
        }
        let small = |number: i32| i8::try_from(number).ok();
        let date = Date::new(year.try_into().ok()?, small(month)?, small(day)?).ok()?;
        let date = day_of_year.map_or(Ok(date), |day| date.with().day_of_year(day).build()).ok()?;
        let hour = if hour < 12 { hour + afternoon } else { hour };
        Some((
            date.to_datetime(Time::new(small(hour)?, small(minute)?, small(second)?, nanosecond).ok()?),
            offset,
            text,
        ))
    }
}

fn number(time: DateTime, letter: char, count: usize) -> i16 {
    match letter {
        'y' | 'u' if count == 2 => time.year() % 100,
        'y' | 'u' => time.year(),
        'D' => time.day_of_year(),
        'Q' => ((time.month() + 2) / 3).into(),
        'M' => time.month().into(),
        'd' => time.day().into(),
        'H' => time.hour().into(),
        'h' => ((time.hour() + 11) % 12 + 1).into(),
        'm' => time.minute().into(),
        _ => time.second().into(),
    }
}

/// Takes up to `max` ASCII characters off the front.
fn take<'t>(text: &mut &'t str, max: usize, is_wanted: impl Fn(&u8) -> bool) -> &'t str {
    let taken;
    (taken, *text) = text.split_at(text.bytes().take(max).take_while(is_wanted).count());
    taken
}

/// A date, perhaps with a time: as SQL writes them, with or without leading zeros, or in ISO 8601.
pub(super) fn parse_usual(text: &str) -> Option<DateTime> {
    let text = Some(text.trim()).filter(|text| text.contains('-'))?;
    if let Some(Value::Moment(moment)) = Value::parse(text, &Type::Timestamp { precision: 9, zoned: false }) {
        return Some(moment);
    }
    ["y-M-d H:m:s.S", "y-M-d H:m:s", "y-M-d"].into_iter().find_map(|pattern| {
        let (moment, _, rest) = TimePattern::new(pattern).ok()?.parse(text)?;
        rest.is_empty().then_some(moment)
    })
}

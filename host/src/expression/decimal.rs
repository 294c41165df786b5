//! SQL's exact numbers, of up to 38 digits.

use std::cmp::Ordering;
use std::fmt;

/// `unscaled` ÷ 10^`scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub unscaled: i128,
    pub scale: u8,
}

impl Decimal {
    pub const MOST_DIGITS: u8 = 38;

    pub fn whole(number: i64) -> Self {
        Self { unscaled: number.into(), scale: 0 }
    }

    /// Rounds half away from zero. Gives `Some(None)` for a number with more than `precision` digits.
    pub fn parse(text: &str, precision: u8, scale: u8) -> Option<Option<Self>> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let written = || whole.bytes().chain(fraction.bytes());
        if written().next().is_none() || !written().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let zeros = written().take_while(|&byte| byte == b'0').count();
        let kept = whole.len() as i64 - zeros as i64 + i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale);
        if kept < 0 || zeros == whole.len() + fraction.len() {
            return Some(Some(Self { unscaled: 0, scale }));
        }
        if kept > precision.into() {
            return Some(None);
        }
        let mut digits = written().skip(zeros).map(|byte| i128::from(byte - b'0')).chain(std::iter::repeat(0));
        let truncated = digits.by_ref().take(kept as usize).fold(0, |sum, digit| sum * 10 + digit);
        let size = truncated + i128::from(digits.next() >= Some(5));
        Some(
            (size < power(precision))
                .then(|| Self { unscaled: if text.starts_with('-') { -size } else { size }, scale }),
        )
    }

    pub fn truncated(self) -> i128 {
        self.unscaled / power(self.scale)
    }

    /// The same number, with no zero at the end of its fraction.
    pub fn trimmed(mut self) -> Self {
        while self.scale > 0 && self.unscaled % 10 == 0 {
            self = Self { unscaled: self.unscaled / 10, scale: self.scale - 1 };
        }
        self
    }

    pub fn compare(self, other: Self) -> Ordering {
        // Bringing whole numbers to one scale could overflow. Fractions alone cannot.
        let scale = self.scale.max(other.scale);
        let parts =
            |number: Self| (number.truncated(), number.unscaled % power(number.scale) * power(scale - number.scale));
        parts(self).cmp(&parts(other))
    }

    /// As Flink's JSON format spells it: with no trailing zeros, so that 100.00 is `1E+2`.
    pub fn to_json(self) -> String {
        let digits = self.unscaled.unsigned_abs().to_string();
        let significant = digits.trim_end_matches('0');
        let exponent = digits.len() as i32 - 1 - i32::from(self.scale);
        let dropped = digits.len() - significant.len();
        if significant.is_empty() {
            return "0".to_owned();
        }
        if dropped <= self.scale.into() && exponent >= -6 {
            let dropped = dropped as u8;
            return Self { unscaled: self.unscaled / power(dropped), scale: self.scale - dropped }.to_string();
        }
        let (first, rest) = significant.split_at(1);
        let (sign, point) = (if self.unscaled < 0 { "-" } else { "" }, if rest.is_empty() { "" } else { "." });
        format!("{sign}{first}{point}{rest}E{exponent:+}")
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.scale == 0 {
            return self.unscaled.fmt(f);
        }
        let (size, unit) = (self.unscaled.abs(), power(self.scale));
        let sign = if self.unscaled < 0 { "-" } else { "" };
        write!(f, "{sign}{}.{:0width$}", size / unit, size % unit, width = self.scale.into())
    }
}

fn power(exponent: u8) -> i128 {
    10_i128.pow(exponent.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, precision: u8, scale: u8) -> Decimal {
        Decimal::parse(text, precision, scale).unwrap().unwrap()
    }

    #[test]
    fn reading_rounds_half_away_from_zero() {
        for (text, expected) in [
            ("1.005", "1.01"),
            ("-1.005", "-1.01"),
            ("1.00499999999999999999999999999999999999999999", "1.00"),
            ("0.005", "0.01"),
            ("0.0005", "0.00"),
            ("12e1", "120.00"),
            ("0e999999", "0.00"),
            ("1e-999999", "0.00"),
        ] {
            assert_eq!(read(text, 5, 2).to_string(), expected, "{text}");
        }
        for text in ["1000", "999.995", "1e999999"] {
            assert_eq!(Decimal::parse(text, 5, 2), Some(None), "{text}");
        }
        for text in ["", ".", "1,5", "1e", "--1"] {
            assert_eq!(Decimal::parse(text, 5, 2), None, "{text}");
        }
    }

    #[test]
    fn numbers_of_far_apart_scales_compare_exactly() {
        let nines = "9".repeat(38);
        let ascending = [
            read(&format!("-{nines}"), 38, 0),
            read("-0.5", 2, 1),
            read(&format!("0.{nines}"), 38, 38),
            read(&nines, 38, 0),
        ];
        assert!(ascending.windows(2).all(|pair| pair[0].compare(pair[1]).is_lt()));
        assert!(read("1.50", 3, 2).compare(read("1.5", 2, 1)).is_eq());
    }

    #[test]
    fn json_is_spelled_as_javas_big_decimal_does() {
        for (text, json) in [
            ("83.80", "83.8"),
            ("7", "7"),
            ("100", "1E+2"),
            ("-1250", "-1.25E+3"),
            ("0.000001", "0.000001"),
            ("0.00000012", "1.2E-7"),
            ("0", "0"),
        ] {
            assert_eq!(read(text, 20, 10).to_json(), json);
        }
    }
}

//! Exact numbers: SQL's decimals, and timestamps and versions with more digits than a machine number has.

use std::fmt;

pub use bigdecimal::RoundingMode;
use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, ToPrimitive, Zero};

/// Reading takes time in proportion to the square of the length.
const MAX_TEXT_BYTES: usize = 4096;

/// Compares by value, so that 1.50 equals 1.5.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal(BigDecimal);

impl Decimal {
    /// The precision of SQL's widest `DECIMAL`.
    pub const MAX_DIGITS: u8 = 38;

    /// `unscaled` ÷ 10^`scale`.
    pub fn new(unscaled: i64, scale: u8) -> Self {
        Self(BigDecimal::new(unscaled.into(), scale.into()))
    }

    /// Reads digits with an optional sign, point and exponent.
    pub fn parse(text: &str) -> Option<Self> {
        // The library also takes underscores, and a sign after the point.
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let is_plain = unsigned.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        if !is_plain || text.len() > MAX_TEXT_BYTES || exponent.parse::<i32>().is_err() {
            return None;
        }
        text.parse().ok().map(Self)
    }

    /// The power of ten just above the first digit. It bounds the work of rescaling, whatever the exponent.
    fn magnitude(&self) -> i64 {
        if self.0.is_zero() { i32::MIN.into() } else { self.0.order_of_magnitude() + 1 }
    }

    /// Rounds half away from zero. Gives nothing for a number that then has more than `precision` digits.
    pub fn rounded(&self, precision: u8, scale: u8) -> Option<Self> {
        let (scale, whole_digits) = (i64::from(scale), i64::from(precision) - i64::from(scale));
        if self.magnitude() < -scale {
            return Some(Self(BigDecimal::new(BigInt::ZERO, scale)));
        }
        let fits = |number: &Self| number.magnitude() <= whole_digits;
        fits(self).then(|| Self(self.0.with_scale_round(scale, RoundingMode::HalfUp))).filter(fits)
    }

    /// With this many digits after the point or, if negative, zeros before it.
    pub fn with_digits(&self, digits: i64, mode: RoundingMode) -> Self {
        // No double has digits further from the point.
        Self(self.0.with_scale_round(digits.clamp(-400, 400), mode))
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self(&self.0 + &other.0)
    }

    pub fn negated(&self) -> Self {
        Self(-&self.0)
    }

    pub fn times(&self, other: &Self) -> Self {
        Self(&self.0 * &other.0)
    }

    /// Cut off one digit after `scale`, so that it rounds to `scale` as the exact quotient would.
    pub fn divided_by(&self, divisor: &Self, scale: u8) -> Option<Self> {
        let ((divisor, divisor_scale), scale) = (divisor.0.as_bigint_and_scale(), i64::from(scale) + 1);
        let dividend = self.0.with_scale(scale + divisor_scale).into_bigint_and_scale().0;
        Some(Self(BigDecimal::new(dividend.checked_div(&divisor)?, scale)))
    }

    /// With the sign of this number.
    pub fn remainder(&self, divisor: &Self) -> Option<Self> {
        (!divisor.0.is_zero()).then(|| Self(&self.0 % &divisor.0))
    }

    /// The nearest.
    pub fn to_f64(&self) -> f64 {
        self.0.to_scientific_notation().parse().unwrap_or(f64::NAN)
    }

    /// Without its fraction, if that fits.
    pub fn truncated(&self) -> Option<i128> {
        self.0.with_scale(0).to_i128()
    }

    /// The number × 10^`shift`, rounded down, if that fits.
    pub fn floor(&self, shift: i32) -> Option<i64> {
        match self.magnitude() + i64::from(shift) {
            ..=0 => Some(-i64::from(self.0.sign() == Sign::Minus)),
            1..=19 => self.0.with_scale_round(shift.into(), RoundingMode::Floor).into_bigint_and_scale().0.to_i64(),
            _ => None,
        }
    }

    /// The same number, with no zero at the end of its fraction.
    pub fn trimmed(&self) -> Self {
        let shortest = self.0.normalized();
        Self(shortest.with_scale(shortest.fractional_digit_count().max(0)))
    }

    /// Bytes that sort as the numbers do, which versions are stored as. The first is at most 2.
    pub fn sortable(&self) -> Option<Vec<u8>> {
        let (sign, digits) = self.0.normalized().into_bigint_and_scale().0.to_radix_be(10);
        let point = (i32::try_from(self.magnitude()).ok()? ^ i32::MIN).to_be_bytes();
        let size = point.into_iter().chain(digits.iter().map(|digit| digit + 1));
        Some(match sign {
            Sign::Minus => [0].into_iter().chain(size.map(|byte| !byte)).chain([u8::MAX]).collect(),
            Sign::NoSign => vec![1],
            Sign::Plus => [2].into_iter().chain(size).collect(),
        })
    }

    /// As Flink's JSON format writes it: with no trailing zeros, so that 100.00 is `1E+2`.
    pub fn to_json(&self) -> String {
        let (shortest, exponent) = (self.0.normalized(), self.magnitude() - 1);
        if shortest.is_zero() || shortest.fractional_digit_count() >= 0 && exponent >= -6 {
            return shortest.to_plain_string();
        }
        let mantissa = BigDecimal::new(shortest.as_bigint_and_scale().0.into_owned(), shortest.digits() as i64 - 1);
        format!("{}E{exponent:+}", mantissa.to_plain_string())
    }
}

/// With every digit of its scale, and no exponent.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_plain_string(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, precision: u8, scale: u8) -> Decimal {
        Decimal::parse(text).unwrap().rounded(precision, scale).unwrap()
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
            assert_eq!(Decimal::parse(text).unwrap().rounded(5, 2), None, "{text}");
        }
        for text in ["", ".", "1,5", "1e", "--1", "1_0", ".-5", "1.2.3", "-"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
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
        assert!(ascending.windows(2).all(|pair| pair[0] < pair[1]));
        assert_eq!(read("1.50", 3, 2), read("1.5", 2, 1));
    }

    #[test]
    fn json_is_written_as_javas_big_decimal_does() {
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

    #[test]
    fn the_floor_goes_down_and_costs_nothing_for_a_huge_exponent() {
        let floor = |text, shift| Decimal::parse(text).unwrap().floor(shift);
        let small = [("1.9999", 3), ("-1.0001", 3), ("1999", -3), ("-1e-2000000000", 0), ("0e2000000000", 0)];
        assert_eq!(small.map(|(text, shift)| floor(text, shift)), [1999, -1001, 1, -1, 0].map(Some));
        assert_eq!([floor("9223372036854775808", 0), floor("1e2000000000", 0)], [None, None]);
    }

    #[test]
    fn format_1_of_a_version_is_pinned() {
        for (text, bytes) in [("0.00", "01"), ("120.50", "02 80000003 02030106"), ("-0.05", "00 80000000 f9 ff")] {
            assert_eq!(Decimal::parse(text).unwrap().sortable(), Some(crate::model::wire::unhex(bytes)), "{text}");
        }
    }
}

//! Numbers of any length, read exactly.

/// The number 0.`digits` × 10^`point`.
pub struct Decimal {
    negative: bool,
    /// Values from 0 to 9, with no zero at either end. Zero has none.
    digits: Vec<u8>,
    point: i32,
}

impl Decimal {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let (negative, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = || whole.bytes().chain(fraction.bytes());
        if whole.is_empty() || !all().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let mut digits: Vec<u8> = all().map(|byte| byte - b'0').skip_while(|digit| *digit == 0).collect();
        let point = i32::try_from(digits.len()).ok()? - i32::try_from(fraction.len()).ok()?;
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        Some(Self { negative, digits, point: point.checked_add(exponent.parse().ok()?)? })
    }

    /// The number × 10^`shift`, rounded down, if that fits.
    pub fn floor(&self, shift: i32) -> Option<i64> {
        if self.digits.is_empty() {
            return Some(0);
        }
        let length = usize::try_from(self.point.saturating_add(shift)).unwrap_or(0);
        let mut digits = self.digits.iter().chain(std::iter::repeat(&0)).take(length);
        let whole = digits.try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add((*digit).into()))?;
        i64::try_from(if self.negative { -whole - i128::from(self.digits.len() > length) } else { whole }).ok()
    }

    /// Bytes that sort as the numbers do. The first is at most 2.
    pub fn sortable(&self) -> Vec<u8> {
        if self.digits.is_empty() {
            return vec![1];
        }
        let size = (self.point ^ i32::MIN).to_be_bytes().into_iter().chain(self.digits.iter().map(|digit| digit + 1));
        if self.negative {
            [0].into_iter().chain(size.map(|byte| !byte)).chain([u8::MAX]).collect()
        } else {
            [2].into_iter().chain(size).collect()
        }
    }
}

use proptest::prelude::*;

use super::*;
use crate::model::Millis;

#[test]
fn durations_are_exact() {
    for (text, millis) in
        [("250ms", 250), ("-30m", -1_800_000), ("1.5h", 5_400_000), ("-0.5s", -500), ("2 d", 172_800_000)]
    {
        assert_eq!(parse_duration(text).unwrap(), Millis(millis), "{text}");
    }
    for text in ["", "5", "s", "1M", "1h30m", "0.5ms", "1e3s", "--1s", "1.s", "365001d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn sizes_come_in_binary_and_decimal_units() {
    for (text, bytes) in [("4096", 4096), ("64MiB", 64 << 20), ("1.5 gb", 1_500_000_000), ("1B", 1)] {
        assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
    }
    for text in ["", "MiB", "-1KB", "1M", "99999999999TiB"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
}

#[test]
fn variables_are_filled_in_once() {
    let variable = |name: &str| {
        [("A", "${B}"), ("EMPTY", "")].iter().find(|(known, _)| *known == name).map(|set| set.1.to_owned())
    };
    let expand = |text| connections::expand(text, variable).ok();
    assert_eq!(expand("$x ${A}/${B:-b:1}/${EMPTY:-e}/${EMPTY}/$${A}").as_deref(), Some("$x ${B}/b:1/e//${A}"));
    assert_eq!((expand("${B}"), expand("${A")), (None, None));
}

#[test]
fn a_backslash_keeps_a_dot_in_a_fields_name() {
    assert_eq!(names::parse_field(r"a\.b.c").unwrap(), ["a.b", "c"]);
    assert_eq!(names::parse_field(r"\@key").unwrap(), ["@key"]);
    assert!(names::parse_field("a..b").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn spelled_durations_and_sizes_read_back(count in 0..300_000_i64, unit in prop::sample::select(&[1, 1000, 1024, 86_400_000][..])) {
        let amount = count * unit;
        prop_assert_eq!(parse_duration(&Millis(-amount).to_string()).unwrap(), Millis(-amount));
        prop_assert_eq!(parse_size(&units::format_size(amount as usize)).unwrap(), amount as usize);
    }
}

use super::*;

#[test]
fn a_key_is_its_fields_text() {
    let mut decoder = decoder("key = 'k'");
    for (json, key) in [
        ("42", "42"),
        (r#""42""#, "42"),
        (r#""042""#, "042"),
        ("100000000000000000001", "100000000000000000001"),
        (r#""q\"\u00e9""#, "q\"é"),
        ("true", "true"),
        (r#""""#, ""),
    ] {
        assert_eq!(decoder.one(format!(r#"{{"k":{json}}}"#)).key.unwrap(), key);
    }
    decoder.refuses(r#"{"k":null}"#, "`k` is missing or null");
    decoder.refuses(r#"{"k":[1]}"#, "`k` is not text");
    decoder.refuses(r#"{"k":"\ud800"}"#, "`k` is not text");
    decoder.refuses("[1,2,3]", "not a JSON object");
    decoder.refuses(r#"{"k":1"#, "not JSON");
}

#[test]
fn several_fields_compare_part_by_part() {
    let mut decoder = decoder("key = ['shop.site', 'sku']");
    assert_eq!(decoder.one(r#"{"sku":1,"shop":{"site":"a,\"b"}}"#).key.unwrap(), r#"["a,\"b","1"]"#);
    assert_eq!(decoder.one(r#"{"shop.site":"a,\u0022b","sku":"1"}"#).key.unwrap(), r#"["a,\"b","1"]"#);
    decoder.refuses(r#"{"shop":{"site":1}}"#, "`sku`");
}

#[test]
fn timestamps_are_read_exactly_and_rounded_down() {
    let noon = WRITTEN.0;
    for (options, json, at) in [
        ("", "1714564800000", noon),
        ("", r#""1714564800000""#, noon),
        ("", "1.7145648e12", noon),
        ("", "-1.5", -2),
        ("", "0e99", 0),
        ("", "9223372036854775807", i64::MAX),
        ("", "-9223372036854775808", i64::MIN),
        ("timestamp-unit = 's'", "1714564800.1239", noon + 123),
        ("timestamp-unit = 'us'", "1714564800000999", noon),
        ("timestamp-unit = 'ns'", "1714564800001999999", noon + 1),
        ("", r#""2024-05-01T07:00:00.0019-05:00""#, noon + 1),
        ("", r#""2024-05-01 12:00:00""#, noon),
        ("", r#""1969-12-31T23:59:59.9999Z""#, -1),
        ("", r#""9999-12-31 23:59:59""#, 253_402_300_799_000),
        ("timezone = 'Asia/Shanghai'", r#""2024-05-01 20:00:00.123""#, noon + 123),
        ("timezone = 'Asia/Shanghai'", r#""2024-05-01T12:00:00Z""#, noon),
        // As in Java: the first of a repeated hour, and an hour later in a skipped one.
        ("timezone = 'America/New_York'", r#""2024-11-03 01:30:00""#, 1_730_611_800_000),
        ("timezone = 'America/New_York'", r#""2024-03-10 02:30:00""#, 1_710_055_800_000),
    ] {
        let mut decoder = decoder_of(&format!("file = 'f'\nkey = 'k'\ntimestamp = 'ts'\n{options}"));
        assert_eq!(decoder.one(format!(r#"{{"k":1,"ts":{json}}}"#)).at, at, "{json}");
    }
    let mut decoder = decoder("key = 'k'\ntimestamp = 'ts'");
    for json in [r#""yesterday""#, r#""2024-13-45 99:00:00""#, r#""2024-05-01""#, r#""""#, "true", "{}", "1e400"] {
        decoder.refuses(format!(r#"{{"k":1,"ts":{json}}}"#), "is not a timestamp");
    }
    decoder.refuses(r#"{"k":1}"#, "no timestamp");
}

#[test]
fn only_topics_refuse_the_future() {
    let row = |at: i64| format!(r#"{{"k":1,"ts":{at}}}"#);
    let mut topic = decoder("key = 'k'\ntimestamp = 'ts'");
    assert_eq!(topic.one(row(WRITTEN.0 + 3_600_000)).at, WRITTEN.0 + 3_600_000);
    topic.refuses(row(WRITTEN.0 + 3_600_001), "max-future");
    topic.refuses(row(i64::MAX), "max-future");
    assert_eq!(decoder_of("file = 'f'\nkey = 'k'\ntimestamp = 'ts'").one(row(i64::MAX)).at, i64::MAX);
}

#[test]
fn a_likely_mistake_of_unit_is_mentioned_once() {
    for (option, number, unit) in [
        ("", "1700000000", Some("s")),
        ("", "1700000000.5", Some("s")),
        ("", "1700000000000000", Some("us")),
        ("", "1700000000000000000", Some("ns")),
        ("timestamp-unit = 's'", "1700000000000", Some("ms")),
        ("timestamp-unit = 's'", "1700000000", None),
        ("timestamp-unit = 'ms'", "1700000000", None),
        ("", "5000", None),
    ] {
        let mut decoder = decoder_of(&format!("file = 'f'\nkey = 'k'\ntimestamp = 'ts'\n{option}"));
        (0..2).for_each(|_| drop(decoder.one(format!(r#"{{"k":1,"ts":{number}}}"#))));
        let advised =
            decoder.take_warning().map(|warning| warning.split("timestamp-unit = ").nth(1).unwrap().to_owned());
        let advised = advised.map(|advice| advice.split('`').next().unwrap().to_owned());
        assert_eq!((advised, decoder.take_warning()), (unit.map(|unit| format!("\"{unit}\"")), None), "{number}");
    }
}

#[test]
fn a_spreadsheets_day_count_is_not_taken_silently() {
    let mut decoder = decoder("key = 'k'\ntimestamp = 'ts'");
    decoder.one(r#"{"k":1,"ts":45413}"#);
    assert_eq!(decoder.take_warning(), None);
    decoder.one(r#"{"k":1,"ts":"45413.5006944444"}"#);
    assert!(decoder.take_warning().unwrap().contains("spreadsheet"));
}

#[test]
fn a_number_that_is_rounded_or_spells_a_date_is_not_taken_silently() {
    for (number, words) in [(r#""1.71456E+12""#, "rounded"), ("20240501120000", "spells a date")] {
        let mut decoder = decoder_of("file = 'f'\nkey = 'k'\ntimestamp = 'ts'");
        decoder.one(format!(r#"{{"k":1,"ts":{number}}}"#));
        assert!(decoder.take_warning().unwrap().contains(words), "{number}");
    }
}

#[test]
fn a_fraction_of_any_length_is_cut_to_milliseconds() {
    let seen = decoder("key = 'k'\ntimestamp = 'ts'").one(r#"{"k":1,"ts":"2024-05-01T14:00:00.123999999999+02:00"}"#);
    assert_eq!(seen.at, WRITTEN.0 + 123);
}

#[test]
fn sizes_are_limited() {
    let mut decoder = decoder("key = 'k'\n[limits]\nrecord-size = 16\nkey-size = 3");
    assert_eq!(decoder.one(r#"{"k":123,"v":12}"#).key.unwrap(), "123");
    decoder.refuses(r#"{"k":123,"v":123}"#, "limits.record-size");
    decoder.refuses(r#"{"k":1234}"#, "limits.key-size");
}

#[test]
fn raw_bytes_and_tombstones_need_the_kafka_key() {
    let mut raw = decoder("format = 'raw'");
    for payload in [Some(" "), None] {
        let seen = raw.feed(Some(b"{\"id\":1}"), payload.map(str::as_bytes)).unwrap().remove(0);
        assert_eq!((seen.key.as_deref(), seen.value.as_deref(), seen.at), (Some("{\"id\":1}"), payload, WRITTEN.0));
    }
    raw.refuses("bytes", "no Kafka key");
    let mut json = decoder("key = 'k'");
    assert!(json.feed(Some(b"1"), None).unwrap_err().contains("upsert"));
    assert!(json.take_warning().unwrap().contains("the first record is a dead letter"));
    assert!(json.all(" \r\n").unwrap().is_empty());
}

use mortise_sdk::prelude::*;
use mortise_sdk::serde_json;
use mortise_sdk::testing::{Element, Harness, json};

use crate::{failure, rule};

#[test]
fn durations_read_as_in_a_job_file() {
    let millis = |text: &str| text.parse::<Duration>().ok().map(Duration::as_millis);
    let good = [
        ("250ms", 250),
        ("-5s", -5000),
        ("30m", 1_800_000),
        ("1.5h", 5_400_000),
        ("-0.5s", -500),
        ("2 d", 172_800_000),
    ];
    for (text, expected) in good {
        assert_eq!(millis(text), Some(expected), "{text}");
    }
    for text in ["", "30", "m", ".s", "30min", "1h30m", "0.5ms", "1.-5s", ".-5s", "999999999999999d", "五s"] {
        assert_eq!(millis(text), None, "{text}");
    }
}

#[test]
fn time_arithmetic_saturates() {
    let minute = Duration::from_mins(1);
    assert_eq!(Timestamp::MAX + minute, Timestamp::MAX);
    assert_eq!(Timestamp::MIN - minute, Timestamp::MIN);
    assert_eq!((Timestamp::MAX - Timestamp::MIN).as_millis(), i64::MAX);
}

#[test]
fn a_row_keeps_its_fields_in_order() -> Result {
    let json = serde_json::to_string(&row! { "z": "a\"b", "a": row! { "n": None::<u8> }, "e": row! {} })?;
    assert_eq!(json, r#"{"z":"a\"b","a":{"n":null},"e":{}}"#);
    Ok(())
}

#[test]
fn a_field_is_found_by_name_or_path_and_keeps_every_digit() -> Result {
    rule!(Picks, |kit, ctx, record| { ctx.emit(kit.main, &record.field("a.b")?.map(|field| field.text())) });
    let mut test = Harness::new::<Picks>(json!({}))?;
    for (record, expected) in [
        (r#"{"x":[{"a":1}],"a": {"b": 100000000000000000001}}"#, json!("100000000000000000001")),
        (r#"{"a":{"c":1},"a.b":"whole"}"#, json!("whole")),
        (r#"{"\u0061":{"b":"say \"hi\""}}"#, json!("say \"hi\"")),
        (r#"{"a":{"b":null}}"#, json!(null)),
        (r#"{"a":"b"}"#, json!(null)),
    ] {
        test.process(Element::raw("k", 0, record))?;
        assert_eq!(test.take("main"), [expected], "{record}");
    }
    assert!(failure(test.send("k", 0, json!([1]))).contains("expected a JSON object"));
    Ok(())
}

#[test]
fn a_required_field_is_named_when_it_is_missing_or_of_another_type() -> Result {
    rule!(Needs, |kit, ctx, record| { ctx.emit(kit.main, &record.get::<u64>("id")?) });
    let mut test = Harness::new::<Needs>(json!({}))?;
    test.process(Element::raw("k", 0, r#"{"in":{"id":1},"id":18446744073709551615,"more":2}"#))?;
    assert_eq!(test.take("main"), [json!(u64::MAX)]);
    let missing = failure(test.send("k", 0, json!({ "id": null })));
    assert!(missing.starts_with("the field `id` is missing or null (tests/sdk/values.rs:"), "{missing}");
    assert!(failure(test.send("k", 0, json!({ "id": "x" }))).starts_with("cannot read the field `id`: invalid type"));
    Ok(())
}

#[test]
fn a_config_error_names_its_option() {
    struct Waits;
    impl Rule for Waits {
        type Config = std::collections::BTreeMap<String, Vec<Duration>>;

        fn open(_: Self::Config, _: &Setup) -> Result<Self> {
            Ok(Self)
        }

        fn process_element(&self, _: &Context, _: &Record) -> Result {
            Ok(())
        }
    }
    let error = failure(Harness::new::<Waits>(json!({ "retries": ["1s", 30] })));
    assert!(error.starts_with("plugin.config.retries[1]: ") && error.contains("\"30m\""), "{error}");
}

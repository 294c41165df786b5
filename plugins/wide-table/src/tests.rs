use mortise_sdk::Result;
use mortise_sdk::testing::{Candidate, Job, Json, MergeHarness, json};

use super::WideTable;

fn open(config: Json) -> Result<MergeHarness> {
    Job::new(config).inputs(&["a", "b", "c"]).merge::<WideTable>("latest")
}

fn winners(config: Json) -> Result<Json> {
    let candidate = Candidate::new("k")
        .row("a", 1, json!({ "x": "a", "y": "a", "z": null }))
        .row("b", 2, json!({ "x": "b", "y": "b", "z": "b" }))
        .row("c", 3, json!({ "x": "c", "y": null, "z": "c" }));
    let row = open(config)?.merge(candidate)?.unwrap().json();
    Ok(json!([row["x"], row["y"], row["z"]]))
}

#[test]
fn a_field_comes_from_the_strongest_input_that_has_a_value() -> Result {
    assert_eq!(winners(json!({}))?, json!(["a", "a", "b"]));
    assert_eq!(winners(json!({ "precedence": ["c"] }))?, json!(["c", "a", "c"]));
    let config = json!({ "precedence": ["b"], "fields": { "x": ["a", "c"], "y": ["c"] } });
    assert_eq!(winners(config)?, json!(["a", "b", "b"]));
    Ok(())
}

#[test]
fn a_row_has_every_digit_each_update_time_and_its_version() -> Result {
    let row = r#"{"id":100000000000000000001,"price":1.10,"note":null,"_version":"forged"}"#;
    let merged = open(json!({}))?.merge(Candidate::new("k").raw_row("a", 5, row).version(9))?;
    assert_eq!(
        String::from_utf8(merged.unwrap().message.value.unwrap())?,
        concat!(
            r#"{"_a_updated_at":5,"_b_updated_at":null,"_c_updated_at":null,"_version":9,"#,
            r#""id":100000000000000000001,"note":null,"price":1.10}"#
        )
    );
    Ok(())
}

#[test]
fn an_unknown_input_is_refused() {
    for config in [json!({ "precedence": ["d"] }), json!({ "fields": { "x": ["d"] } })] {
        let error = open(config).err().unwrap().to_string();
        assert!(error.contains("`d`") && error.contains("a, b, c"), "{error}");
    }
}

use std::collections::BTreeMap;

use mortise_sdk::prelude::*;
use mortise_sdk::serde_json;
use mortise_sdk::testing::{Element, Harness, json};

use crate::{failure, rule};

rule!(Finder, |kit, ctx, record| {
    let found = record.field(&ctx.key())?.map(|field| serde_json::to_string(&field)).transpose()?;
    ctx.emit(kit.main, &found)
});

fn find(json: &str, path: &str) -> Result<serde_json::Value> {
    let mut harness = Harness::new::<Finder>(json!({}))?;
    harness.process(Element::raw(path, 0, json))?;
    Ok(harness.take("main").remove(0))
}

/// The host runs the same vectors.
#[test]
fn fields_are_found_as_the_shared_vectors_say() -> Result {
    for line in std::fs::read_to_string("../../tests/fields.jsonl")?.lines() {
        let vector: BTreeMap<String, Option<String>> = serde_json::from_str(line)?;
        let [json, path] = ["json", "path"].map(|name| vector[name].as_deref().unwrap());
        assert_eq!(find(json, path)?, json!(vector["value"]), "{line}");
    }
    Ok(())
}

#[test]
fn a_record_that_breaks_off_before_the_field_is_an_error() {
    let whole = r#"{"b":[{"c":"\\"}],"a":"x""#;
    for json in (0..whole.len()).map(|end| &whole[..end]).chain(["[1]", r#"{"a":tru}"#, r#"{"a":}"#]) {
        assert!(failure(find(json, "a")).starts_with("cannot look for the field `a`"), "{json}");
    }
}

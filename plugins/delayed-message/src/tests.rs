use mortise_sdk::testing::{Element, Harness, json};
use mortise_sdk::{Message, Result};

use super::DelayedMessage;

#[test]
fn messages_wait_for_the_wall_clock_and_keep_their_order() -> Result {
    let mut test = Harness::new::<DelayedMessage>(json!({ "delay": "1s" }))?;
    test.advance_clock(500)?;
    for number in 0..12 {
        test.send("k", 0, json!(number))?;
    }
    test.advance_watermark(1_000_000)?;
    test.advance_clock(1499)?;
    assert!(test.take("main").is_empty());
    test.advance_clock(1500)?;
    assert_eq!(test.take("main"), Vec::from_iter(0..12));
    assert!(test.live_keys().is_empty());
    Ok(())
}

#[test]
fn a_message_may_give_its_own_delay() -> Result {
    let mut test = Harness::new::<DelayedMessage>(json!({ "delay": "1s", "field": "after" }))?;
    let (slow, usual, quick) = (json!({ "after": "1h" }), json!({}), json!({ "after": "5ms" }));
    for message in [&slow, &usual, &quick] {
        test.send("k", 0, message.clone())?;
    }
    let error = test.send("k", 0, json!({ "after": "soon" })).unwrap_err();
    assert!(error.to_string().contains("\"soon\" is not a duration"));
    test.finish()?;
    assert_eq!(test.take("main"), [quick, usual, slow]);
    assert!(test.live_keys().is_empty());
    Ok(())
}

#[test]
fn bytes_keys_headers_and_tombstones_pass_unchanged() -> Result {
    let mut test = Harness::new::<DelayedMessage>(json!({ "delay": "1s" }))?;
    let binary = Element::raw("k", 0, [0xff, 0]).message_key("own");
    test.process(binary.header("trace", "7").header("mortise-version", "3"))?;
    test.process(Element::tombstone("k", 0))?;
    test.finish()?;
    let expected = Message {
        key: Some("own".into()),
        value: Some(vec![0xff, 0]),
        headers: vec![("trace".into(), Some("7".into()))],
    };
    assert_eq!(test.take_messages("main"), [expected, Message::default()]);
    Ok(())
}

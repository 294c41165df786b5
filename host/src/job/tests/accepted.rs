use super::*;
use crate::model::{InputId, Limits, Millis, Timestamp};

#[test]
fn a_file_job_gets_the_defaults_for_files() {
    let plan = plan(FILE_INPUT);
    assert_eq!((plan.name.as_str(), plan.shards, plan.memory_bytes), ("job", 16, 512 << 20));
    assert_eq!((plan.on_end, plan.commit_interval, plan.probation), (OnEnd::Flush, Millis(1000), Millis(300_000)));
    assert_eq!((plan.kafka, plan.plugin, plan.limits), (None, None, Limits::default()));
    assert_eq!(plan.inputs[0].origin, Origin::File("/jobs/a.jsonl".into()));
}

#[test]
fn a_topic_job_gets_the_defaults_for_topics() {
    let plan = plan(&format!("{KAFKA}{TOPIC_INPUT}"));
    assert_eq!((plan.on_end, plan.commit_interval), (OnEnd::Suspend, Millis(100)));
    let input = &plan.inputs[0];
    assert_eq!((&input.time, input.max_future), (&TimeSource::Message, Millis(3_600_000)));
    assert_eq!(
        input.origin,
        Origin::Topic(TopicInput { topics: Topics::One("acme.a".into()), start: Start::Earliest, stop_at_end: false })
    );
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    assert_eq!(plan(&format!("\u{feff}{}", FILE_INPUT.replace('\n', "\r\n"))), plan(FILE_INPUT));
}

#[test]
fn the_plugins_config_becomes_json_in_the_order_written() {
    let text = format!(
        "{FILE_INPUT}[plugin]\npath = \".\"\nconfig = {{ z = 0x10, a = [1_0.5, true], d = {{ on = 2024-05-01 }} }}"
    );
    let config = r#"{"z":16,"a":[10.5,true],"d":{"on":"2024-05-01"}}"#.to_owned();
    assert_eq!(plan(&text).plugin, Some(PluginSpec { path: Some("/jobs".into()), config }));
}

#[test]
fn kafka_properties_need_no_quotes() {
    let plan = plan(&format!("name = \"j\"\n{TOPIC_INPUT}[kafka]\nbootstrap.servers = \"b:1\"\nlinger.ms = 5"));
    let expected = [("bootstrap.servers", "b:1"), ("linger.ms", "5")].map(|(name, value)| (name.into(), value.into()));
    assert_eq!(plan.kafka, Some(expected.into()));
}

#[test]
fn a_start_can_be_any_spelling_of_a_time() {
    for start in ["2024-05-01T12:00:00Z", "\"2024-05-01 14:00:00+02:00\"", "\"2024-05-01 12:00:00\"", "1714564800000"] {
        let Origin::Topic(topic) = plan(&format!("{KAFKA}{TOPIC_INPUT}start = {start}")).inputs.remove(0).origin else {
            panic!("not a topic");
        };
        assert_eq!(topic.start, Start::At(Timestamp(1_714_564_800_000)), "{start}");
    }
}

#[test]
fn joins_are_put_in_one_form() {
    let kind = |options: &str| plan(&format!("join = {{ {options} }}\n{}", two_files())).join.unwrap().kind;
    assert_eq!(
        kind("kind = 'interval', lower = '-1s', upper = '1s', lower-exclusive = true, upper-exclusive = true"),
        JoinKind::Interval { lower: Some(Millis(-999)), upper: Some(Millis(999)) }
    );
    let window = Window::Sliding { size: Millis(5000), slide: Millis(5000), offset: Millis(4000) };
    assert_eq!(
        kind("kind = 'window', window = 'tumbling', size = '5s', offset = '-1s'"),
        JoinKind::Window { window, allowed_lateness: Millis::ZERO }
    );
}

#[test]
fn a_lookup_finds_its_input_and_table() {
    let table = "[[table]]\nname = 'users'\ntopic = 'users'\n";
    let plan = plan(&format!(
        "{KAFKA}{}{table}[[lookup]]\nname = 'u'\ninput = 'b'\nby = 'user.id'\ntable = 'users'",
        two_files()
    ));
    assert_eq!((plan.tables[0].format, &plan.tables[0].key), (Format::Upsert, &Selector::MessageKey));
    let lookup = &plan.lookups[0];
    assert_eq!((lookup.input, &lookup.source), (InputId(1), &LookupSource::Table(0)));
    assert_eq!(lookup.by, LookupKey::Field(vec!["user".into(), "id".into()]));
}

#[test]
fn every_limit_can_be_set() {
    let limits = "[limits]\nrecord-size = 1\njson-depth = 2\nkey-size = 3\nrow-size = 4\nvalue-size = 5\n\
        guest-memory = '6MiB'\ncall-time = '7ms'\ncall-output = 8\ncall-state = 9\ntimer-chain = 10\nlog-rate = 11";
    let expected = Limits {
        failed_percent: 50,
        record_bytes: 1,
        json_depth: 2,
        key_bytes: 3,
        row_bytes: 4,
        value_bytes: 5,
        guest_memory_bytes: 6 << 20,
        call_time: Millis(7).to_duration(),
        call_output_bytes: 8,
        call_state_bytes: 9,
        timer_chain: 10,
        log_lines_per_second: 11,
    };
    assert_eq!(plan(&format!("{FILE_INPUT}{limits}")).limits, expected);
}

#[test]
fn a_running_job_takes_a_new_plugin_and_nothing_else() {
    let running = plan(FILE_INPUT);
    let change = |text: String| plan(&text).live_change_from(&running).map_err(|error| error.to_string());
    assert_eq!(change(format!("probation = '1s'\nplugin.config.x = 1\nsavepoints.keep = 2\n{FILE_INPUT}")), Ok(()));
    for (text, option) in [
        (FILE_INPUT.replace("\"id\"", "\"other\""), "input `a`: `key` differs"),
        (FILE_INPUT.replace("a.jsonl", "b.jsonl"), "input `a`: `file` differs"),
        (two_files(), "the list of [[input]] names differs"),
        (format!("shards = 2\n{FILE_INPUT}"), "`shards` differs"),
        (format!("{FILE_INPUT}[[output]]\nname = 'late'\nfile = 'x'"), "output `late` differs"),
    ] {
        let error = change(text).unwrap_err();
        assert!(error.starts_with(option), "{error}");
    }
}

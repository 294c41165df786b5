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
        metrics: 32,
    };
    assert_eq!(plan(&format!("{FILE_INPUT}{limits}")).limits, expected);
}

#[test]
fn plugins_comments_and_the_order_of_options_are_no_part_of_a_shape() {
    let running = plan(&format!("delivery = 'arrival'\non-end = 'flush'\n{FILE_INPUT}")).definition;
    let same =
        "probation = '1s'\non-end = \"flush\" # why\nplugin.config.x = 1\ndelivery = 'arrival'\nsavepoints.keep = 2\n";
    let same = plan(&format!("{same}{FILE_INPUT}")).definition;
    assert!(same.differs_only_in_plugins(&running) && same.digest == running.digest);
}

#[test]
fn changes_of_a_shape_are_told_in_the_job_files_words() {
    let old = plan(&format!("{FILE_INPUT}[[output]]\nname = 'late'\nfile = 'x'")).definition.text();
    let new = plan(&format!("limits.json-depth = 5\n{}", two_files().replacen("a.jsonl", "c.jsonl", 1)));
    let expected = [
        "input `a`: file: \"a.jsonl\" -> \"c.jsonl\"",
        "input `b` is added",
        "limits.json-depth: (not set) -> 5",
        "output `late` is removed",
    ];
    assert_eq!(new.definition.changes_from(&old).unwrap(), expected);
    let error = plan(&format!("shards = 2\n{FILE_INPUT}")).check_deployable_over(&new).unwrap_err();
    assert!(error.to_string().starts_with("`shards` differs"), "{error}");
}

#[test]
fn a_stored_shape_has_no_secret_and_takes_it_from_the_job_file() {
    let lookup = "[[lookup]]\nname = 'l'\ninput = 'a'\nby = 'id'\nredis = 'redis://u:hunter2@h'\n";
    let (own, bare) = (plan(&format!("{FILE_INPUT}{lookup}")), plan(FILE_INPUT));
    let text = own.definition.text();
    assert!(!text.contains("hunter2"), "{text}");
    assert_eq!(bare.with_shape(&text, &own.definition.secrets()).unwrap().lookups, own.lookups);
    assert!(
        bare.with_shape(&text, &Secrets::new())
            .unwrap_err()
            .to_string()
            .starts_with("lookup `l`: redis holds a secret")
    );
}

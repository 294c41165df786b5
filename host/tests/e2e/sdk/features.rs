//! Every part of every SDK. The guests in `tests/guests/features-*` obey the same commands.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{rule_metrics, sorted};
use crate::support::{Finished, Workspace, checkout, component};

const FNV_OF_ORDER_TIMEOUT: u64 = 8_842_499_677_589_951_338;

#[test]
fn rust() {
    Guest::new("rust").does_everything("src/lib.rs", "src/lib.rs", json!(FNV_OF_ORDER_TIMEOUT));
}

#[test]
fn python() {
    Guest::new("python").does_everything("plugin.py", "failing.py", json!(["order-timeout", "hello", 2025])).migrates();
}

#[test]
fn typescript() {
    Guest::new("ts").does_everything("plugin.ts", "failing.ts", json!(["order-timeout", "hello", 2025])).migrates();
}

#[test]
fn go() {
    Guest::new("go").does_everything("main.go", "main.go", json!(FNV_OF_ORDER_TIMEOUT)).migrates();
}

#[test]
fn c() {
    Guest::new("c").does_everything("features.c", "features.c", json!(FNV_OF_ORDER_TIMEOUT)).migrates();
}

struct Guest {
    project: String,
    port: u16,
}

/// What a run wrote.
struct Outcome(Workspace, Finished);

impl Outcome {
    fn rows(&self, output: &str) -> Vec<Value> {
        self.0.rows(&format!("out/{output}.jsonl"))
    }
}

impl Guest {
    fn new(language: &str) -> Self {
        Self { project: format!("tests/guests/features-{language}"), port: serve_levels() }
    }

    /// One after the other, so that the component is compiled once.
    fn does_everything(self, source: &str, crashing_source: &str, from_library: Value) -> Self {
        self.keeps_state();
        self.handles_records_and_timers(from_library);
        self.explains_failures(source, crashing_source);
        self.merges();
        self.describes_changes();
        self.sets_row_times();
        self.measures();
        self.revisits(source);
        self
    }

    fn job(&self, top: &str, config: &str, inputs: &[&str]) -> String {
        let input =
            |name| format!("[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\nkey = 'key'\ntimestamp = 'ts'\n");
        format!(
            "{top}\n[plugin]\npath = {:?}\nconfig = {{ delay = '10ms' {config} }}\n[limits]\ncall-time = '60s'\n\
             [[lookup]]\nname = 'levels'\ninput = 'left'\nby = 'user'\nhttp = 'http://127.0.0.1:{}/{{key}}'\n\
             timeout = '60s'\nretries = 0\non-failure = 'continue'\n{}",
            component(&self.project),
            self.port,
            inputs.iter().map(input).collect::<String>()
        )
    }

    /// Sends commands under one key. A command without a `ts` has that of the one before.
    fn run(&self, commands: impl IntoIterator<Item = Value>) -> Outcome {
        let workspace = Workspace::new();
        let mut ts = json!(-5000);
        let complete = |mut command: Value| {
            ts = command.get("ts").unwrap_or(&ts).clone();
            (command["key"], command["ts"]) = (json!("clé"), ts.clone());
            command
        };
        workspace.write_lines("left.jsonl", commands.into_iter().map(complete));
        workspace.write("job.toml", self.job("", "", &["left"]));
        let finished = workspace.run("run job.toml --out out --summary summary.json").succeeds();
        Outcome(workspace, finished)
    }

    fn keeps_state(&self) {
        // Enough for several pages of a scan.
        let numbers: Vec<i64> = [7, -3, -1, 30, 0].into_iter().chain(100..160).chain([29]).collect();
        let adds = numbers.iter().map(|n| json!({ "do": "add", "n": n }));
        let outcome = self.run(adds.chain([
            json!({ "do": "remove", "n": 0 }),
            json!({ "do": "churn", "text": "é".repeat(200_000) }),
            json!({ "do": "report", "ts": -4001 }),
            json!({ "do": "report", "ts": -4000 }),
            json!({ "do": "clear" }),
            json!({ "do": "report" }),
        ]));
        let keys: Vec<i64> = [-3, -1, 7, 29, 30].into_iter().chain(100..160).collect();
        let full = |recent: Option<i64>| {
            json!({
                "last": 29, "recent": recent, "highest": 159, "mean": 118, "history": numbers, "keys": keys,
                "down": [29, 7, -1], "square": 9, "named": 7,
            })
        };
        assert_eq!(outcome.rows("dead-letter"), [] as [Value; 0]);
        assert_eq!(outcome.rows("main"), [full(Some(29)), full(None), empty_report()]);
    }

    fn handles_records_and_timers(&self, from_library: Value) {
        let mut echo = json!({
            "id": i64::MIN + 1, "unsigned": u64::MAX, "ratio": 0.25, "flag": true, "text": "a \"b\"\n\u{1}é😀<&>",
            "any": { "big": 9_007_199_254_740_993_u64, "list": [1, null, { "x": "y" }] }, "members": 2,
        });
        let echoed = echo.clone();
        echo["do"] = json!("echo");
        let outcome = self.run([
            json!({ "do": "describe" }),
            echo,
            json!({ "do": "library", "text": "OrderTimeout" }),
            json!({ "do": "lookup", "user": "known" }),
            json!({ "do": "lookup", "user": "unknown" }),
            json!({ "do": "route" }),
            json!({ "do": "log", "n": 41 }),
            json!({ "do": "timers" }),
        ]);
        let expected = [
            json!({
                "key": "clé", "input": "left", "at": -5000, "watermark": i64::MIN, "partition": 0, "offset": 1,
                "headers": 0, "message_key": null, "before": null, "clock_runs": true,
            }),
            echoed,
            json!({ "library": from_library }),
            json!({ "level": "gold" }),
            json!({ "level": null }),
            json!({ "timer": "", "event_time": true, "at": -4990 }),
            json!({ "timer": "moved", "event_time": true, "at": -4970 }),
            json!({ "timer": "wall", "event_time": false, "at": i64::MAX }),
        ];
        assert_eq!(outcome.rows("dead-letter"), [] as [Value; 0]);
        assert_eq!(outcome.rows("main"), expected);
        assert_eq!(outcome.rows("side"), [json!({ "do": "route", "key": "clé", "ts": -5000 }), json!({ "own": true })]);
        let log = &outcome.1.stderr;
        assert!(log.contains("logged 41"), "{log}");
        // Rust's target has no standard output.
        assert!(log.contains("printed 41") || self.project.ends_with("rust"), "{log}");
    }

    fn explains_failures(&self, source: &str, crashing_source: &str) {
        let outcome = self.run([
            json!({ "do": "fail", "n": 7 }),
            json!({ "do": "crash", "n": 8 }),
            json!({ "do": "lookup", "user": "broken" }),
            json!({ "do": "report" }),
        ]);
        assert_eq!(outcome.rows("main"), [empty_report()]);
        let expected = [
            ["failed on 7".to_owned(), self.place(source, "failed on")],
            ["crashed on purpose".to_owned(), self.place(crashing_source, "crashed on purpose")],
            ["`levels` failed".to_owned(), "500".to_owned()],
        ];
        let letters = outcome.rows("dead-letter");
        assert_eq!(letters.len(), expected.len(), "{letters:?}");
        for (letter, parts) in letters.iter().zip(expected) {
            // C's `assert` names the function between the file and the line.
            let cause = letter["cause"].as_str().unwrap().replace(": mortise_process_element: ", ":");
            assert!(parts.iter().all(|part| cause.contains(part)), "{parts:?} are not all in: {cause}");
        }
    }

    /// `FILE:LINE` of some text in the guest's source.
    fn place(&self, file: &str, text: &str) -> String {
        let source = fs::read_to_string(checkout(&self.project).join(file)).unwrap();
        format!("{file}:{}", source.lines().position(|line| line.contains(text)).unwrap() + 1)
    }

    fn merges(&self) {
        let workspace = Workspace::new();
        let row = |key, ts, n| json!({ "key": key, "ts": ts, "n": n, "user": key });
        workspace.write_lines("left.jsonl", [row("known", -900, 1), row("rejected", -800, 2)]);
        workspace.write_lines("right.jsonl", [row("known", -700, 3), row("rejected", -600, -4)]);
        let join = "[join]\nkind = 'window'\nwindow = 'tumbling'\nsize = '1s'\ntype = 'left'";
        workspace.write("job.toml", self.job(join, "", &["left", "right"]));
        workspace.run("run job.toml --out out --summary summary.json").succeeds();
        let merged = |left, right: Option<i64>, at, level: Option<&str>| {
            json!({
                "left": left, "right": right, "at": at, "level": level,
                "window": [-1000, 0], "correction": false, "versioned": false,
            })
        };
        let expected = vec![merged(1, Some(3), -900, Some("gold")), merged(2, None, -800, None)];
        assert_eq!(sorted(workspace.rows("out/main.jsonl")), sorted(expected));
        let counter = json!({ "stage": "", "name": "merged", "kind": "counter", "value": 2, "count": 2 });
        assert_eq!(rule_metrics(&workspace), json!([counter]));
    }

    fn describes_changes(&self) {
        let row = json!({ "key": "k", "id": 7, "ts": 0 });
        let change = |op| json!({ "op": op, "ts_ms": 0, if op == "d" { "before" } else { "after" }: row });
        for (option, id) in [("id = 'id'", Some("7")), ("", None)] {
            let workspace = Workspace::new();
            workspace.write_lines("left.jsonl", ["r", "u", "d", "c"].map(change));
            workspace.write("job.toml", format!("{}format = 'debezium'\n{option}", self.job("", "", &["left"])));
            workspace.run("run job.toml --out out").succeeds();
            let expected =
                ["snapshot", "update", "delete", "insert"].map(|op| json!({ "operation": op, "row_id": id }));
            assert_eq!(workspace.rows("out/main.jsonl"), expected);
        }
    }

    /// The second stage is order-timeout, which reports a payment without an order with its event time.
    fn sets_row_times(&self) {
        let workspace = Workspace::new();
        let retime = |key, ts, n| json!({ "do": "retime", "type": "PAY", "key": key, "ts": ts, "n": n });
        workspace.write_lines("left.jsonl", [retime("earlier", 1000, -2000), retime("later", 3000, 9000)]);
        let job = format!(
            "[limits]\ncall-time = '60s'\n[[input]]\nname = 'left'\nfile = 'left.jsonl'\ntimestamp = 'ts'\n\
             [[stage]]\nname = 'a'\nplugin = {{ path = {:?}, config.delay = '10ms' }}\n\
             input = [{{ from = 'left', key = 'key' }}]\n\
             lookup = [{{ name = 'levels', input = 'left', by = 'user', http = 'http://127.0.0.1:{}/{{key}}' }}]\n\
             [[stage]]\nname = 'b'\nplugin = {{ path = {:?}, config.timeout = '1h' }}\n\
             input = [{{ from = 'a.side', key = 'key', out-of-order = '1m' }}]\n",
            component(&self.project),
            self.port,
            component("plugins/order-timeout"),
        );
        workspace.write("job.toml", job);
        workspace.run("run job.toml --out out").succeeds();
        let expected = [("earlier", 1000), ("earlier", -2000), ("later", 3000), ("later", 9000)]
            .map(|(key, at)| json!({ "order_id": key, "type": "PAY", "at": at }));
        assert_eq!(sorted(workspace.rows("out/unmatched.jsonl")), sorted(expected.into()));
    }

    /// `fail` and `crash` measure their number before they fail.
    fn measures(&self) {
        let commands =
            [("measure", 1), ("fail", 2), ("measure", 20), ("measure", 4), ("crash", 6), ("measure", 5), ("fail", 8)];
        let outcome = self.run(commands.map(|(action, n)| json!({ "do": action, "n": n })));
        assert_eq!(outcome.rows("dead-letter").len(), 3);
        let expected = json!([
            { "stage": "", "name": "half", "kind": "gauge", "value": 2.5, "count": 4 },
            {
                "stage": "", "name": "sizes", "kind": "histogram", "value": 30, "count": 4,
                "buckets": [[1.5, 1], [4, 2], [10, 3]],
            },
            { "stage": "", "name": "total", "kind": "counter", "value": 30, "count": 4 },
        ]);
        assert_eq!(rule_metrics(&outcome.0), expected);
    }

    /// A revisit adds one to `last`, sets a timer and emits a row. It then fails if `last` was negative.
    fn revisits(&self, source: &str) {
        let workspace = Workspace::new();
        workspace.write("left.jsonl", "");
        workspace.write("job.toml", self.job("", "", &["left"]));
        let place = self.place(source, "cannot revisit");
        let scenario = format!(
            "[given]\nstate.bad.last = -3\nstate.good.last = 7\n\
             [[step]]\nwatermark = 100\n\
             [[step]]\nrevisit = true\nout.main = [{{ revisited = 'good', last = 7 }}]\nfails = ['cannot revisit -3']\n\
             state.bad.last = -3\nstate.good.last = 8\ntimers.good = [{{ at = 110, name = 'revisited' }}]\n\
             [[step]]\nrevisit = 'bad'\nfails = ['{place}']\n\
             [[step]]\nwatermark = 110\nout.main = [{{ timer = 'revisited', event_time = true, at = 110 }}]\n"
        );
        workspace.write("scenarios/revisit.toml", scenario);
        workspace.run("test scenarios/revisit.toml").succeeds();
    }

    fn migrates(&self) {
        let workspace = Workspace::new();
        let (add, report) =
            (json!({ "key": 1, "ts": 0, "do": "add", "n": 7 }), json!({ "key": 1, "ts": 0, "do": "report" }));
        for (version, commands) in [(1, vec![&add]), (2, vec![&add, &report, &report])] {
            workspace.write_lines("left.jsonl", commands);
            workspace.write("job.toml", self.job("on-end = 'suspend'", &format!(", version = {version}"), &["left"]));
            workspace.run("run job.toml --out out --state state").succeeds();
        }
        let values: Vec<_> = workspace.rows("out/main.jsonl").iter().map(|row| row["last"].clone()).collect();
        assert_eq!(values, [701, 701]);
    }
}

fn empty_report() -> Value {
    json!({
        "last": null, "recent": null, "highest": null, "mean": null, "history": [], "keys": [],
        "down": [], "square": null, "named": null,
    })
}

/// Starts an HTTP server that knows one user and fails on another. Returns its port.
fn serve_levels() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: String =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head.split(' ').nth(1) {
                Some("/known") => (200, r#"{"level":"gold"}"#),
                Some("/broken") => (500, ""),
                _ => (404, ""),
            };
            write!(stream, "HTTP/1.1 {status} \r\nconnection: close\r\n\r\n{body}").ok();
        }
    });
    port
}

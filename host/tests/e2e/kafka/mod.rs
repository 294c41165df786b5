//! Jobs on a real broker.

mod chaos;
mod cluster;
mod connections;
mod damage;
mod inputs;
mod limits;
mod login;
mod outputs;
mod recovery;
mod released;
mod swaps;
mod time;
mod workload;
mod wrong_time;

use rdkafka::Message;
use serde_json::{Value, json};

use crate::support::shop::{self, Shop};
use crate::support::{Broker, Finished, Running, Workspace, component, eventually, unique};

/// The time that a scenario calls 0.
const START: i64 = 1_700_000_000_000;

const BOUNDED: &str = "stop-at-end = true";

/// A job with a name, topics and a folder of its own.
struct Job<'a> {
    broker: &'a Broker,
    name: String,
    workspace: Workspace,
    /// Lines before the job file's first table.
    options: String,
    kafka: String,
    plugin: String,
    /// Each input's name, and its options besides its topic.
    inputs: Vec<(&'static str, String)>,
    /// Options of every input.
    all_inputs: String,
    /// Tables at the end of the job file.
    tables: String,
}

impl<'a> Job<'a> {
    fn new(broker: &'a Broker, project: &str, config: &str) -> Self {
        Self {
            broker,
            name: unique("job"),
            workspace: Workspace::new(),
            options: "shards = 2".into(),
            kafka: broker.table(),
            plugin: format!("[plugin]\npath = {:?}\nconfig = {{ {config} }}", component(project)),
            inputs: Vec::new(),
            all_inputs: String::new(),
            tables: String::new(),
        }
    }

    /// The order rule with a timeout of 10 s, on the inputs `orders` and `payments`.
    fn orders(broker: &'a Broker, partitions: i32) -> Self {
        let fields = "key = \"order_id\"\ntimestamp = \"ts\"";
        let job = Self::new(broker, "plugins/order-timeout", "timeout = \"10s\"");
        job.input("orders", partitions, fields).input("payments", partitions, fields)
    }

    /// A rule that counts each key's records, unless they ask for something else, on the input `events`.
    fn counting(broker: &'a Broker, partitions: i32) -> Self {
        let job = Self::new(broker, "tests/guests/misbehaving", "ttl = \"60s\"");
        job.input("events", partitions, "key = \"key\"\ntimestamp = \"ts\"")
    }

    /// `examples/wide-table`, on topics.
    fn wide_table(broker: &'a Broker) -> Self {
        let job = Self { plugin: String::new(), ..Self::new(broker, "plugins/order-timeout", "") };
        let job =
            shop::TABLES.into_iter().fold(job, |job, table| job.input(table, shop::PARTITIONS, "format = 'debezium'"));
        let example = Shop::job_file();
        let inputs = job
            .inputs
            .iter()
            .map(|(name, own)| (*name, format!("{own}\n{} = 'id'", if *name == "order_lines" { "id" } else { "key" })));
        Self { inputs: inputs.collect(), tables: example[example.find("[[stage]]").unwrap()..].into(), ..job }
    }

    fn input(mut self, name: &'static str, partitions: i32, options: &str) -> Self {
        self.broker.create_topic(&self.topic(name), partitions, &[]);
        self.inputs.push((name, options.into()));
        self
    }

    fn with(mut self, option: &str) -> Self {
        self.options += &format!("\n{option}");
        self
    }

    fn with_inputs(mut self, options: &str) -> Self {
        self.all_inputs = options.into();
        self
    }

    /// The topic of an input or an output, or an internal one.
    fn topic(&self, name: &str) -> String {
        format!("{}.{name}", self.name)
    }

    fn save(&self) {
        let Self { name, options, kafka, plugin, all_inputs, tables, .. } = self;
        let input = |(input, own): &(&str, String)| {
            format!("[[input]]\nname = \"{input}\"\ntopic = \"{}\"\n{own}\n{all_inputs}\n", self.topic(input))
        };
        let inputs: String = self.inputs.iter().map(input).collect();
        self.workspace
            .write("job.toml", format!("name = \"{name}\"\n{options}\n{plugin}\n{kafka}\n{inputs}\n{tables}"));
    }

    /// Starts `mortise` with these arguments, on the job as it now stands.
    fn command(&self, arguments: &str) -> Running {
        self.save();
        self.workspace.start(arguments)
    }

    fn start_in(&self, state: &str) -> Running {
        self.command(&format!("run job.toml --state {state}"))
    }

    fn start(&self) -> Running {
        self.start_in("state")
    }

    #[track_caller]
    fn run(&self) -> Finished {
        self.start().finish()
    }

    fn wipe(&self, state: &str) {
        std::fs::remove_dir_all(self.workspace.path(state)).unwrap();
    }

    fn write(&self, input: &str, partition: i32, rows: impl IntoIterator<Item = Value>) {
        self.broker.produce(&self.topic(input), partition, rows);
    }

    /// An output's rows, once no transaction is open on it.
    fn rows(&self, output: &str) -> Vec<Value> {
        self.broker.settled_rows(&self.topic(output))
    }

    #[track_caller]
    fn await_rows(&self, output: &str, count: usize) -> Vec<Value> {
        self.broker.await_rows(&self.topic(output), count)
    }

    /// Waits until the control topic names this process as the job's owner.
    #[track_caller]
    fn await_owner(&self, process: &Running) {
        let name = format!("pid {}", process.pid());
        eventually("a takeover", || {
            let records = self.broker.records(&self.topic("mortise-control"));
            let claim = records.iter().rfind(|record| record.key() == Some(b"owner"))?;
            claim.payload()?.starts_with(name.as_bytes()).then_some(())
        });
    }

    /// Waits until the job's group has reached the end of each input.
    #[track_caller]
    fn await_no_lag(&self) {
        let gauge = self.broker.gauge("read_uncommitted");
        for (input, _) in &self.inputs {
            let topic = self.topic(input);
            eventually(&format!("the lag of {input} to be 0"), || {
                let offsets = self.broker.group_offsets(&self.name, &topic).into_iter().collect::<Option<Vec<_>>>()?;
                (offsets == gauge.ends(&topic)?).then_some(())
            });
        }
    }
}

fn at(seconds: i64) -> i64 {
    START + seconds * 1000
}

/// Random, unless SEED gives it.
fn seed() -> u64 {
    let seed = std::env::var("SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    seed
}

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn order(id: &str, time: i64) -> Value {
    json!({"order_id": id, "type": "CREATE", "ts": time})
}

fn payment(id: &str, time: i64) -> Value {
    json!({"order_id": id, "type": "PAY", "ts": time})
}

fn event(key: &str, seconds: i64) -> Value {
    json!({"key": key, "ts": at(seconds)})
}

/// The named fields of each row as one line of text, in sorted order.
fn show(rows: &[Value], fields: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let line = |row: &Value| fields.iter().map(|field| text(&row[field])).collect::<Vec<_>>().join(" ");
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    lines.sort();
    lines
}

fn ids(rows: &[Value]) -> Vec<String> {
    show(rows, &["order_id"])
}

/// Each key with the count that the counting rule gave it.
fn counts(rows: &[Value]) -> Vec<String> {
    show(rows, &["key", "count"])
}

const NONE: [&str; 0] = [];

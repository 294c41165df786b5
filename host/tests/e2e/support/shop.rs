//! Seeded changes to the four tables of `examples/wide-table`, and the table that they must end in.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::time::Instant;

use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use super::{Broker, PATIENCE, Sender, checkout, eventually};

pub const TABLES: [&str; 4] = ["order_lines", "orders", "customers", "products"];
pub const PARTITIONS: i32 = 3;

/// Rows by the text of their keys.
pub type Table = BTreeMap<String, Value>;

pub struct Shop {
    /// Each with its table and its row's id.
    pub changes: Vec<(&'static str, u32, Value)>,
}

impl Shop {
    /// About half of the changes move a row to another key.
    pub fn new(changes: usize, seed: u64) -> Self {
        let (mut random, lines) = (fastrand::Rng::with_seed(seed), (changes as u32 / 8).max(40));
        let sizes = [lines, lines / 3, lines / 10, lines / 10];
        let change = |step: usize| {
            let table = [0, 0, 0, 0, 0, 1, 1, 1, 2, 3][random.usize(..10)];
            let [id, order, customer, product] = [table, 1, 2, 3].map(|of| random.u32(..sizes[of]));
            let (product, source) = (Some(product).filter(|id| id % 9 > 0), json!({"ts_ms": 1_700_000_000_000 + step}));
            let after = match table {
                0 => json!({"id": id, "order_id": order, "product_id": product, "quantity": random.u8(..3)}),
                1 => json!({"id": id, "customer_id": customer, "status": (["NEW", "PAID"][random.usize(..2)])}),
                _ => json!({"id": id, "name": format!("name {}", random.u8(..))}),
            };
            let change = match random.u8(..10) {
                0 => json!({"op": "d", "before": {"id": id}, "source": source}),
                _ => json!({"op": "u", "after": after, "source": source}),
            };
            (TABLES[table], id, change)
        };
        Self { changes: (0..changes).map(change).collect() }
    }

    pub fn job_file() -> String {
        fs::read_to_string(checkout("examples/wide-table/job.toml")).unwrap()
    }

    pub fn send(&self, job: &str, sender: &Sender, range: Range<usize>) {
        for (table, id, change) in &self.changes[range] {
            let (topic, payload) = (format!("{job}.{table}"), change.to_string());
            sender.send(BaseRecord::to(&topic).partition(*id as i32 % PARTITIONS).payload(payload.as_bytes()));
        }
        sender.flush();
    }

    /// The wide table after this many changes.
    pub fn expected(&self, changes: usize) -> Table {
        let rows: BTreeMap<_, _> = self.changes[..changes]
            .iter()
            .map(|(table, id, change)| ((*table, u64::from(*id)), &change["after"]))
            .collect();
        let find =
            |table, id: &Value| id.as_u64().and_then(|id| rows.get(&(table, id)).copied()).unwrap_or(&Value::Null);
        let wide = |line: &Value| {
            let order = Some(find("orders", &line["order_id"])).filter(|order| !order.is_null())?;
            let row = json!({
                "line_id": line["id"], "quantity": line["quantity"], "order_id": order["id"], "status": order["status"],
                "customer": find("customers", &order["customer_id"])["name"], "product": find("products", &line["product_id"])["name"],
            });
            Some((json!({"line_id": line["id"]}).to_string(), row))
        };
        rows.iter().filter(|((table, _), _)| *table == "order_lines").filter_map(|(_, line)| wide(line)).collect()
    }
}

impl Broker {
    /// Waits until these are the last rows under the topic's keys, or else shows what was written to one that differs.
    #[track_caller]
    pub fn await_table(&self, topic: &str, expected: &Table) {
        let began = Instant::now();
        eventually("the model's table", || {
            let found = self.fold(topic, |_| {});
            let differing =
                Vec::from_iter(found.keys().chain(expected.keys()).filter(|key| found.get(*key) != expected.get(*key)));
            let Some(key) = differing.first() else { return Some(()) };
            if began.elapsed() > PATIENCE * 3 / 4 {
                let own = self.records(topic).into_iter().filter(|record| record.key() == Some(key.as_bytes()));
                let written = Vec::from_iter(
                    own.map(|record| String::from_utf8_lossy(record.payload().unwrap_or(b"null")).into_owned()),
                );
                panic!(
                    "{} keys differ. {key} should be {:?}, and got {written:#?}",
                    differing.len(),
                    expected.get(*key)
                );
            }
            None
        });
    }

    /// The last row under each key of a topic. None may repeat the one before it.
    pub fn compacted(&self, topic: &str) -> Table {
        self.fold(topic, |key| panic!("{key} was written again"))
    }

    fn fold(&self, topic: &str, on_repeat: fn(&str)) -> Table {
        let mut table = Table::new();
        for record in self.records(topic) {
            let key = String::from_utf8(record.key().unwrap().into()).unwrap();
            let row = record.payload().map(|row| serde_json::from_slice::<Value>(row).unwrap());
            let before = match &row {
                Some(row) => table.insert(key.clone(), row.clone()),
                None => table.remove(&key),
            };
            if before == row {
                on_repeat(&key);
            }
        }
        table
    }
}

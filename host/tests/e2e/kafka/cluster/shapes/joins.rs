//! Joins that gain tables, stages and columns, and get other bounds.

use rdkafka::producer::BaseRecord;

use super::*;

alone_and_in_a_cluster!(
    the_wide_table_gains_a_column_and_a_stage,
    a_latest_join_gains_and_loses_a_table,
    an_interval_join_gets_other_bounds,
    a_regular_join_gets_another_ttl,
    a_script_gets_other_columns_and_filters,
);

fn without(table: shop::Table, columns: &[&str]) -> shop::Table {
    let narrow = |mut row: Value| {
        row.as_object_mut().unwrap().retain(|column, _| !columns.contains(&column.as_str()));
        row
    };
    table.into_iter().map(|(key, row)| (key, narrow(row))).collect()
}

fn the_wide_table_gains_a_column_and_a_stage(nodes: Nodes) {
    let (broker, shop, mut job) = (Broker::shared(), Shop::new(8000, seed()), Job::wide_table(Broker::shared()));
    let (whole, products) = (job.tables.clone(), job.inputs.pop().unwrap());
    let [last_stage, output] = [whole.rfind("[[stage]]").unwrap(), whole.find("[[output]]").unwrap()];
    let two_stages =
        format!("{}{}", &whole[..last_stage], &whole[output..]).replace("product_id = \"line.product_id\"\n", "");
    job.tables = two_stages.replace("customer = \"customers.name\"\n", "");
    let (name, sender, mut cluster) = (job.name.clone(), broker.sender(), Cluster::running(job, nodes));
    let write = |part| shop.send(&name, &sender, part);
    write(0..2000);
    cluster.await_latest("main", &without(shop.expected(2000), &["customer", "product"]));

    cluster.under_load(2000..2200, &write, |cluster| {
        cluster.job.tables.clone_from(&two_stages);
        cluster.deploy("--revisit");
        cluster.crash();
    });
    cluster.await_latest("main", &without(shop.expected(2200), &["product"]));
    cluster.under_load(2200..2600, &write, |cluster| {
        cluster.job.inputs.push((products.0, format!("{}\nstart = 'earliest'", products.1)));
        cluster.job.tables.clone_from(&whole);
        cluster.deploy("--revisit");
        cluster.crash();
    });
    cluster.await_latest("main", &shop.expected(2600));
    write(2600..7000);
    cluster.await_latest("main", &shop.expected(7000));

    // The last stage goes again, and then comes back as one that drops rows.
    let products = cluster.job.inputs.pop().unwrap();
    cluster.job.tables = two_stages;
    cluster.deploy("--revisit");
    cluster.crash();
    cluster.await_latest("main", &without(shop.expected(7000), &["product"]));
    cluster.under_load(7000..8000, &write, |cluster| {
        let (before, last) = whole.split_at(last_stage);
        cluster.job.inputs.push(products);
        cluster.job.tables = format!("{before}{}", last.replace("\"left\"", "\"inner\""));
        let plan = cluster.deploy("")["shape"].to_string();
        assert!(plan.contains("mortise revisit --stage by_customer"), "{plan}");
        cluster.crash();
    });
    cluster.ask("a", "revisit", "--stage by_customer").succeeds();
    cluster
        .await_latest("main", &shop.expected(8000).into_iter().filter(|(_, row)| !row["product"].is_null()).collect());
    assert_eq!(cluster.job.rows("dead-letter"), [0; 0]);
}

fn a_latest_join_gains_and_loses_a_table(nodes: Nodes) {
    const TABLES: [&str; 3] = ["users", "levels", "scores"];
    let (broker, mut random) = (Broker::shared(), fastrand::Rng::with_seed(seed()));
    let changes = Vec::from_iter((0..6000).map(|_| (TABLES[random.usize(..3)], random.u32(..400))));
    let row = |step: usize| json!({"key": format!("u{}", changes[step].1), "ts": START + step as i64});
    let model = |steps: usize, tables: &[&str]| {
        let last = BTreeMap::from_iter((0..steps).map(|step| (changes[step], row(step))));
        let wide = |id| Value::from_iter(tables.iter().map(|table| (*table, json!(last.get(&(*table, id))))));
        shop::Table::from_iter(
            last.keys().filter(|(table, _)| *table == "users").map(|(_, id)| (format!("u{id}"), wide(*id))),
        )
    };
    let job = Job { plugin: String::new(), ..Job::new(broker, "plugins/order-timeout", "") };
    let mut job = TABLES.into_iter().fold(job, |job, table| job.input(table, 1, "key = 'key'\ntimestamp = 'ts'"));
    let scores = job.inputs.pop().unwrap();
    job.tables = "[join]\nkind = 'latest'\ntype = 'left'".into();
    let (name, sender, mut cluster) = (job.name.clone(), broker.sender(), Cluster::running(job, nodes));
    let write = |part: Range<usize>| {
        for step in part {
            sender
                .send(BaseRecord::to(&format!("{name}.{}", changes[step].0)).payload(row(step).to_string().as_bytes()));
        }
        sender.flush();
    };
    write(0..2000);
    cluster.await_latest("main", &model(2000, &TABLES[..2]));

    cluster.under_load(2000..2300, &write, |cluster| {
        cluster.job.inputs.push((scores.0, format!("{}\nstart = 'earliest'", scores.1)));
        cluster.deploy("--revisit");
        cluster.crash();
    });
    cluster.await_latest("main", &model(2300, &TABLES));
    cluster.under_load(2300..6000, &write, |cluster| {
        cluster.job.inputs.remove(1);
        cluster.job.tables += "\nttl = '1d'";
        cluster.deploy("--revisit");
        cluster.crash();
    });
    let mut expected = model(6000, &["users", "scores"]);
    cluster.await_latest("main", &expected);

    let [(deleted, _), (erased, _)] = [expected.pop_first().unwrap(), expected.pop_last().unwrap()];
    cluster.ask("a", "repair", &format!("{deleted} --delete")).succeeds();
    cluster.ask("a", "erase", &format!("{erased} --yes")).succeeds();
    cluster.crash();
    cluster.await_latest("main", &expected);
}

/// A job with `[join]` on orders and payments, and what writes orders `o0`, `o1`, … to it at time 0.
fn joining(join: &str, nodes: Nodes) -> (Cluster<'static>, impl Fn(Range<usize>) + Sync) {
    let job = Job { plugin: String::new(), tables: format!("[join]\n{join}"), ..Job::orders(Broker::shared(), 1) };
    let (topic, sender) = (job.topic("orders"), job.broker.sender());
    (Cluster::running(job, nodes), move |ids: Range<usize>| {
        sender.produce(&topic, 0, ids.map(|id| order(&format!("o{id}"), START)))
    })
}

impl Cluster<'_> {
    fn set_join(&mut self, old: &str, new: &str) -> Value {
        self.job.tables = self.job.tables.replace(old, new);
        self.deploy("")
    }

    /// Moves both inputs to this second, and pays the orders once the job is there.
    fn pay_at(&mut self, second: i64, ids: Range<usize>) {
        for input in ["orders", "payments"] {
            self.job.write(input, 0, [order(&format!("{input} clock"), at(second))]);
        }
        self.await_status("time to pass", |status| status["time"]["watermark"].as_i64() >= Some(at(second) - 1));
        self.job.write("payments", 0, ids.map(|id| payment(&format!("o{id}"), at(second))));
    }

    /// Stops the job, and gives each order's id with the second of its payment.
    fn pairs(&mut self) -> Vec<(usize, Option<i64>)> {
        self.job.await_no_lag();
        self.stop();
        let pair = |row: &Value| {
            let id = row["orders"]["order_id"].as_str()?.strip_prefix('o')?.parse().ok()?;
            Some((id, row["payments"]["ts"].as_i64().map(|time| (time - START) / 1000)))
        };
        let mut pairs = Vec::from_iter(self.job.rows("main").iter().filter_map(pair));
        pairs.sort_unstable();
        pairs
    }
}

fn an_interval_join_gets_other_bounds(nodes: Nodes) {
    let (mut cluster, open) = joining("kind = 'interval'\ntype = 'left'\nlower = '0s'\nupper = '10s'", nodes);
    open(0..2000);
    cluster.under_load(2000..4000, &open, |cluster| {
        let plan = cluster.set_join("10s", "60s")["shape"].to_string();
        assert!(plan.contains("narrower bounds have already dropped"), "{plan}");
        cluster.crash();
    });
    cluster.pay_at(20, 0..1000);
    cluster.job.await_rows("main", 1000);
    cluster.set_join("60s", "30s");
    cluster.crash();
    cluster.pay_at(29, 1000..2500);
    cluster.pay_at(40, 2500..3000);
    cluster.job.await_rows("main", 4000);
    let paid = |id| [(1000, 20), (2500, 29)].into_iter().find(|(below, _)| id < *below).map(|(_, second)| second);
    assert!(cluster.pairs() == Vec::from_iter((0..4000).map(|id| (id, paid(id)))));
}

fn a_regular_join_gets_another_ttl(nodes: Nodes) {
    let (mut cluster, open) = joining("kind = 'regular'\nttl = '10s'", nodes);
    open(0..2000);
    cluster.under_load(2000..4000, &open, |cluster| {
        cluster.set_join("10s", "1h");
        cluster.crash();
    });
    cluster.pay_at(100, 0..2500);
    cluster.job.await_rows("main", 2500);
    cluster.set_join("1h", "200s");
    cluster.crash();
    cluster.pay_at(190, 2500..3000);
    cluster.job.await_rows("main", 3000);
    cluster.pay_at(210, 3000..4000);
    assert!(cluster.pairs() == Vec::from_iter((0..3000).map(|id| (id, Some(if id < 2500 { 100 } else { 190 })))));
}

fn a_script_gets_other_columns_and_filters(nodes: Nodes) {
    let (broker, shop, mut job) = (Broker::shared(), Shop::new(5000, seed()), Job::wide_table(Broker::shared()));
    let (name, address) = (job.name.clone(), broker.address());
    let compile = |job: &mut Job<'_>, (sink, columns): (&str, &str), filter: &str| {
        let topic = |topic| format!("'topic' = '{name}.{topic}', 'properties.bootstrap.servers' = '{address}'");
        let changes = |table| format!("WITH ('connector' = 'kafka', {}, 'format' = 'debezium-json')", topic(table));
        let script = format!(
            "SET 'pipeline.name' = '{name}';
             CREATE TABLE lines (id INT PRIMARY KEY NOT ENFORCED, order_id INT, quantity INT) {};
             CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, status STRING) {};
             CREATE TABLE wide (line_id INT PRIMARY KEY NOT ENFORCED, order_id INT, quantity INT{sink})
               WITH ('connector' = 'upsert-kafka', {}, 'key.format' = 'json', 'value.format' = 'json');
             INSERT INTO wide SELECT l.id, o.id, quantity{columns} FROM lines l JOIN orders o ON l.order_id = o.id {filter}",
            changes("order_lines"),
            changes("orders"),
            topic("main")
        );
        job.workspace.write("job.sql", script);
        let explained = job.workspace.run("sql job.sql --explain").succeeds().stdout;
        (job.inputs, job.plugin, job.tables) =
            (Vec::new(), String::new(), explained[explained.find("[[input]]").unwrap()..].into());
    };
    compile(&mut job, ("", ""), "");
    let (sender, mut cluster) = (broker.sender(), Cluster::running(job, nodes));
    let write = |part| shop.send(&name, &sender, part);
    let model = |changes, dropped: &[&str], keeps: fn(&Value) -> bool| {
        let kept = shop.expected(changes).into_iter().filter(|(_, row)| keeps(row)).collect();
        without(kept, &[&["customer", "product"], dropped].concat())
    };
    write(0..2000);
    cluster.await_latest("main", &model(2000, &["status"], |_| true));
    cluster.under_load(2000..2200, &write, |cluster| {
        compile(&mut cluster.job, (", status STRING", ", status"), "WHERE quantity > 0 AND status = 'PAID'");
        cluster.deploy("--revisit");
        cluster.crash();
    });
    cluster.await_latest("main", &model(2200, &[], |row| row["quantity"] != 0 && row["status"] == "PAID"));
    cluster.under_load(2200..2400, &write, |cluster| {
        compile(&mut cluster.job, (", status STRING", ", status"), "WHERE quantity > 1 AND status = 'PAID'");
        let lost = cluster.deploy("--revisit")["shape"]["not_recovered"].to_string();
        assert!(lost.contains("the earlier `where` dropped"), "{lost}");
    });
    cluster.await_latest("main", &model(2400, &[], |row| row["quantity"] == 2 && row["status"] == "PAID"));
}

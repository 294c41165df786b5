use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use super::*;
use crate::support::{Running, free_port};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

struct Postgres {
    folder: Workspace,
    port: u16,
    server: Option<Running>,
}

impl Postgres {
    fn with(sql: &str) -> Self {
        let mut postgres = Self { folder: Workspace::with_certificate(), port: free_port(), server: None };
        postgres.folder.write("password", "hunter2");
        if rustix::process::geteuid().is_root() {
            for name in ["", "key.pem"] {
                std::os::unix::fs::chown(postgres.folder.path(name), Some(NOBODY), None).unwrap();
            }
        }
        let options = "-D data -U ann --pwfile password --auth scram-sha-256 --no-sync --no-locale -E UTF8";
        Running::spawn(postgres.command("initdb").args(options.split(' '))).finish().succeeds();
        postgres.start();
        postgres.ask(sql);
        postgres
    }

    fn psql(&self) -> Command {
        let mut psql = self.command("psql");
        psql.args([&self.url("hunter2"), "-At"]);
        psql
    }

    fn ask(&self, sql: &str) -> String {
        Running::spawn(self.psql().args(["-c", sql])).finish().succeeds().stdout.trim().to_owned()
    }

    /// Debian keeps the server's programs off the path.
    fn command(&self, program: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let path = versions.map(|version| version.path().join("bin").join(program)).filter(|path| path.exists()).max();
        let mut command = Command::new(path.unwrap_or(PathBuf::from(program)));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.folder.path(""));
        command
    }

    fn url(&self, password: &str) -> String {
        format!("postgres://ann:{password}@127.0.0.1:{}/postgres", self.port)
    }

    fn start(&mut self) {
        let options = format!("-D data -F -h 127.0.0.1 -p {} -c unix_socket_directories=", self.port);
        let server = Running::spawn(self.command("postgres").args(options.split(' ')));
        self.server.insert(server).says("ready to accept connections");
    }

    fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.signal(Signal::INT);
            server.finish();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

#[test]
fn postgres_answers_by_any_type_of_key_and_through_a_restart() {
    let mut postgres = Postgres::with(
        "CREATE TABLE users (id bigint PRIMARY KEY, name text, credit numeric);
         INSERT INTO users VALUES (1, 'O''Hara', 12345678901234567890.10), (2, repeat('x', 100000), NULL)",
    );
    let url = postgres.url("hunter2");
    let asking = |query: &str| format!("postgres = '{url}'\nquery = '{query}'\ncache-ttl = '0s'\ntimeout = '1m'");
    let (by_id, found) =
        (asking("SELECT * FROM users WHERE id = $1;"), r#"{"id":1,"name":"O'Hara","credit":12345678901234567890.10}"#);

    let workspace = with_orders(&by_id, [json!(1), json!("1"), json!(2), json!(3), json!("1 OR true"), json!("\0")]);
    workspace.run(RUN).succeeds();
    assert_eq!(results(&workspace), [found, found, "nothing", "nothing", "nothing"]);
    assert!(workspace.rows("out/dead-letter.jsonl")[0]["cause"].as_str().unwrap().contains("larger than"));
    let by_name = asking("SELECT id FROM users WHERE name = $1 -- by name");
    assert_eq!(looked_up(&by_name, ["O'Hara", "' OR ''='"]), [r#"{"id":1}"#, "nothing"]);

    with_orders(&asking("SELECT nme FROM users WHERE id = $1"), [1]).run(RUN).fails_with(&["\"nme\"", "`query`"]);
    let refused = with_orders(&by_id.replace("hunter2", "hunter3"), [1]).run(RUN).fails_with(&["password"]);
    assert!(!refused.stderr.contains("hunter3"));

    let workspace = with_stdin(&format!("{by_id}\nconcurrency = 1"));
    let mut running = workspace.start(RUN);
    running.feed(order(0, 1));
    await_results(&workspace, 1);
    postgres.stop();
    running.feed(order(1, 1));
    running.says("the job waits");
    postgres.start();
    assert!(!running.finish().succeeds().stderr.contains("hunter2"));
    assert_eq!(results(&workspace), [found, found]);
}

#[test]
fn queries_that_time_out_on_a_locked_table_leave_no_connections_behind() {
    let postgres = Postgres::with("CREATE TABLE users AS SELECT generate_series(0, 99) AS id");
    let mut locker = Running::spawn(&mut postgres.psql());
    locker.feed("BEGIN; LOCK users;");
    eventually("the lock", || locker.stdout().contains("LOCK TABLE").then_some(()));
    let blocked = || postgres.ask("SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'");
    let query = "query = 'SELECT id FROM users WHERE id = $1'\ntimeout = '1s'";
    let workspace = with_orders(&format!("postgres = '{}'\n{query}", postgres.url("hunter2")), 0..100);

    let (killed, mut seen) = (workspace.start(RUN), BTreeSet::new());
    eventually("each connection to be replaced twice", || {
        let now = blocked();
        assert!(now.lines().count() <= 16, "{now}");
        seen.extend(now.lines().map(String::from));
        (seen.len() >= 48).then_some(())
    });
    drop(killed);
    eventually("the server to let go of a killed job", || blocked().is_empty().then_some(()));

    let mut running = workspace.start(RUN);
    running.says("no answer within its `timeout`");
    locker.finish().succeeds();
    running.finish().succeeds();
    assert_eq!(results(&workspace), (0..100).map(|id| json!({"id": id}).to_string()).collect::<Vec<_>>());
}

#[test]
fn postgres_is_verified_as_sslmode_says_and_no_refusal_is_an_outage() {
    let (mut postgres, stranger) = (Postgres::with("SELECT"), Workspace::with_certificate());
    let (url, [own, other]) =
        (postgres.url("hunter2"), [&postgres.folder, &stranger].map(|keys| keys.path("cert.pem")));
    let job = |url: &str| {
        let query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid() AND $1 = 1";
        with_orders(&format!("postgres = '{url}'\nquery = '{query}'\ntimeout = '1m'\non-failure = 'continue'"), [1])
    };
    job(&format!("{url}?sslmode=require")).run(RUN).fails_with(&["does not support TLS", "`sslmode`"]);
    job(&url.replace(":hunter2", "")).run(RUN).fails_with(&["password missing"]);
    job(&format!("{url}?options=-cwork_mem%3Dmuch")).run(RUN).fails_with(&["work_mem", "parameters"]);
    job(&format!("{url}?sslrootcert=missing.pem")).run("check").fails_with(&["cannot read missing.pem"]);
    job(&format!("{url}?sslmode=verify")).run("check").fails_with(&["verify-full"]);

    for setting in ["ssl_cert_file = '../cert.pem'", "ssl_key_file = '../key.pem'", "ssl = on"] {
        postgres.ask(&format!("ALTER SYSTEM SET {setting}"));
    }
    postgres.stop();
    postgres.start();
    // The certificate does not have this name.
    let misnamed = url.replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1&";
    let (url, [own, other]) = (url + "?", [own, other].map(|file| format!("sslrootcert={}", file.display())));
    for trusted in
        [format!("{url}sslmode=verify-full&{own}"), format!("{misnamed}{own}&sslmode=verify-ca"), url.clone()]
    {
        let workspace = job(&trusted);
        workspace.run(RUN).succeeds();
        assert_eq!(results(&workspace), [r#"{"ssl":true}"#], "{trusted}");
    }
    for untrusted in [
        format!("{misnamed}sslmode=verify-full&{own}"),
        format!("{url}sslmode=verify-ca&{other}"),
        format!("{url}sslmode=verify-full"),
        format!("{url}sslmode=require"),
    ] {
        job(&untrusted).run(RUN).fails_with(&["certificate verify failed", "`sslrootcert`"]);
    }
}

#[test]
fn no_refusal_by_redis_is_an_outage() {
    let (port, tls_port, keys) = (free_port(), free_port(), Workspace::with_certificate());
    let options = format!(
        "--bind 127.0.0.1 --port {port} --tls-port {tls_port} --tls-cert-file cert.pem --tls-key-file key.pem \
         --tls-auth-clients no --requirepass hunter2"
    );
    let server = Running::spawn(Command::new("redis-server").current_dir(keys.path("")).args(options.split(' ')));
    eventually("Redis to start", || server.stdout().contains("Ready to accept").then_some(()));
    for (url, words) in [
        (format!("redis://127.0.0.1:{port}"), "password"),
        (format!("redis://:hunter2@127.0.0.1:{port}/99"), "database's number"),
        (format!("rediss://:hunter2@127.0.0.1:{tls_port}"), "SSL_CERT_FILE"),
    ] {
        let workspace = with_orders(&format!("redis = '{url}'\ntimeout = '1m'\non-failure = 'continue'"), [1]);
        workspace.run(RUN).fails_with(&[words]);
    }
    let trusting = with_orders(&format!("redis = 'rediss://:hunter2@127.0.0.1:{tls_port}'"), [1]);
    Running::spawn(trusting.command(RUN).env("SSL_CERT_FILE", keys.path("cert.pem"))).finish().succeeds();
    assert_eq!(results(&trusting), ["nothing"]);
}

fn start_redis(port: u16) -> Running {
    let options = ["--bind", "127.0.0.1", "--port", &port.to_string(), "--requirepass", "hunter2", "--save", ""];
    let server = Running::spawn(Command::new("redis-server").args(options));
    let client = redis::Client::open(format!("redis://:hunter2@127.0.0.1:{port}")).unwrap();
    let mut rows = redis::pipe();
    rows.set("user:1", r#"{"credit":1.10}"#).set("user:a b\r\n", "gold").hset("user:2", "level", "3");
    eventually("Redis to start", || rows.exec(&mut client.get_connection().ok()?).ok());
    server
}

#[test]
fn redis_answers_with_strings_and_hashes_and_through_a_restart() {
    let port = free_port();
    let server = start_redis(port);
    let lookup = format!("redis = 'redis://:hunter2@127.0.0.1:{port}'\nprefix = 'user:'\ncache-ttl = '0s'");
    let results = looked_up(&format!("{lookup}\non-failure = 'continue'\ntimeout = '1m'"), ["1", "a b\r\n", "9", "2"]);
    assert_eq!(results[..3], [r#"{"credit":1.10}"#, "\"gold\"", "nothing"]);
    assert!(results[3].contains("check the lookup's `type`"), "{results:?}");
    assert_eq!(looked_up(&format!("{lookup}\ntype = 'hash'"), [2, 9]), [r#"{"level":"3"}"#, "nothing"]);
    let refused = with_orders(&lookup.replace("hunter2", "hunter3"), [1]).run(RUN).fails_with(&["password"]);
    assert!(!refused.stderr.contains("hunter3"));

    let workspace = with_stdin(&lookup);
    let mut running = workspace.start(RUN);
    running.feed(order(0, 1));
    await_results(&workspace, 1);
    drop(server);
    running.feed(order(1, 9));
    running.says("the job waits");
    let _server = start_redis(port);
    running.finish().succeeds();
    assert_eq!(await_results(&workspace, 2), [r#"{"credit":1.10}"#, "nothing"]);
}

#[test]
fn a_script_looks_up_a_jdbc_table_by_expressions_and_in_a_chain() {
    let postgres = Postgres::with(
        "CREATE TABLE users (id bigint PRIMARY KEY, name text, credit numeric, joined timestamp, region int);
         INSERT INTO users VALUES (1, 'O''Hara', 12.10, '2024-05-01 12:00:00.5', 7), (2, 'Bo', NULL, NULL, 8);
         CREATE TABLE depots (region int, city text); INSERT INTO depots VALUES (7, 'Oslo'), (7, 'Rome')",
    );
    let jdbc = |table| {
        let url = format!("jdbc:postgresql://127.0.0.1:{}/postgres", postgres.port);
        format!(
            "WITH ('connector' = 'jdbc', 'url' = '{url}', 'table-name' = '{table}', 'username' = 'ann', 'password' = 'hunter2');"
        )
    };
    let workspace = Workspace::new();
    workspace.write_lines("orders.jsonl", ["u1", "u2", "u3"].map(|user| json!({"buyer": user})));
    let script = format!(
        "CREATE TABLE orders (buyer STRING, seen AS PROCTIME()) WITH ('connector' = 'filesystem', 'path' = 'orders.jsonl', 'format' = 'json');
         CREATE TABLE users (id BIGINT PRIMARY KEY NOT ENFORCED, name STRING, credit DECIMAL(9, 2), joined TIMESTAMP(3), region INT) {}
         CREATE TABLE depots (region INT, city STRING) {}
         SELECT u.name, u.credit * 2 AS credit, u.joined, d.city FROM orders o
         JOIN users FOR SYSTEM_TIME AS OF o.seen AS u ON u.id = CAST(SUBSTRING(o.buyer, 2) AS BIGINT)
         LEFT JOIN depots FOR SYSTEM_TIME AS OF o.seen AS d ON d.region = u.region",
        jdbc("users"),
        jdbc("depots")
    );
    workspace.write("job.sql", script);
    workspace.run("sql job.sql --out out").succeeds();
    let found = |city| json!({"name": "O'Hara", "credit": 24.2, "joined": "2024-05-01 12:00:00.5", "city": city});
    let alone = json!({"name": "Bo", "credit": null, "joined": null, "city": null});
    assert_eq!(workspace.rows("out/main.jsonl"), [found("Oslo"), found("Rome"), alone]);
}

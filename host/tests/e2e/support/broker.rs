//! Real Apache Kafka nodes on loopback.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::{Running, checkout, eventually};

/// Runs a node until a line comes on standard input. If that closes instead, the tests have ended,
/// however abruptly, so the node's folder goes too.
const KEEPER: &str = r#"
    folder=$1; shift
    "$@" </dev/null >"$folder/log" 2>&1 &
    while read -r -t 1; status=$?; ((status > 128)); do
        kill -0 $! || { echo "The node has exited" >>"$folder/log"; exit; }
    done
    kill -KILL $!
    wait
    ((status == 0)) || rm -rf "$folder"
"#;

/// One cluster, usually of one node.
pub struct Broker {
    nodes: Vec<Node>,
}

struct Node {
    port: u16,
    arguments: Vec<String>,
    folder: TempDir,
    keeper: Mutex<Option<Child>>,
}

/// A port below the range that outgoing connections use, so that it stays free across a restart.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    eventually("a free port", || {
        let port = Some(fastrand::u16(10_000..32_000)).filter(|port| GIVEN.lock().insert(*port))?;
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    })
}

impl Broker {
    /// The broker of every test that leaves it running.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Broker> = OnceLock::new();
        SHARED.get_or_init(|| Self::cluster(1))
    }

    /// Nodes for one test alone, which may stop them.
    pub fn cluster(nodes: usize) -> Self {
        Self::launch(nodes, |_, _| Vec::new())
    }

    /// One node with settings of its own, each `KEY=VALUE`, made from the plain listeners.
    pub fn with_settings(settings: impl Fn(&str) -> Vec<String>) -> Self {
        Self::launch(1, |port, controller| {
            settings(&format!("PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"))
        })
    }

    /// Each node has settings of its own, made from its port and its controller's.
    pub fn launch(count: usize, mut settings: impl FnMut(u16, u16) -> Vec<String>) -> Self {
        let ports: Vec<_> = (1..=count).map(|id| (id, free_port(), free_port())).collect();
        let voters: Vec<_> = ports.iter().map(|(id, _, controller)| format!("{id}@127.0.0.1:{controller}")).collect();
        let node = |&(id, port, controller): &(usize, u16, u16)| {
            let fixed =
                format!("--node {id} --port {port} --controller-port {controller} --voters {}", voters.join(","));
            let settings = settings(port, controller).into_iter().flat_map(|setting| ["--set".into(), setting]);
            let arguments = fixed.split(' ').map(String::from).chain(settings).collect();
            Node { port, arguments, folder: TempDir::new().unwrap(), keeper: Mutex::default() }
        };
        let broker = Self { nodes: ports.iter().map(node).collect() };
        broker.nodes.iter().for_each(Node::spawn);
        broker.nodes.iter().for_each(Node::await_start);
        broker
    }

    /// The value of `bootstrap.servers`.
    pub fn address(&self) -> String {
        self.nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect::<Vec<_>>().join(",")
    }

    /// A job file's `[kafka]` table.
    pub fn table(&self) -> String {
        format!("[kafka]\n\"bootstrap.servers\" = \"{}\"\n", self.address())
    }

    /// The low half of a topic's id, as the first node has it on disk.
    pub fn topic_id(&self, topic: &str) -> u64 {
        let file = self.nodes[0].folder.path().join(format!("data/{topic}-0/partition.metadata"));
        let id = eventually("a topic's id", || {
            let text = fs::read_to_string(&file).ok()?;
            BASE64_URL_SAFE_NO_PAD.decode(text.split_once("topic_id: ")?.1.trim()).ok()
        });
        u64::from_be_bytes(id[8..].try_into().unwrap())
    }

    /// Gives the clients of this id a quota.
    pub fn limit_producer(&self, client: &str, bytes_per_second: u64) {
        let jars = Command::new(checkout("scripts/jars")).arg("kafka").arg(checkout("tests/kafka/pom.xml")).output();
        let mut java = Command::new("java");
        java.arg("-cp").arg(format!("{}/*", String::from_utf8(jars.unwrap().stdout).unwrap().trim()));
        java.args(["-XX:TieredStopAtLevel=1", "kafka.admin.ConfigCommand", "--bootstrap-server", &self.address()]);
        java.args(["--alter", "--client", client, "--add-config", &format!("producer_byte_rate={bytes_per_second}")]);
        Running::spawn(&mut java).finish().succeeds();
    }

    /// Ends a node, counted from 0, as `kill -9` does.
    pub fn kill(&self, node: usize) {
        self.nodes[node].kill();
    }

    /// Starts a killed node on its old folder, and waits until it serves.
    pub fn revive(&self, node: usize) {
        self.nodes[node].spawn();
        self.nodes[node].await_start();
    }
}

impl Node {
    fn spawn(&self) {
        let folder = self.folder.path();
        fs::write(folder.join("log"), "").unwrap();
        let mut command = Command::new("bash");
        command.args(["-c", KEEPER, "keeper"]).arg(folder);
        command.arg(checkout("scripts/kafka")).arg("run").arg(folder).args(&self.arguments);
        // In a group of its own the keeper outlives a Ctrl-C, and so can clean up after it.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        *self.keeper.lock() = Some(command.spawn().unwrap());
    }

    fn await_start(&self) {
        eventually("the broker to start", || {
            let log = fs::read_to_string(self.folder.path().join("log")).unwrap();
            assert!(!log.contains("The node has exited"), "{log}");
            log.contains("Kafka Server started").then_some(())
        });
    }

    fn kill(&self) {
        if let Some(mut keeper) = self.keeper.lock().take() {
            writeln!(keeper.stdin.as_mut().unwrap()).ok();
            keeper.wait().ok();
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}

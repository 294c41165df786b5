use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;

use super::{Finished, Running, checkout};

const MORTISE: &str = env!("CARGO_BIN_EXE_mortise");

/// The component of a project in the checkout, such as `plugins/order-timeout`, built once a run.
pub fn component(project: &str) -> String {
    static BUILT: Mutex<BTreeMap<String, Arc<OnceLock<String>>>> = Mutex::new(BTreeMap::new());
    let slot = BUILT.lock().entry(project.to_owned()).or_default().clone();
    let build = || {
        let path = format!("{}/{}.wasm", env!("CARGO_TARGET_TMPDIR"), project.replace('/', "-"));
        let built = Command::new(MORTISE).arg("build").arg(checkout(project)).args(["-o", &path]).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        path
    };
    slot.get_or_init(build).clone()
}

/// A temporary folder in which commands run.
pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Holds `cert.pem`, which is for 127.0.0.1 and signed by its own `key.pem`.
    pub fn with_certificate() -> Self {
        let (workspace, mut openssl) = (Self::new(), Command::new("openssl"));
        let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=mortise \
                    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
        Running::spawn(openssl.current_dir(workspace.path("")).args(make.split_whitespace())).finish().succeeds();
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn write_lines(&self, name: &str, lines: impl IntoIterator<Item = impl Display>) {
        self.write(name, lines.into_iter().map(|line| format!("{line}\n")).collect::<String>());
    }

    /// The whole lines of a JSON Lines file. A missing file has none.
    pub fn rows(&self, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `mortise` with these arguments, which are split at white space.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(MORTISE);
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::spawn(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }
}

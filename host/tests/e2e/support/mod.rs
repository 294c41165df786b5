//! What the tests share.

mod broker;
pub mod harm;
mod http_mock;
mod network;
mod process;
mod server;
pub mod shop;
mod topics;
mod workspace;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use broker::{Broker, free_port};
pub use http_mock::HttpMock;
pub use network::Proxy;
pub use process::{Finished, Running};
pub use server::{Server, Session};
pub use topics::{Sender, unique};
pub use workspace::{Workspace, component};

/// Long enough for a loaded machine. No test measures speed with it.
const PATIENCE: Duration = Duration::from_secs(240);

/// A path within the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// Asks until there is an answer.
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

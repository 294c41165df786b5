//! `mortise demo`: a shipped rule on live orders, with nothing to install.

mod shop;

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, stderr};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result};
use tempfile::TempDir;
use url::form_urlencoded::Serializer;

use super::endpoint::Endpoint;
use super::expose::{ANY_LOOPBACK_PORT, Exposure};
use super::run::RunOptions;
use crate::sql;

const JOB: &str = include_str!("../../../demo/job.toml");
const RULE: &[u8] = include_bytes!("../../../demo/order-timeout.wasm");

/// Run a shipped rule on made-up live orders, with the console open.
#[derive(clap::Args)]
pub struct Demo {
    #[command(flatten)]
    exposure: Exposure,
}

impl Demo {
    pub fn run(mut self) -> Result<()> {
        let folder = private_folder().context("cannot make a temporary folder; set TMPDIR to a writable one")?;
        let path = |name| folder.path().join(name);
        fs::write(path("job.toml"), JOB)?;
        fs::write(path("order-timeout.wasm"), RULE)?;
        let [orders, payments] = [pipe(&path("orders"))?, pipe(&path("payments"))?];
        thread::Builder::new().name("shop".into()).spawn(move || shop::trade(orders, payments))?;

        // A run that listens waits for a repair, where another would end with a rule that fails.
        self.exposure.listen.get_or_insert_with(|| ANY_LOOPBACK_PORT.to_owned());
        let (plan, options) = (sql::load_job(&path("job.toml"))?, RunOptions::writing_to(path("out"), self.exposure));
        options.run_and_greet(plan, &path("job.toml"), None, None, |endpoint| greet(endpoint, folder.path()))
    }
}

fn private_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("mortise-demo-").permissions(PermissionsExt::from_mode(0o700)).tempdir()
}

/// A named pipe. It is opened for reading too, since opening it would otherwise wait for the job.
fn pipe(path: &Path) -> Result<File> {
    let name = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the name is a C string that outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error()).context("cannot make a pipe; set TMPDIR to a local folder");
    }
    Ok(File::options().read(true).write(true).open(path)?)
}

fn greet(Endpoint { url, token, name, .. }: &Endpoint, folder: &Path) {
    let place = Serializer::new(String::new()).extend_pairs([("job", name), ("token", token)]).finish();
    let console = format!("{url}/#{place}");
    eprintln!(
        "
Orders and payments are arriving. An order that is not paid within 10 seconds times out.

The console: {console}

In another terminal:
  mortise tail {name} timeout --no-follow            # the latest orders that timed out
  mortise deploy {name} --set timeout=20s --shadow   # try a longer wait, publishing nothing
  mortise shadow {name}                              # how the two differ, after half a minute
  mortise promote {name}                             # switch, with every open order kept

Ctrl-C ends the demo, and nothing of it is kept. For a rule of your own: mortise new shop --lang python
"
    );
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    if has_desktop && stderr().is_terminal() {
        // The address is on the screen anyway.
        open_in_browser(&console, folder).ok();
    }
}

/// Through a private file, since other users can read a command's arguments, and the address holds the token.
fn open_in_browser(address: &str, folder: &Path) -> Result<()> {
    let page = folder.join("console.html");
    fs::write(&page, format!(r#"<!doctype html><meta http-equiv="refresh" content="0;url={address}">"#))?;
    let mut opener = Command::new("xdg-open");
    let mut opener = opener.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    thread::spawn(move || opener.wait());
    Ok(())
}

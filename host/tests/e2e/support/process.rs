use std::io::Write;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

use super::eventually;

/// A process in the background, which is killed when this is dropped.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Finished {
    /// Absent if a signal ended the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into()
}

impl Running {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    /// Writes one line to standard input.
    pub fn feed(&mut self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until standard error holds the text.
    #[track_caller]
    pub fn says(&mut self, wanted: &str) {
        eventually(wanted, || {
            let exited = self.has_exited();
            let said = self.stderr().contains(wanted);
            assert!(said || !exited, "the process ended without saying {wanted:?}");
            said.then_some(())
        });
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes standard input and waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.child.stdin.take();
        let status = eventually("the process to end", || self.child.try_wait().unwrap());
        Finished { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    #[track_caller]
    pub fn terminate(self) -> Finished {
        self.signal(Signal::TERM);
        self.finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- standard error of process {}\n{}", self.pid(), self.stderr());
        }
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Finished {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    /// The process failed without a panic, and its message has each of these parts.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        assert!(matches!(self.code, Some(1 | 2)), "status {:?}: {}", self.code, self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "{part:?} is not in: {}", self.stderr);
        }
        self
    }
}

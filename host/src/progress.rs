//! Shows on standard error that something slow is still going on.

use std::io::{IsTerminal, stderr};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

const REDRAW: Duration = Duration::from_millis(100);
/// Work that is over sooner is not worth a mention.
const QUIET: Duration = Duration::from_secs(1);

/// Keeps the spinners of several threads off each other's line.
static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {wide_msg}").expect("the template is valid");
    SCREEN.add(ProgressBar::new_spinner().with_style(style))
}

/// Does the work, and says meanwhile what it is and how long it has taken.
pub fn during<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let (working, done) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || report_until(&done, what));
        let _working = working;
        work()
    })
}

fn report_until(done: &Receiver<()>, what: &str) {
    let started = Instant::now();
    let lasts = |time| done.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    let message = || format!("{what}… {} s", started.elapsed().as_secs());
    if !stderr().is_terminal() {
        // A file gets a line soon, and then ever more rarely.
        while lasts(started.elapsed().max(2 * QUIET)) {
            eprintln!("{}", message());
        }
    } else if lasts(QUIET) {
        let spinner = spinner();
        while lasts(REDRAW) {
            spinner.set_message(message());
            spinner.tick();
        }
        spinner.finish_and_clear();
    }
}

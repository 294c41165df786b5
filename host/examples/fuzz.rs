//! Runs one fuzz target under libFuzzer, in the current folder, for tests/fuzz/run.
//!
//! A panic or a slow input is saved in `findings/`, and the run goes on. So is an input that ended the last process.

#![no_main]

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, panic, process, thread};

use libfuzzer_sys::{Corpus, fuzz_mutator, fuzz_target, fuzzer_mutate};
use mortise::fuzz::{Mutator, TARGETS, Target, as_line};
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use sha2::{Digest, Sha256};

/// These count CPU time, so that a busy machine makes no finding.
const SLOW: Duration = Duration::from_secs(2);
const HUNG: Duration = Duration::from_secs(20);
/// So many letters of a panic's message tell one finding from another.
const TELLING_LETTERS: usize = 48;
const CURRENT: &str = "current";
const PROGRESS: &str = "progress";

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});
static MUTATOR: LazyLock<Mutator> = LazyLock::new(|| TARGET.mutator());
static CURRENT_FILE: LazyLock<File> = LazyLock::new(|| File::create(CURRENT).unwrap());
/// The number of inputs so far, and the CPU time at which the last began.
static STARTED: Mutex<(u64, Duration)> = Mutex::new((0, Duration::ZERO));
static PANIC: Mutex<String> = Mutex::new(String::new());
/// The length of each finding's shortest input.
static SHORTEST: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

fuzz_target!(init: start(), |input: &[u8]| -> Corpus { run(input) });

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(3) {
        return fuzzer_mutate(data, size, max_size);
    }
    let mutant = MUTATOR.mutate(&data[..size], seed.into());
    let size = mutant.len().min(max_size);
    data[..size].copy_from_slice(&mutant[..size]);
    size
});

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap()
}

fn start() {
    ["corpus", "findings"].into_iter().try_for_each(fs::create_dir_all).unwrap();
    for (number, seed) in TARGET.seeds().iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).unwrap();
    }
    if let Some(input) = fs::read(CURRENT).ok().filter(|input| !input.is_empty()) {
        save(&format!("{}: it hung or crashed the process", hex::encode(&Sha256::digest(&input)[..4])), &input);
    }
    panic::set_hook(Box::new(|info| {
        *PANIC.lock() = format!("{}\n{}", info.payload_as_str().unwrap_or_default(), info.location().unwrap());
    }));
    let seconds = env::var("FUZZ_SECONDS").unwrap().parse().unwrap();
    thread::spawn(move || watch(seconds));
}

/// Keeps the totals of all processes of the run, and ends this one when its time is up or an input hangs.
fn watch(seconds: u64) {
    let earlier = fs::read_to_string(PROGRESS).unwrap_or_default();
    let mut numbers = earlier.split(' ').filter_map(|word| word.parse::<u64>().ok());
    let (earlier_seconds, earlier_inputs) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
    loop {
        thread::sleep(Duration::from_millis(500));
        let ((inputs, began), now) = (*STARTED.lock(), cpu_time());
        let used = earlier_seconds + now.as_secs();
        fs::write(PROGRESS, format!("{used} CPU seconds, {} executions\n", earlier_inputs + inputs)).unwrap();
        if now - began > HUNG {
            process::abort();
        }
        if used >= seconds {
            // At this, libFuzzer ends after the current input.
            signal_hook::low_level::raise(signal_hook::consts::SIGUSR1).unwrap();
        }
    }
}

fn run(input: &[u8]) -> Corpus {
    let (count, began) = (STARTED.lock().0 + 1, cpu_time());
    *STARTED.lock() = (count, began);
    // A stack overflow leaves no chance to save it afterwards.
    CURRENT_FILE.write_all_at(input, 0).unwrap();
    let outcome = panic::catch_unwind(|| (TARGET.run)(input));
    CURRENT_FILE.set_len(0).unwrap();
    match outcome {
        Err(_) => save(&PANIC.lock(), input),
        Ok(()) if cpu_time() - began > SLOW => save("it is slow", input),
        Ok(()) => return Corpus::Keep,
    }
    Corpus::Reject
}

/// In the form of a file of seeds.
fn save(cause: &str, input: &[u8]) {
    let words = cause.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let name = format!("{:.TELLING_LETTERS$}", Vec::from_iter(words).join("-"));
    let mut shortest = SHORTEST.lock();
    if shortest.get(&name).is_none_or(|length| input.len() < *length) {
        let text = format!("# {}\n{}\n", cause.replace('\n', "\n# "), as_line(input));
        fs::write(format!("findings/{name}.txt"), text).unwrap();
        shortest.insert(name, input.len());
    }
}

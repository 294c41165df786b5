//! A stretch of network that can be cut or slowed.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::free_port;

/// Passes connections on from its own port of loopback to another.
pub struct Proxy {
    pub port: u16,
    condition: Arc<Mutex<Condition>>,
}

#[derive(Clone, Copy, Default)]
struct Condition {
    /// Bytes wait, as they do in a real partition, and arrive late if their connection outlasts it.
    is_cut: bool,
    delay: Duration,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let proxy = Self { port: free_port(), condition: Arc::default() };
        let (listener, condition) = (TcpListener::bind(("127.0.0.1", proxy.port)).unwrap(), proxy.condition.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", target)) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    carry(from.try_clone().unwrap(), to.try_clone().unwrap(), condition.clone());
                }
            }
        });
        proxy
    }

    pub fn cut(&self) {
        self.condition.lock().is_cut = true;
    }

    /// In each direction.
    pub fn delay(&self, delay: Duration) {
        self.condition.lock().delay = delay;
    }

    pub fn heal(&self) {
        *self.condition.lock() = Condition::default();
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, condition: Arc<Mutex<Condition>>) {
    let (sent, on_their_way) = crossbeam_channel::bounded(256);
    to.set_nodelay(true).ok();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && sent.send((Instant::now(), buffer[..length].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (sent_at, bytes) in on_their_way {
            while matches!(*condition.lock(), Condition { is_cut, delay } if is_cut || sent_at.elapsed() < delay) {
                thread::sleep(Duration::from_millis(10));
            }
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}

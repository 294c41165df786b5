//! Keeps a login's credential fresh, and hands each token to every client.
//!
//! librdkafka asks for a token on a client's main queue, which some clients poll seldom or never. So a thread
//! gives them their tokens unasked.

use std::ffi::{CString, c_char};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rdkafka::bindings as native;
use rdkafka::client::{Client, ClientContext};

use super::{Credential, Failure, Provider};
use crate::model::{Millis, Timestamp};

/// The thread goes by the wall clock, as expiry does, so it also notices that the machine has slept.
const TICK: Duration = Duration::from_millis(100);
const MIN_PAUSE: Millis = Millis(1000);
/// A connection logs in again just before its token ends, and Kafka refuses one that does so twice in a second.
const LAST_MOMENTS: Millis = Millis(2000);
const PAUSE_AFTER_REFUSAL: Millis = Millis(10_000);

static LOGINS: Mutex<Vec<Weak<Login>>> = Mutex::new(Vec::new());

pub struct Login {
    provider: Provider,
    /// Held during a fetch, so that clients which start together cause one.
    fetching: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    credential: Option<Credential>,
    /// Of the last attempt.
    failure: Option<Failure>,
    next_attempt: Option<Timestamp>,
    /// When a stale credential was last replaced.
    stale_until: Option<Timestamp>,
    clients: Vec<NativeClient>,
    has_thread: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct NativeClient(*mut native::rd_kafka_t);

// SAFETY: any thread may call a librdkafka client.
unsafe impl Send for NativeClient {}
// SAFETY: as above, and also several at once.
unsafe impl Sync for NativeClient {}

/// A client gets tokens until this is dropped.
pub struct Attachment {
    login: Arc<Login>,
    client: NativeClient,
}

impl Login {
    /// The process's one login with this provider.
    pub fn shared(provider: Provider) -> Result<Arc<Self>> {
        let mut logins = LOGINS.lock();
        logins.retain(|login| login.strong_count() > 0);
        for login in logins.iter().filter_map(Weak::upgrade) {
            if login.provider == provider {
                return Ok(login);
            }
            if let (Provider::Kerberos(held), Provider::Kerberos(wanted)) = (&login.provider, &provider) {
                ensure!(
                    held.principal == wanted.principal,
                    "another job of this process logs in as another Kerberos principal, and a process has one ticket \
                     cache; use the same \"sasl.kerberos.principal\", or another process"
                );
            }
        }
        let login = Arc::new(Self { provider, fetching: Mutex::default(), state: Mutex::default() });
        logins.push(Arc::downgrade(&login));
        Ok(login)
    }

    pub fn is_keytab(&self) -> bool {
        matches!(self.provider, Provider::Kerberos(_))
    }

    /// Makes an attempt at a credential, unless a thread already renews it.
    pub fn await_first_attempt(&self) {
        if !self.state.lock().has_thread {
            self.renew_if_due();
        }
    }

    /// The first client waits for the first attempt at a credential.
    ///
    /// # Safety
    /// The result must be dropped before the client is.
    pub unsafe fn attach<C: ClientContext>(self: &Arc<Self>, client: &Client<C>) -> Attachment {
        self.await_first_attempt();
        let (client, mut state) = (NativeClient(client.native_ptr()), self.state.lock());
        state.clients.push(client);
        state.hand_token_to(client);
        if !std::mem::replace(&mut state.has_thread, true) {
            let login = self.clone();
            let spawned = thread::Builder::new().name("kafka-login".into()).spawn(move || login.renew_while_used());
            spawned.expect("the process can start threads");
        }
        Attachment { login: self.clone(), client }
    }

    /// Why clients cannot log in. A failed renewal does not count while the credential before it lasts.
    pub fn failure(&self) -> Option<Failure> {
        let state = self.state.lock();
        state.failure.clone().filter(|_| !state.lasts(Millis::ZERO))
    }

    /// Whether a broker may have been shown a credential at its end since then, or none.
    pub fn was_stale_since(&self, time: Timestamp) -> bool {
        let state = self.state.lock();
        state.is_stale() || state.stale_until.is_some_and(|until| until > time)
    }

    fn renew_while_used(&self) {
        loop {
            thread::sleep(TICK);
            let mut state = self.state.lock();
            if state.clients.is_empty() {
                state.has_thread = false;
                return;
            }
            drop(state);
            self.renew_if_due();
        }
    }

    fn renew_if_due(&self) {
        let _turn = self.fetching.lock();
        if self.state.lock().next_attempt.is_some_and(|due| Timestamp::now() < due) {
            return;
        }
        let outcome = self.provider.fetch();
        let (now, mut state) = (Timestamp::now(), self.state.lock());
        state.next_attempt = Some(match &outcome {
            Ok(credential) => credential.renew_at.max(now + MIN_PAUSE),
            Err(Failure::Outage(_)) => now + MIN_PAUSE,
            Err(Failure::Refusal(_)) => now + PAUSE_AFTER_REFUSAL,
        });
        match outcome {
            Ok(credential) => {
                if state.is_stale() && !state.clients.is_empty() {
                    state.stale_until = Some(now);
                }
                (state.credential, state.failure) = (Some(credential), None);
                state.clients.iter().for_each(|client| state.hand_token_to(*client));
            }
            Err(failure) => state.failure = Some(failure),
        }
    }
}

impl State {
    fn lasts(&self, time: Millis) -> bool {
        self.credential.as_ref().is_some_and(|credential| Timestamp::now() + time < credential.expires_at)
    }

    fn is_stale(&self) -> bool {
        self.failure.is_some() || !self.lasts(LAST_MOMENTS)
    }

    /// librdkafka refuses only an expired token, since the providers have checked the text of theirs.
    fn hand_token_to(&self, NativeClient(client): NativeClient) {
        let Some(Credential { token: Some(token), expires_at, .. }) = &self.credential else { return };
        let text = |text: &String| CString::new(text.as_str()).unwrap_or_default();
        let (value, principal) = (text(&token.value), text(&token.principal));
        let extensions: Vec<CString> = token.extensions.iter().map(text).collect();
        let mut pointers: Vec<*const c_char> = extensions.iter().map(|text| text.as_ptr()).collect();
        let mut message: [c_char; 256] = [0; 256];
        // SAFETY: a client leaves the list, under this state's lock, before it is destroyed. The call copies the texts.
        unsafe {
            native::rd_kafka_oauthbearer_set_token(
                client,
                value.as_ptr(),
                expires_at.0,
                principal.as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                message.as_mut_ptr(),
                message.len(),
            );
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.login.state.lock().clients.retain(|client| *client != self.client);
    }
}

//! Kerberos tickets from a keytab.
//!
//! librdkafka would run `kinit` once for each client, through a shell, and only log a failure.

use std::fs::File;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Credential, Failure, Properties, required, take};
use crate::model::{Millis, Timestamp};

pub const RELOGIN: &str = "sasl.kerberos.min.time.before.relogin";
const PRINCIPAL: &str = "sasl.kerberos.principal";
const KEYTAB: &str = "sasl.kerberos.keytab";
const USUAL_RELOGIN: u32 = 60_000;

#[derive(PartialEq, Eq)]
pub struct Keytab {
    pub(super) principal: String,
    file: String,
    interval: Millis,
}

impl Keytab {
    /// Gives nothing if the ticket cache is filled by others, or by the user's own command.
    pub fn take(properties: &mut Properties) -> Result<Option<Self>> {
        ensure!(
            cfg!(feature = "kerberos"),
            "GSSAPI in [kafka] needs a Mortise with Kerberos, and this one has none; build it with \
             `make build FEATURES=kerberos`, or cargo's `--features kerberos`"
        );
        if properties.contains_key("sasl.kerberos.kinit.cmd") {
            return Ok(None);
        }
        let interval = take(properties, RELOGIN).map_or(Ok(USUAL_RELOGIN), |millis| millis.parse());
        let interval = interval.ok().with_context(|| format!("\"{RELOGIN}\" of [kafka] must be in milliseconds"))?;
        properties.insert(RELOGIN.to_owned(), "0".to_owned());
        let Some(file) = take(properties, KEYTAB).filter(|_| interval > 0) else { return Ok(None) };
        File::open(&file).with_context(|| format!("cannot read {file}, \"{KEYTAB}\" of [kafka]"))?;
        let principal = required(properties.get(PRINCIPAL).cloned(), PRINCIPAL, "a keytab")?;
        Ok(Some(Self { principal, file, interval: Millis(interval.into()) }))
    }

    pub(super) fn fetch(&self) -> Result<Credential, Failure> {
        let mut kinit = Command::new("kinit");
        kinit.args(["-k", "-t", &self.file, "--", &self.principal]).env("LC_ALL", "C").stdin(Stdio::null());
        let ended = kinit.output().map_err(|error| {
            Failure::Refusal(format!("cannot run kinit: {error}; install Kerberos's client (Debian: krb5-user)"))
        })?;
        let (said, now) = (String::from_utf8_lossy(&ended.stderr).trim().to_owned(), Timestamp::now());
        if ended.status.success() {
            // `kinit` does not tell the ticket's end. This only decides when a failed renewal explains an outage.
            let renew_at = now + self.interval;
            Ok(Credential { token: None, renew_at, expires_at: renew_at + self.interval })
        } else if is_kdc_away(&said) || ended.status.code().is_none() {
            Err(Failure::Outage(format!("{said}; check that the KDC is up, and krb5.conf")))
        } else {
            Err(Failure::Refusal(format!("{said}; check \"{PRINCIPAL}\" and \"{KEYTAB}\" of [kafka]")))
        }
    }
}

/// Whether MIT's or Heimdal's message is about an outage.
pub fn is_kdc_away(message: &str) -> bool {
    let signs = ["Cannot contact any KDC", "Cannot resolve network address", "unable to reach any KDC", "temporarily"];
    signs.iter().any(|sign| message.contains(sign))
}

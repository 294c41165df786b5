//! Which process runs the job. Starting a transactional writer fences the last one, so two processes
//! would fence each other for ever unless the first can tell a rival from a mishap, and gives way.

use anyhow::{Result, bail};
use rdkafka::producer::BaseRecord;

use super::client::Isolation;
use super::control::{Control, OWNER_KEY};
use super::queries;
use super::settings::Settings;
use super::writer::{UNTRACKED, Writer};
use crate::model::Fenced;

pub struct Ownership {
    token: String,
    claimed: bool,
}

impl Ownership {
    pub fn new() -> Self {
        let host = std::env::var("HOSTNAME").map(|host| format!(" on {host}")).unwrap_or_default();
        let token = format!("pid {}{host}, run {:08x}", std::process::id(), fastrand::u32(..));
        Self { token, claimed: false }
    }

    /// For processes that own the job together.
    pub fn shared(token: &str) -> Self {
        Self { token: token.to_owned(), claimed: false }
    }

    pub fn is_claimed(&self) -> bool {
        self.claimed
    }

    /// The first call takes the job from any other process, and later ones fail if another has taken
    /// it since. Gives the only writer that can commit.
    pub fn take(&mut self, settings: &Settings) -> Result<Writer> {
        if self.claimed {
            self.check(settings)?;
        } else {
            let (writer, topic) = (Writer::brief(settings)?, settings.control_topic());
            queries::locate(writer.connection(), &topic);
            let claim = BaseRecord::with_opaque_to(&topic, UNTRACKED).partition(0);
            writer.send(claim.key(OWNER_KEY).payload(self.token.as_bytes()))?;
            writer.drain()?;
            self.claimed = true;
        }
        Writer::transactional(settings, &settings.transactional_id())
    }

    /// Fails if the job is no longer this process's. Gives the end of the control topic.
    pub fn check(&self, settings: &Settings) -> Result<u64> {
        // An open transaction, perhaps this process's own, must not hide a later claim.
        let control = Control::read(settings, Isolation::Uncommitted)?;
        self.confirm(&control)?;
        Ok(control.position())
    }

    pub fn confirm(&self, control: &Control) -> Result<()> {
        match &control.owner {
            Some(owner) if *owner == self.token => Ok(()),
            Some(owner) => bail!(Fenced { owner: owner.clone() }),
            None => bail!("the job's internal topics were deleted while it ran, as by `mortise reset`"),
        }
    }
}

//! What `mortise check` can tell about `[kafka]` without a network.

use anyhow::Result;
use rdkafka::ClientConfig;
use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::BaseProducer;

use crate::job::Plan;
use crate::kafka::client::{Consumer, Isolation};
use crate::kafka::settings::Settings;

/// Makes the job's kinds of client, so that librdkafka judges every property and opens every file.
pub fn check(plan: &Plan) -> Result<()> {
    if plan.kafka.is_none() {
        return Ok(());
    }
    let mut settings = Settings::of(plan)?;
    settings.login = None;
    settings.create::<BaseProducer<_>>(&unconnected(settings.producer(None)))?;
    let consumer: BaseConsumer<_> = settings.create(&unconnected(settings.reading(1, Isolation::Committed)))?;
    drop(Consumer::new(consumer));
    Ok(())
}

/// A client that knows no broker, and runs no `kinit`.
fn unconnected(mut config: ClientConfig) -> ClientConfig {
    config.remove("bootstrap.servers").remove("metadata.broker.list").remove("debug");
    config.set(super::kerberos::RELOGIN, "0");
    config
}

//! One job on several machines. Each node does two things, shared out by two consumer groups.
//!
//! As a *router* it reads some of the inputs' partitions, and sends each shard a `ShuffleBatch` through the
//! shuffle topic. A batch names the offsets that it covers, and a shard's `receiver` takes each
//! offset once. So routers need neither transactions nor fencing: a repeat or a zombie does no harm.
//!
//! As an *owner* it runs some shards, fed by `input`, and commits them with the runtime's own loop.
//! Rows between stages go from a `link_sender` to every shard's `link_receiver`, within those commits.
//! `member` holds what the threads of a node share, and `node` is what the runtime sees.

mod alignment;
mod batch;
mod bounds;
mod committer;
mod export;
mod gossip;
mod input;
mod link_receiver;
mod link_sender;
mod links;
mod member;
mod node;
mod owned_shards;
mod owner_requests;
mod pausing;
mod receiver;
mod report;
mod router;
mod standby;
mod starts;
mod ticker;
mod versions;
mod view;

pub use export::snapshot;
pub use node::Node;

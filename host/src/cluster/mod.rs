//! One job on several machines. Each node does two things, shared out by two consumer groups.
//!
//! As a *router* it reads some of the inputs' partitions, and sends each shard a `parcel` through the
//! shuffle topic. A parcel names the offsets that it covers, and a shard's `confluence` takes each
//! offset once. So routers need neither transactions nor fencing: a repeat or a zombie does no harm.
//!
//! As an *owner* it runs some shards, fed by `intake`, and commits them with the runtime's own loop.
//! `member` holds what the threads of a node share, and `node` is what the runtime sees.

mod alignment;
mod committer;
mod confluence;
mod gossip;
mod holdings;
mod intake;
mod member;
mod node;
mod parcel;
mod report;
mod router;
mod savepoint;
mod ticker;
mod versions;
mod view;

pub use node::Node;
pub use savepoint::savepoint;

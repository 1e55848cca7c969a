//! What the library would reject in receive queues that parse, and whether it has XRC.

use super::model::EAGER_SIZE;
use super::receive_queues::{Queue, QueueKind};
use super::variables::{self, EAGER_LIMIT, FREE_LIST_MAX, MAX_SEND_SIZE};
use crate::program::{Feature, Mpi};
use crate::stack::facts::JobFacts;
use crate::version::Version;

#[derive(Debug, thiserror::Error)]
pub enum Rejected {
    #[error("X queues need XRC, and {0}")]
    NoXrc(&'static str),
    #[error("the last queue must hold {0} bytes")]
    LastQueueTooSmall(u64),
    #[error("{FREE_LIST_MAX} must be at least {0}")]
    BoundTooLow(u64),
    #[error("on Ethernet the first queue must be P")]
    NotPerPeerOnEthernet,
}

pub fn check(queues: &[Queue], facts: &JobFacts) -> Result<(), Rejected> {
    let (Some(first), Some(last)) = (queues.first(), queues.last()) else {
        return Ok(());
    };
    if first.kind == QueueKind::Xrc
        && let Some(reason) = certain_obstacle_to_xrc(facts)
    {
        return Err(Rejected::NoXrc(reason));
    }
    if last.size < largest_fragment(facts) {
        return Err(Rejected::LastQueueTooSmall(largest_fragment(facts)));
    }
    let most_buffers = queues.iter().map(|queue| queue.buffers).max().unwrap_or(0);
    if variables::users_bound(facts).is_some_and(|bound| bound < most_buffers) {
        return Err(Rejected::BoundTooLow(most_buffers));
    }
    if first.kind != QueueKind::PerPeer && facts.fabric.is_ethernet && facts.fabric.is_described {
        return Err(Rejected::NotPerPeerOnEthernet);
    }
    Ok(())
}

fn largest_fragment(facts: &JobFacts) -> u64 {
    // From 4.1 the library lowers its own defaults to fit the last queue.
    let lowers_defaults = facts
        .version_of(Mpi::OpenMpi)
        .is_none_or(|version| version >= Version::new(4, 1, 0));
    let size = |name, default| match facts.settings.number(name) {
        Some(users) => users,
        None if lowers_defaults => 0,
        None => default,
    };
    size(MAX_SEND_SIZE, 65536).max(size(EAGER_LIMIT, EAGER_SIZE))
}

/// Why we must not set X queues. On a build without XRC they switch openib off, and the job falls
/// back to TCP, so doubt is a reason too.
pub fn obstacle_to_xrc(facts: &JobFacts) -> Option<&'static str> {
    if let Some(reason) = certain_obstacle_to_xrc(facts) {
        return Some(reason);
    }
    if build_has_xrc(facts).is_none() {
        return Some("only some releases have it; name yours, as in --stack openib@1.10");
    }
    None
}

fn certain_obstacle_to_xrc(facts: &JobFacts) -> Option<&'static str> {
    if build_has_xrc(facts) == Some(false) {
        Some("this Open MPI was built without it")
    } else if facts.fabric.is_ethernet {
        Some("it needs InfiniBand")
    } else if facts.fabric.has_xrc == Some(false) {
        Some("the adapter lacks it")
    } else {
        None
    }
}

/// None if we cannot tell.
fn build_has_xrc(facts: &JobFacts) -> Option<bool> {
    if let Some(version) = facts.stated_version() {
        let early_2_1 = Version::new(2, 1, 0)..Version::new(2, 1, 2);
        return Some(version < Version::new(2, 0, 4) || early_2_1.contains(&version));
    }
    if facts.program.mpi == Mpi::OpenMpi {
        return Some(facts.program.has(Feature::Xrc));
    }
    None
}

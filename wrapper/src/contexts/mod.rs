//! Shares a node's PSM hardware contexts between its jobs. Unlike the transport, this is local to a node.

pub mod cores;
pub mod library;
pub mod policy;
pub mod pool;
mod settle;
pub mod usage;

pub use settle::share;

use crate::options::Options;
use crate::stack::Context;
use library::Library;
use policy::Claim;

/// A job's claim on a node. `obstacle` is what rules sharing out, with the contexts that each rank then opens.
pub fn claim<'a>(
    library: Library,
    context: &Context<'a>,
    options: &Options,
    (ranks, own_cores, cores): (u64, u64, u64),
    obstacle: Option<&'a (String, u64)>,
) -> Claim<'a> {
    Claim {
        library,
        ranks,
        cores,
        own_cores,
        ratio: options.ranks_per_context,
        ratio_is_explicit: options.explicit.ranks_per_context,
        spawns: options.spawn == Some(true),
        through_libfabric: library == Library::Psm2 && usage::through_libfabric(context),
        unshareable: obstacle.map(|(why, each)| (why.as_str(), *each)),
        settings: context.settings,
    }
}

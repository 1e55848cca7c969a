//! How a job can pin less memory, and how much room it must leave for the program's own buffers.

use crate::amounts::UNLIMITED;
use crate::cost::{MIB, Model};
use crate::env::Variable;
use crate::layout::Shape;
use crate::stack::{Configuration, JobFacts, Library, Saving, Stack, libfabric, ucx};

/// Under a roomy limit, a program is left this much to register.
const AMPLE_ROOM: u64 = 128 * MIB;

/// What each node can do by itself, mildest first.
pub fn ladder(library: Option<Library>, facts: &JobFacts) -> Vec<Saving> {
    let mut ladder = match library {
        Some(Library::Ucx(interfaces)) => ucx::savings::ladder(facts, interfaces),
        Some(Library::Rxm) => libfabric::savings::ladder(facts),
        None => Vec::new(),
    };
    ladder.retain(|saving| !saving.variables.is_empty());
    ladder
}

/// What goes with any of those: a bound on the buffers that the library keeps registered.
pub fn cache_bound(library: Option<Library>, facts: &JobFacts, bytes: u64) -> Vec<Variable> {
    match library {
        Some(Library::Ucx(_)) => ucx::savings::cache_bound(facts, bytes),
        Some(Library::Rxm) => libfabric::savings::cache_bound(facts, bytes),
        None => Vec::new(),
    }
}

/// How the stack would run with these variables added.
pub fn running_with(stack: &Stack, facts: &JobFacts, variables: &[Variable]) -> Configuration {
    (stack.offer)(&facts.trying(variables)).current
}

/// What a configuration takes on a node that saves all it can.
pub fn leanest(stack: &Stack, facts: &JobFacts, configuration: &Configuration) -> Model {
    let configured = facts.trying(&configuration.variables);
    // A few buffers for each peer are a last resort, since shared ones serve far better.
    if configuration.library == Some(Library::Rxm) && !libfabric::shares_receives(&configured) {
        return configuration.model.clone();
    }
    let Some(last) = ladder(configuration.library, &configured).pop() else {
        return configuration.model.clone();
    };
    let variables = [configuration.variables.clone(), last.variables].concat();
    running_with(stack, facts, &variables).model
}

/// The same configuration with every message copied. None if its library cannot do that.
pub fn copying(stack: &Stack, facts: &JobFacts, plain: &Configuration) -> Option<Configuration> {
    if !plain.is_over_ucx() || plain.copies_messages {
        return None;
    }
    let variables = [plain.variables.clone(), ucx::savings::copying(facts)].concat();
    Some(Configuration {
        label: format!("{} with large messages copied", plain.label),
        model: running_with(stack, facts, &variables).model,
        variables,
        copies_messages: true,
        drawback: "large messages are slower, within a node too",
        ..plain.clone()
    })
}

/// What a library should leave of a rank's limit, for whatever the program registers.
pub fn usual_room(limit: u64) -> u64 {
    if limit == UNLIMITED {
        return 0;
    }
    AMPLE_ROOM.min(limit / 2)
}

/// What a rank registers of its own in an all-to-all with messages of 1 MiB, up to a cap.
///
/// A job that could not start as it is gets this room, or else has its messages copied. One that
/// might have worked is never slowed for it, and nor is one whose messages stay on its one node.
pub fn room_for_messages(
    configuration: &Configuration,
    facts: &JobFacts,
    shape: Shape,
    limit: u64,
) -> u64 {
    if configuration.copies_messages || shape.nodes == 1 {
        return 0;
    }
    let on_an_adapter = facts.ranks.saturating_mul(2 * MIB).min(AMPLE_ROOM);
    if configuration.is_over_ucx() {
        return on_an_adapter * ucx::savings::times_pinned(facts);
    }
    // We cannot have the others copy, so more than the usual room is out of reach.
    on_an_adapter.min(usual_room(limit))
}

/// Whether a rank that is planned to pin so much cannot even start under a memlock limit. The figures
/// for other libraries than UCX are for buffers grown full, and they start with about a quarter.
pub fn cannot_start(configuration: &Configuration, pinned: u64, limit: u64) -> bool {
    if configuration.is_over_ucx() {
        return pinned > limit;
    }
    pinned / 4 > limit
}

/// The least that a rank pins in any configuration that qpguard may choose.
pub fn least_possible(stack: &Stack, facts: &JobFacts, shape: Shape) -> u64 {
    let offer = (stack.offer)(facts);
    let low_risk = offer.alternatives.iter().filter(|way| way.is_low_risk);
    let pinned = |way| leanest(stack, facts, way).demand(shape).locked;
    low_risk.map(pinned).fold(pinned(&offer.current), u64::min)
}

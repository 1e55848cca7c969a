//! Which transport UCX takes for a job's data, which follows from how many peers it expects.

use super::settings::{
    self, NUM_EPS, THRESHOLDS_OF_ALL, THRESHOLDS_OF_RC_MLX5, THRESHOLDS_OF_RC_VERBS,
};
use super::tls::Allowed;
use crate::program::Mpi;
use crate::stack::facts::JobFacts;
use crate::transport::Transport;

/// Above this many peers UCX takes any other transport before RC.
pub const DEFAULT_THRESHOLD: u64 = 256;
/// It reckons a nanosecond for each RC QP, and so finds DC faster above this many.
const MOST_BEFORE_DC: u64 = 59;

/// `allowed` has only the transports that the adapter may have.
pub fn for_peers(peers: u64, allowed: Allowed, facts: &JobFacts) -> Transport {
    if allowed.rc && peers <= most_peers_on_rc(allowed, facts) {
        Transport::Rc
    } else if allowed.dc {
        Transport::Dc
    } else {
        Transport::Ud
    }
}

/// Where we do not know that the adapter has DC, this is for the costlier case that it has not.
pub fn most_peers_on_rc(allowed: Allowed, facts: &JobFacts) -> u64 {
    if !allowed.dc && !allowed.ud {
        return u64::MAX;
    }
    if allowed.dc && facts.fabric.has_dc == Some(true) && !keeps_rc_beside_dc(facts) {
        return MOST_BEFORE_DC.min(threshold(facts));
    }
    threshold(facts)
}

/// Under Open MPI, UCX before 1.15 still connects over RC for large messages.
fn keeps_rc_beside_dc(facts: &JobFacts) -> bool {
    !settings::is_from(facts, 15) && facts.program.mpi != Mpi::Mpich
}

/// The transport that UCX takes on any adapter, or `Auto` if that depends on the adapter.
pub fn on_any_adapter(allowed: Allowed, facts: &JobFacts) -> Transport {
    let peers = expected_peers(facts);
    let without_dc = Allowed {
        dc: false,
        ..allowed
    };
    if !allowed.dc {
        for_peers(peers, without_dc, facts)
    } else if !allowed.rc && !allowed.ud {
        Transport::Dc
    } else if allowed.rc && peers <= MOST_BEFORE_DC.min(threshold(facts)) {
        Transport::Rc
    } else {
        Transport::Auto
    }
}

pub fn expected_peers(facts: &JobFacts) -> u64 {
    stated_peers(facts).unwrap_or(facts.ranks)
}

/// The number of peers that UCX expects, if that is not the job's size.
pub fn stated_peers(facts: &JobFacts) -> Option<u64> {
    // Open MPI tells UCX the job's size only from 3.0.
    let program = facts.program;
    let is_never_told =
        program.mpi == Mpi::OpenMpi && program.version.is_some_and(|version| version.major < 3);
    match settings::number(facts, NUM_EPS) {
        None if is_never_told => Some(1),
        peers => peers,
    }
}

/// The name under which the user has set RC's threshold.
pub fn users_threshold(facts: &JobFacts) -> Option<&'static str> {
    let names = [
        THRESHOLDS_OF_RC_MLX5,
        THRESHOLDS_OF_RC_VERBS,
        THRESHOLDS_OF_ALL,
    ];
    settings::first_set(facts, names.as_flattened())
}

/// UCX has two RC transports, and stays on either for as long as that one's threshold allows.
pub fn threshold(facts: &JobFacts) -> u64 {
    let of_transport = |names: &[&'static str]| match settings::first_set(facts, names) {
        // What is not a number is `inf`.
        Some(name) => facts.settings.number(name).unwrap_or(u64::MAX),
        // Past a threshold that binds all transports, UCX goes back to choosing among them all.
        None if facts.settings.has_any(&THRESHOLDS_OF_ALL) => u64::MAX,
        None => DEFAULT_THRESHOLD,
    };
    of_transport(&THRESHOLDS_OF_RC_MLX5).max(of_transport(&THRESHOLDS_OF_RC_VERBS))
}

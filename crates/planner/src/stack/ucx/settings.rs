//! UCX's settings, each under all its names.

use crate::program::Mpi;
use crate::stack::facts::JobFacts;
use crate::user_settings::unquoted;
use crate::version::Version;

pub const TLS: &str = "UCX_TLS";
pub const DEVICES: &str = "UCX_NET_DEVICES";
pub const NUM_EPS: &str = "UCX_NUM_EPS";
pub const RELAXED_ORDERING: &str = "UCX_IB_PCI_RELAXED_ORDERING";
pub const RENDEZVOUS_RAILS: &str = "UCX_MAX_RNDV_RAILS";
pub const ZERO_COPY_FROM: &str = "UCX_ZCOPY_THRESH";

// A transport's setting has several names. The most specific, which wins, comes first.
pub const THRESHOLDS_OF_RC_MLX5: [&str; 2] = ["UCX_RC_MLX5_MAX_NUM_EPS", "UCX_RC_MAX_NUM_EPS"];
pub const THRESHOLDS_OF_RC_VERBS: [&str; 2] = ["UCX_RC_VERBS_MAX_NUM_EPS", "UCX_RC_MAX_NUM_EPS"];
/// These also bound DC and UD.
pub const THRESHOLDS_OF_ALL: [&str; 2] = ["UCX_IB_MAX_NUM_EPS", "UCX_MAX_NUM_EPS"];

/// How the names begin that reach one transport.
pub const OF_RC: &[&str] = &["UCX_RC_MLX5", "UCX_RC_VERBS", "UCX_RC", "UCX_IB"];
pub const OF_DC: &[&str] = &["UCX_DC_MLX5", "UCX_DC", "UCX_RC", "UCX_IB"];
pub const OF_UD: &[&str] = &["UCX_UD_MLX5", "UCX_UD_VERBS", "UCX_UD", "UCX_IB"];

/// How the names of a transport's settings end that change its cost by an amount we do not know.
const UNCOSTED_ENDINGS: [&str; 6] = [
    "_TM_ENABLE",
    "_RX_MAX_BUFS",
    "_SEG_SIZE",
    "_LID_PATH_BITS",
    "_TX_POLICY",
    "_NUM_DCI_CHANNELS",
];

/// The release in `--stack ucx@VERSION`, or else the program's.
pub fn release(facts: &JobFacts) -> Option<Version> {
    let stated = facts.stated.filter(|stated| stated.name == "ucx");
    let stated_release = stated.and_then(|stated| stated.version);
    // Any other number is that of the MPI above it.
    let stated_release = stated_release.filter(|version| version.major == 1);
    stated_release.or(facts.program.ucx_release)
}

/// False if the release is unknown.
pub fn is_before(facts: &JobFacts, minor: u32) -> bool {
    release(facts).is_some_and(|release| release < Version::new(1, minor, 0))
}

/// Likewise false if it is unknown.
pub fn is_from(facts: &JobFacts, minor: u32) -> bool {
    release(facts).is_some() && !is_before(facts, minor)
}

/// The name that counts for a setting of UCX's upper layer. Open MPI also reads those with `MPI_`
/// before them, and prefers that.
pub fn name_in_force(facts: &JobFacts, name: &str) -> String {
    let prefixed = format!("MPI_{name}");
    let may_be_open_mpi = matches!(facts.program.mpi, Mpi::OpenMpi | Mpi::Unknown);
    if may_be_open_mpi && !facts.is_intel_mpi() && facts.settings.has(&prefixed) {
        return prefixed;
    }
    name.to_owned()
}

pub fn value<'a>(facts: &JobFacts<'a>, name: &str) -> Option<&'a str> {
    facts.settings.get(&name_in_force(facts, name))
}

pub fn number(facts: &JobFacts, name: &str) -> Option<u64> {
    facts.settings.number(&name_in_force(facts, name))
}

pub fn first_set(facts: &JobFacts, names: &[&'static str]) -> Option<&'static str> {
    names.iter().copied().find(|name| facts.settings.has(name))
}

/// A transport's setting, under the most specific name that is set. None also for `auto`.
pub fn of_transport(facts: &JobFacts, transport: &[&str], ending: &str) -> Option<u64> {
    let mut names = transport.iter().map(|part| format!("{part}{ending}"));
    let name = names.find(|name| facts.settings.has(name))?;
    facts.settings.number(&name)
}

pub fn rc_paths(facts: &JobFacts) -> u64 {
    paths(facts, OF_RC)
}

pub fn paths(facts: &JobFacts, transport: &[&str]) -> u64 {
    let paths = of_transport(facts, transport, "_NUM_PATHS").unwrap_or(facts.fabric.paths);
    paths.clamp(1, 64)
}

/// Whether large messages are copied through UCX's buffers, like small ones.
pub fn copies_messages(facts: &JobFacts) -> bool {
    number(facts, RENDEZVOUS_RAILS) == Some(0) && value(facts, ZERO_COPY_FROM) == Some("inf")
}

/// The most RC QPs that one connection takes, over all ports and paths. From 1.16 it takes them all.
pub fn most_lanes(facts: &JobFacts) -> u64 {
    const ALL: u64 = 64;
    let has_new_protocols = facts
        .settings
        .switch(&name_in_force(facts, "UCX_PROTO_ENABLE"));
    if has_new_protocols.unwrap_or(!is_before(facts, 16)) {
        return ALL;
    }
    let either = |name, older_name| number(facts, name).or(number(facts, older_name));
    let for_large = either(RENDEZVOUS_RAILS, "UCX_MAX_RNDV_LANES").unwrap_or(2);
    let for_small = either("UCX_MAX_EAGER_RAILS", "UCX_MAX_EAGER_LANES").unwrap_or(1);
    for_large.max(for_small).clamp(1, ALL)
}

/// Whether the user has kept UCX to network interfaces, such as `eth0`, and so to TCP.
pub fn names_no_adapter(facts: &JobFacts) -> bool {
    let Some(list) = value(facts, DEVICES).map(unquoted) else {
        return false;
    };
    // An adapter is named with its port, though newer releases also take its name alone.
    // These are the kernel's names for one, and those that udev gives it.
    const BEGINNINGS: [&str; 7] = ["mlx", "ibp", "ibs", "ibo", "ibP", "roce", "rdmap"];
    let may_be_adapter = |name: &str| {
        name.contains([':', '^', '*'])
            || name == "all"
            || BEGINNINGS.iter().any(|start| name.starts_with(start))
    };
    !list.split(',').map(str::trim).any(may_be_adapter)
}

/// The adapters that each rank opens.
pub fn adapters(facts: &JobFacts) -> u64 {
    let all = facts.fabric.adapters;
    match value(facts, DEVICES) {
        // An adapter is named with its port, and a network interface without.
        Some(list) if list.contains(':') && !list.starts_with('^') => {
            let ports = list.matches(':').count() as u64;
            ports.div_ceil(facts.fabric.rails).min(all)
        }
        _ => all,
    }
}

/// The user's settings that change the cost by an amount that we do not know.
pub fn uncosted(facts: &JobFacts) -> Vec<String> {
    let mut found = Vec::new();
    for name in facts.settings.names() {
        let is_off = name.ends_with("_ENABLE") && facts.settings.switch(name) == Some(false);
        if is_uncosted(name) && !is_off {
            found.extend(facts.settings.describe(name));
        }
    }
    found
}

fn is_uncosted(name: &str) -> bool {
    for ending in UNCOSTED_ENDINGS {
        if let Some(start) = name.strip_suffix(ending) {
            // Shared memory and TCP have settings with the same endings.
            let mut words = start.split('_');
            return words.next() == Some("UCX")
                && matches!(words.next(), None | Some("IB" | "RC" | "DC" | "UD"));
        }
    }
    false
}

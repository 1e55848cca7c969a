//! UCX_TLS: what a value allows, and the value that selects one verbs transport and leaves all else
//! as it was.
//!
//! A list of what is allowed drops all that it does not name, such as the GPU transports, which a
//! program need not show. So unless the user has such a list already, the rival transports are
//! excluded, by their exact names: in a list of exclusions, the alias `rc` also takes UD away.

use crate::transport::Transport;
use crate::user_settings::{admits, unquoted};
use std::collections::BTreeSet;

struct VerbsTransport {
    kind: Transport,
    name: &'static str,
    /// The other entries of a list that stand for it.
    aliases: [&'static str; 3],
}

const RC_VERBS: VerbsTransport = VerbsTransport {
    kind: Transport::Rc,
    name: "rc_verbs",
    aliases: ["rc_v", "rc", "ib"],
};
const RC_MLX5: VerbsTransport = VerbsTransport {
    kind: Transport::Rc,
    name: "rc_mlx5",
    aliases: ["rc_x", "rc", "ib"],
};
const DC_MLX5: VerbsTransport = VerbsTransport {
    kind: Transport::Dc,
    name: "dc_mlx5",
    aliases: ["dc_x", "dc", "ib"],
};
const UD_VERBS: VerbsTransport = VerbsTransport {
    kind: Transport::Ud,
    name: "ud_verbs",
    aliases: ["ud_v", "ud", "ib"],
};
const UD_MLX5: VerbsTransport = VerbsTransport {
    kind: Transport::Ud,
    name: "ud_mlx5",
    aliases: ["ud_x", "ud", "ib"],
};
const VERBS_TRANSPORTS: [VerbsTransport; 5] = [RC_VERBS, RC_MLX5, DC_MLX5, UD_VERBS, UD_MLX5];
/// What `ib` stands for besides those. `rc_gda` is a GPU's transport.
const REST_OF_IB: [&str; 3] = ["gga_mlx5", "srd", "rc_gda"];

/// For a UCX that has no exclusions. These are all the other transports that it has.
pub const EVERYTHING_BEFORE_1_11: &str = "sm,self,cuda,rocm";

/// Which transports a list allows for data. The `rc` and `dc` aliases admit UD only for wire-up.
#[derive(Clone, Copy)]
pub struct Allowed {
    pub rc: bool,
    /// Whether that includes the RC which is made for mlx5.
    pub rc_mlx5: bool,
    pub dc: bool,
    pub ud: bool,
    /// How many of the two UD transports are opened, for data or for wire-up.
    pub ud_interfaces: u64,
    /// Whether a rank may copy straight from the memory of another on its node.
    pub cma: bool,
}

impl Allowed {
    pub fn by(list: Option<&str>) -> Self {
        Self {
            rc: allows(list, Transport::Rc),
            rc_mlx5: RC_MLX5.is_in(list),
            dc: allows(list, Transport::Dc),
            ud: allows(list, Transport::Ud),
            ud_interfaces: ud_interfaces(list),
            cma: admits(list, &["all", "sm", "shm", "cma"]),
        }
    }

    pub fn has_any(self) -> bool {
        self.rc || self.dc || self.ud
    }
}

impl VerbsTransport {
    fn is_in(&self, list: Option<&str>) -> bool {
        let [short, family, ib] = self.aliases;
        admits(list, &["all", self.name, short, family, ib])
    }
}

fn allows(list: Option<&str>, kind: Transport) -> bool {
    of_kind(kind).any(|transport| transport.is_in(list))
}

fn ud_interfaces(list: Option<&str>) -> u64 {
    let is_exclusion = list.is_some_and(|list| unquoted(list).starts_with('^'));
    let opens = |transport: &VerbsTransport, for_wire_up: &[&str]| {
        is_exclusion || transport.is_in(list) || admits(list, for_wire_up)
    };
    let plain = opens(&UD_VERBS, &["rc", "rc_v", "ud:aux", "ud_verbs:aux"]);
    let for_mlx5 = opens(
        &UD_MLX5,
        &["rc", "rc_x", "dc", "dc_x", "ud:aux", "ud_mlx5:aux"],
    );
    u64::from(plain) + u64::from(for_mlx5)
}

fn of_kind(kind: Transport) -> impl Iterator<Item = &'static VerbsTransport> {
    VERBS_TRANSPORTS
        .iter()
        .filter(move |transport| transport.kind == kind)
}

fn names_of(kind: Transport) -> Vec<&'static str> {
    of_kind(kind).map(|transport| transport.name).collect()
}

/// `list` is the one in force, if there is one.
pub fn select(transport: Transport, list: Option<&str>) -> String {
    let list = unquoted(list.unwrap_or_default());
    if let Some(exclusions) = list.strip_prefix('^') {
        return by_exclusion(transport, &entries(exclusions));
    }
    let allowed = entries(list);
    if allowed.is_empty() || allowed.contains(&"all") {
        return by_exclusion(transport, &[]);
    }
    let mut kept = vec![transport.name()];
    kept.extend(without_verbs_transports(&allowed));
    kept.join(",")
}

fn entries(list: &str) -> Vec<&str> {
    list.split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
        .collect()
}

/// The exact names of the RC, DC and UD transports that an entry stands for.
fn verbs_transports(entry: &str) -> Vec<&'static str> {
    let entry = entry.trim_start_matches('\\').trim_end_matches(":aux");
    let mut names = Vec::new();
    for transport in &VERBS_TRANSPORTS {
        if transport.name == entry || transport.aliases.contains(&entry) {
            names.push(transport.name);
        }
    }
    names
}

fn without_verbs_transports<'a>(entries: &[&'a str]) -> Vec<&'a str> {
    let mut others = entries.to_vec();
    others.retain(|entry| verbs_transports(entry).is_empty());
    others
}

/// UD is never a rival. RC connects through it, and on a node without DC it keeps the job off TCP.
fn rivals_of(transport: Transport) -> &'static [Transport] {
    match transport {
        Transport::Dc => &[Transport::Rc],
        Transport::Ud => &[Transport::Rc, Transport::Dc],
        _ => &[Transport::Dc],
    }
}

fn by_exclusion(transport: Transport, users_exclusions: &[&str]) -> String {
    let mut verbs: BTreeSet<&str> = users_exclusions
        .iter()
        .flat_map(|entry| verbs_transports(entry))
        .collect();
    let mut needed = names_of(transport);
    let user_has_ruled_it_out = needed.iter().all(|name| verbs.contains(name));
    if user_has_ruled_it_out {
        if transport == Transport::Rc {
            needed.extend(names_of(Transport::Ud));
        }
        verbs.retain(|name| !needed.contains(name));
    }
    for rival in rivals_of(transport) {
        verbs.extend(names_of(*rival));
    }

    let mut excluded = without_verbs_transports(users_exclusions);
    if users_exclusions.contains(&"ib") {
        excluded.extend(REST_OF_IB);
    }
    excluded.extend(verbs);
    format!("^{}", excluded.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_list_only_the_rivals_are_excluded() {
        for list in [None, Some("all"), Some("")] {
            assert_eq!(select(Transport::Dc, list), "^rc_mlx5,rc_verbs");
            assert_eq!(select(Transport::Ud, list), "^dc_mlx5,rc_mlx5,rc_verbs");
            assert_eq!(select(Transport::Rc, list), "^dc_mlx5");
        }
    }

    #[test]
    fn the_users_exclusions_are_kept_unless_they_rule_out_what_was_asked_for() {
        assert_eq!(
            select(Transport::Dc, Some("^cma, gdr_copy")),
            "^cma,gdr_copy,rc_mlx5,rc_verbs"
        );
        assert_eq!(
            select(Transport::Dc, Some("\"^dc,tcp\"")),
            "^tcp,rc_mlx5,rc_verbs"
        );
        assert_eq!(
            select(Transport::Ud, Some("^rc,ud_x")),
            "^dc_mlx5,rc_mlx5,rc_verbs,ud_mlx5"
        );
        assert_eq!(select(Transport::Rc, Some("^rc_x")), "^dc_mlx5,rc_mlx5");
        assert_eq!(
            select(Transport::Rc, Some("^ib")),
            "^gga_mlx5,srd,rc_gda,dc_mlx5"
        );
    }

    #[test]
    fn the_rest_of_a_list_of_what_is_allowed_is_kept() {
        assert_eq!(
            select(Transport::Ud, Some("rc_x,cuda_copy,sm,rc_gda,ud:aux")),
            "ud,cuda_copy,sm,rc_gda"
        );
        assert_eq!(select(Transport::Dc, Some("ib,self,ze")), "dc,self,ze");
    }
}

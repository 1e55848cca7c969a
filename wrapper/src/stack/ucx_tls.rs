//! UCX_TLS: what a value allows, and the value that selects one verbs transport and leaves all else as it was.
//!
//! A list of what is allowed drops all that it does not name, such as the GPU transports, which a program need not
//! show. So unless the user has such a list already, the rival transports are excluded, by their exact names: in a
//! list of exclusions, the alias `rc` also takes UD away.

use super::Transport;
use crate::settings::admits;
use std::collections::BTreeSet;

struct VerbsTransport {
    kind: Transport,
    name: &'static str,
    /// The other entries of a list that stand for it.
    aliases: [&'static str; 3],
}

const VERBS_TRANSPORTS: [VerbsTransport; 5] = [
    VerbsTransport {
        kind: Transport::Rc,
        name: "rc_verbs",
        aliases: ["rc_v", "rc", "ib"],
    },
    VerbsTransport {
        kind: Transport::Rc,
        name: "rc_mlx5",
        aliases: ["rc_x", "rc", "ib"],
    },
    VerbsTransport {
        kind: Transport::Dc,
        name: "dc_mlx5",
        aliases: ["dc_x", "dc", "ib"],
    },
    VerbsTransport {
        kind: Transport::Ud,
        name: "ud_verbs",
        aliases: ["ud_v", "ud", "ib"],
    },
    VerbsTransport {
        kind: Transport::Ud,
        name: "ud_mlx5",
        aliases: ["ud_x", "ud", "ib"],
    },
];
/// What `ib` stands for besides those. `rc_gda` is a GPU's transport.
const REST_OF_IB: [&str; 3] = ["gga_mlx5", "srd", "rc_gda"];

/// For a UCX that has no exclusions. These are all the other transports that it has.
pub const EVERYTHING_BEFORE_1_11: &str = "sm,self,cuda,rocm";

/// Whether the list lets data go over a transport of this kind.
pub fn allows(list: Option<&str>, kind: Transport) -> bool {
    of_kind(kind).any(|transport| {
        admits(
            list,
            &[&["all", transport.name][..], &transport.aliases].concat(),
        )
    })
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
    let list = list.unwrap_or_default().trim().trim_matches(['"', '\'']);
    if let Some(exclusions) = list.strip_prefix('^') {
        return by_exclusion(transport, &entries(exclusions));
    }
    let allowed = entries(list);
    if allowed.is_empty() || allowed.contains(&"all") {
        return by_exclusion(transport, &[]);
    }
    let mut kept = vec![transport.name()];
    kept.extend(
        allowed
            .into_iter()
            .filter(|entry| verbs_transports(entry).is_empty()),
    );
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
    let is_meant =
        |transport: &&VerbsTransport| transport.name == entry || transport.aliases.contains(&entry);
    VERBS_TRANSPORTS
        .iter()
        .filter(is_meant)
        .map(|transport| transport.name)
        .collect()
}

fn by_exclusion(transport: Transport, theirs: &[&str]) -> String {
    // UD is never a rival. RC connects through it, and on a node without DC it keeps the job off TCP.
    let [rc, dc, ud] = [Transport::Rc, Transport::Dc, Transport::Ud].map(names_of);
    let (wanted, rivals) = match transport {
        Transport::Dc => (dc, rc),
        Transport::Ud => (ud.clone(), [rc, dc].concat()),
        _ => (rc, dc),
    };
    let mut verbs: BTreeSet<&str> = theirs
        .iter()
        .flat_map(|entry| verbs_transports(entry))
        .collect();
    if wanted.iter().all(|name| verbs.contains(name)) {
        verbs.retain(|name| !wanted.contains(name));
        if transport == Transport::Rc {
            verbs.retain(|name| !ud.contains(name));
        }
    }
    verbs.extend(rivals);

    let mut excluded: Vec<&str> = theirs
        .iter()
        .copied()
        .filter(|entry| verbs_transports(entry).is_empty())
        .collect();
    if theirs.contains(&"ib") {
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

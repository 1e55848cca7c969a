//! The value of UCX_TLS that selects one verbs transport and leaves everything else as it was.
//!
//! A list of what is allowed drops all that it does not name, such as the GPU transports, which a program need not
//! show. So unless the user has such a list already, the rival transports are excluded, by their exact names: in a
//! list of exclusions, the alias `rc` also takes UD away.

use super::Transport;
use std::collections::BTreeSet;

const RC: [&str; 2] = ["rc_verbs", "rc_mlx5"];
const DC: [&str; 1] = ["dc_mlx5"];
const UD: [&str; 2] = ["ud_verbs", "ud_mlx5"];
/// What `ib` stands for besides those. `rc_gda` is a GPU's transport.
const REST_OF_IB: [&str; 3] = ["gga_mlx5", "srd", "rc_gda"];

/// For a UCX that has no exclusions. These are all the other transports that it has.
pub const EVERYTHING_BEFORE_1_11: &str = "sm,self,cuda,rocm";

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
    kept.extend(allowed.into_iter().filter(|entry| verbs_transports(entry).is_empty()));
    kept.join(",")
}

fn entries(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect()
}

/// The exact names of the RC, DC and UD transports that an entry stands for.
fn verbs_transports(entry: &str) -> Vec<&'static str> {
    match entry.trim_start_matches('\\').trim_end_matches(":aux") {
        "ib" => [&RC[..], &DC, &UD].concat(),
        "rc" => RC.to_vec(),
        "rc_v" | "rc_verbs" => vec!["rc_verbs"],
        "rc_x" | "rc_mlx5" => vec!["rc_mlx5"],
        "dc" | "dc_x" | "dc_mlx5" => DC.to_vec(),
        "ud" => UD.to_vec(),
        "ud_v" | "ud_verbs" => vec!["ud_verbs"],
        "ud_x" | "ud_mlx5" => vec!["ud_mlx5"],
        _ => Vec::new(),
    }
}

fn by_exclusion(transport: Transport, theirs: &[&str]) -> String {
    // UD is never a rival. RC connects through it, and on a node without DC it keeps the job off TCP.
    let (wanted, rivals) = match transport {
        Transport::Dc => (&DC[..], RC.to_vec()),
        Transport::Ud => (&UD[..], [&RC[..], &DC].concat()),
        _ => (&RC[..], DC.to_vec()),
    };
    let mut verbs: BTreeSet<&str> = theirs.iter().flat_map(|entry| verbs_transports(entry)).collect();
    if wanted.iter().all(|name| verbs.contains(name)) {
        verbs.retain(|name| !wanted.contains(name));
        if transport == Transport::Rc {
            verbs.retain(|name| !UD.contains(name));
        }
    }
    verbs.extend(rivals);

    let mut excluded: Vec<&str> = theirs.iter().copied().filter(|entry| verbs_transports(entry).is_empty()).collect();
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
        assert_eq!(select(Transport::Dc, Some("^cma, gdr_copy")), "^cma,gdr_copy,rc_mlx5,rc_verbs");
        assert_eq!(select(Transport::Dc, Some("\"^dc,tcp\"")), "^tcp,rc_mlx5,rc_verbs");
        assert_eq!(select(Transport::Ud, Some("^rc,ud_x")), "^dc_mlx5,rc_mlx5,rc_verbs,ud_mlx5");
        assert_eq!(select(Transport::Rc, Some("^rc_x")), "^dc_mlx5,rc_mlx5");
        assert_eq!(select(Transport::Rc, Some("^ib")), "^gga_mlx5,srd,rc_gda,dc_mlx5");
    }

    #[test]
    fn the_rest_of_a_list_of_what_is_allowed_is_kept() {
        assert_eq!(select(Transport::Ud, Some("rc_x,cuda_copy,sm,rc_gda,ud:aux")), "ud,cuda_copy,sm,rc_gda");
        assert_eq!(select(Transport::Dc, Some("ib,self,ze")), "dc,self,ze");
    }
}

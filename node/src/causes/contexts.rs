//! A job cannot get its PSM contexts. TrueScale says "network down" both for that and for a link that is down.

use super::{Cause, Confidence, Finding};
use crate::text::plural;

pub fn used_up(adapters: &str, needed: u64, free: u64, total: u64, holders: &[String]) -> Finding {
    let held_by = if holders.is_empty() {
        "processes of other users".into()
    } else {
        holders.join(", ")
    };
    let evidence = vec![
        (
            "needs",
            format!("{}; {free} of {total} are free", plural(needed, "context")),
        ),
        ("held by", held_by),
        (
            "not it",
            "the link is up, whatever the library says next".into(),
        ),
    ];
    Finding::new(
        Cause::PsmContexts,
        Confidence::Certain,
        format!("has too few free hardware contexts on {adapters}"),
        evidence,
    )
}

pub fn too_many_ranks(
    adapters: &str,
    needed: u64,
    total: u64,
    reason: &str,
    most_ranks: u64,
) -> Finding {
    let evidence = vec![(
        "needs",
        format!(
            "{} {reason}; the job can have {total}",
            plural(needed, "context")
        ),
    )];
    let fix = format!("run at most {} on this node", plural(most_ranks, "rank"));
    let headline = format!("has too few hardware contexts on {adapters} for this job");
    Finding {
        cause: Cause::PsmContexts,
        confidence: Confidence::Certain,
        headline,
        evidence,
        fix,
    }
}

pub fn link_down(adapters: &str) -> Finding {
    Finding::new(
        Cause::LinkDown,
        Confidence::Certain,
        format!("has no active port on {adapters}"),
        Vec::new(),
    )
}

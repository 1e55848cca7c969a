//! A job cannot get its PSM contexts. TrueScale says "network down" both for that and for a link
//! that is down.

use crate::cause::{Cause, Confidence};
use crate::finding::{Finding, RULED_OUT};
use qpguard_planner::psm::claim::Shortfall;
use qpguard_planner::psm::supply::{self, Supply, Unit};
use qpguard_planner::text::plural;

/// Other jobs hold what this one needs.
pub fn used_up(supply: &Supply, needed: u64, holders: &[String]) -> Finding {
    let headline = format!(
        "has too few free hardware contexts on {}",
        supply::names(&supply.units)
    );
    let mut finding = Finding::new(Cause::PsmContexts, Confidence::Certain, headline);
    let (needed, free, total) = (
        plural(needed, "context"),
        supply.free.unwrap_or(0),
        supply.total,
    );
    finding.add("needs", format!("{needed}; {free} of {total} are free"));
    if holders.is_empty() {
        finding.add("held by", "processes of other users");
    } else {
        finding.add("held by", holders.join(", "));
    }
    finding.add(RULED_OUT, "the link is up, whatever the library says next");
    finding
}

/// Even an idle node would have too few.
pub fn too_many_ranks(supply: &Supply, shortfall: &Shortfall) -> Finding {
    let headline = format!(
        "has too few hardware contexts on {} for this job",
        supply::names(&supply.units)
    );
    let mut finding = Finding::new(Cause::PsmContexts, Confidence::Certain, headline);
    let Shortfall {
        needed,
        available,
        reason,
        most_ranks,
    } = shortfall;
    finding.add(
        "needs",
        format!(
            "{} {reason}; the job can have {available}",
            plural(*needed, "context")
        ),
    );
    finding.fix = format!("run at most {} on this node", plural(*most_ranks, "rank"));
    finding
}

pub fn link_down(units: &[Unit]) -> Finding {
    let headline = format!("has no active port on {}", supply::names(units));
    Finding::new(Cause::LinkDown, Confidence::Certain, headline)
}

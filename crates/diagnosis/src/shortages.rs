//! What to say of a limit that a job would meet on a node, before the job starts.

use crate::cause::{Cause, Confidence};
use crate::finding::Finding;
use crate::rules::rlimits::MEMLOCK;
use qpguard_host::limits::Origin;
use qpguard_planner::node_plan::{Limit, Shortage};
use qpguard_planner::text::{bytes, count, plural};

pub const MORE_UARS: &str = "an administrator can raise PF_LOG_BAR_SIZE with mlxconfig, or VF_LOG_BAR_SIZE for a virtual function";

/// With its unit.
pub fn amount(shortage: &Shortage, amount: u64) -> String {
    match shortage.limit {
        Limit::Memlock | Limit::Budget => bytes(amount),
        Limit::Uars => count(amount),
    }
}

/// Such as `a rank may lock 64 MiB, and over ucx it would pin 120 MiB`.
pub fn need(shortage: &Shortage) -> String {
    let (supply, before) = (
        amount(shortage, shortage.supply),
        amount(shortage, shortage.before),
    );
    let stack = shortage.stack;
    match shortage.limit {
        Limit::Memlock => format!(
            "a rank may lock {supply}, and over {stack} it would pin {before} before any message"
        ),
        Limit::Budget => format!(
            "the memory budget is {supply} for a rank, and over {stack} it would pin {before} before any message"
        ),
        Limit::Uars => format!(
            "an adapter has {supply} doorbell pages (UARs), and over {stack} the ranks would take {before}"
        ),
    }
}

/// What would make a saving needless. `origin` is that of the memlock limit.
pub fn lasting_cure(limit: Limit, origin: Origin) -> String {
    match limit {
        Limit::Memlock => format!(
            "an administrator can lift the limit; {}",
            MEMLOCK.fix_at(origin)
        ),
        Limit::Budget => "give the job more memory, or a higher --max-memory".into(),
        Limit::Uars => MORE_UARS.into(),
    }
}

/// For a limit under which the library cannot start, whatever is set. A budget is never one.
pub fn without_remedy(shortage: &Shortage, local_ranks: u64, origin: Origin) -> Option<Finding> {
    if !shortage.is_hopeless {
        return None;
    }
    let (supply, least) = (
        amount(shortage, shortage.supply),
        amount(shortage, shortage.after),
    );
    let stack = shortage.stack;
    if shortage.limit == Limit::Memlock {
        let headline = "lets a process lock too little memory for this job";
        let mut finding = Finding::new(Cause::Memlock, Confidence::Certain, headline);
        finding.add("needs", format!("{least} for a rank over {stack}, with all that qpguard can set; `ulimit -H -l` is {supply}"));
        finding.fix = format!(
            "ask an administrator to lift the limit; {}",
            MEMLOCK.fix_at(origin)
        );
        return Some(finding);
    }
    let headline = "has too few doorbell pages (UARs) for this job";
    let mut finding = Finding::new(Cause::Uar, Confidence::Likely, headline);
    finding.add(
        "needs",
        format!("{least} over {stack}, with all that qpguard can set; an adapter has {supply}"),
    );
    let most_ranks = shortage.supply * local_ranks / shortage.after;
    finding.fix = format!(
        "run at most {} on this node; {MORE_UARS}",
        plural(most_ranks, "rank")
    );
    Some(finding)
}

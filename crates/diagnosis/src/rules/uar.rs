//! An mlx5 adapter has no doorbell page (UAR) left. Nothing tells how many are in use.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Depth, Failure};
use crate::finding::Finding;
use qpguard_planner::driver::Driver;
use qpguard_planner::text::plural;

/// An open takes fewer, but others close as the job dies.
const MOST_PAGES_FOR_AN_OPEN: u64 = 16;
/// What an adapter that does not tell is taken to have: the fewest that a physical one has.
const FEWEST_PAGES: u64 = 512;

pub fn find(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let driver = evidence.driver_of(failure);
    if !evidence.is_live {
        return matches!(driver, Some(Driver::Mlx5) | None).then(|| Finding::possible(Cause::Uar));
    }
    // libmlx5 gets a QP's page before it asks the kernel for the QP.
    let is_past_its_page =
        matches!(failure.attempt, Attempt::Qp(_)) && failure.depth != Depth::Provider;
    if driver != Some(Driver::Mlx5) || is_past_its_page {
        return None;
    }
    let supply = evidence.doorbell_pages.get(&failure.adapter).copied();
    let opens = evidence
        .usage_of(&failure.adapter)
        .and_then(|usage| usage.open_contexts);
    // Another error than ENOMEM may only mean that the platform lacks that kind of page.
    let was_refused_a_page = failure.attempt == Attempt::Uar && failure.errno == Some(libc::ENOMEM);
    let could_be_full = match opens {
        Some(opens) => most_pages_wanted(opens, evidence) >= supply.unwrap_or(FEWEST_PAGES),
        // Any other error is more often the program's own fault.
        None => {
            failure.errno == Some(libc::ENOMEM)
                || supply.is_some_and(|supply| supply <= FEWEST_PAGES)
        }
    };
    if !could_be_full && !was_refused_a_page {
        return None;
    }

    let headline = format!("is out of doorbell pages (UARs) on {}", failure.adapter);
    let mut finding = Finding::new(Cause::Uar, Confidence::Likely, headline);
    let mut facts = Vec::new();
    facts.extend(supply.map(|pages| format!("has {}", plural(pages, "page"))));
    facts.extend(opens.map(|opens| format!("is now open {}", plural(opens, "time"))));
    if !facts.is_empty() {
        finding.add("in use", format!("the adapter {}", facts.join(", and ")));
    }
    Some(finding)
}

/// At the failure, which came before the kernel counted `opens`. Libraries open an adapter briefly
/// to query it, so any of the job's ranks may have closed it in between.
fn most_pages_wanted(opens: u64, evidence: &Evidence) -> u64 {
    let with_the_failed_one = opens.saturating_add(1);
    let ranks = evidence.job.as_ref().map_or(0, |job| job.processes.len());
    let most_opens = with_the_failed_one.max(ranks as u64);
    most_opens.saturating_mul(MOST_PAGES_FOR_AN_OPEN)
}

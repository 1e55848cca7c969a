//! Keeps a rank within its node's limits on pinned memory and doorbell pages, and says so.

use super::notice;
use super::outcome::Decision;
use super::rank_facts::{LocalRanks, RankFacts};
use qpguard_diagnosis::shortages;
use qpguard_host::identity;
use qpguard_host::limits::Origin;
use qpguard_planner::fabric::Fabric;
use qpguard_planner::layout::Shape;
use qpguard_planner::node_plan::{self, Limit};
use qpguard_planner::text::plural;

/// `fabric` has this node's own limits.
pub fn stay_within(rank: RankFacts, fabric: &Fabric, decision: &mut Decision) {
    let request = rank.request(fabric);
    let local_ranks = rank.launch.local_ranks();
    let shape =
        Shape::filled_with(rank.launch.job.ranks, local_ranks).spread_over(request.spread());
    let plan = node_plan::plan(request, &decision.job_wide, shape);
    decision.node_local.merge(plan.settings());
    if plan.shortages.is_empty() || !speaks_for_node(rank) {
        return;
    }

    let (host, origin) = (identity::host_name(), Origin::read(rank.env));
    for shortage in &plan.shortages {
        // A stated budget is the same on every node.
        let is_job_wide = shortage.limit == Limit::Budget && fabric.has_memory_budget;
        if !is_job_wide || rank.launch.placement.is_first_in_job() {
            let mode = rank.setup.mode();
            decision
                .notices
                .extend(notice::saving(shortage, &host, origin, mode));
        }
    }
    // Of stacks that are only guessed, one that can start may be the job's.
    if request.is_guess() && plan.hopeless_stacks() < request.stacks().len() {
        return;
    }
    for shortage in &plan.shortages {
        let finding = shortages::without_remedy(shortage, local_ranks, origin);
        let circumstance = format!("{} of this job", plural(local_ranks, "rank"));
        decision.fail(finding.map(|finding| finding.message(&host, &circumstance)));
    }
}

fn speaks_for_node(rank: RankFacts) -> bool {
    match rank.launch.placement.local_rank {
        Some(number) => number == 0,
        None => LocalRanks::of(rank).is_first_at("limits"),
    }
}

//! The steps of a decision: first what is job-wide, and then what each node chooses for itself.

use super::contexts::Sharing;
use super::job_wide::JobWide;
use super::outcome::{Decision, Stop};
use super::rank_facts::{LocalRanks, Occasion, RankFacts, ThisNode};
use super::{node_limits, notice, spread};
use crate::config::setup::Setup;
use qpguard_host::cores;
use qpguard_planner::affinity;
use qpguard_planner::amounts::UNLIMITED;
use qpguard_planner::env::Variable;
use qpguard_planner::memory_budget::MemoryBudget;
use qpguard_planner::plan::Request;
use qpguard_planner::stack::libfabric;

pub fn decide(rank: RankFacts) -> Result<Decision, Stop> {
    let mut decision = Decision::default();
    let is_too_early = matches!(rank.occasion, Occasion::TooEarly);
    if is_too_early && !has_work_before_mpi(rank) {
        decision.job_wide = rank.agreed_before.clone();
        return Ok(decision);
    }
    let node = ThisNode::read(rank.env);
    if node.surely_has_no_adapter && !describes_an_adapter(rank.setup) {
        log::debug!("this node has no RDMA adapter, so nothing is planned");
        return Ok(decision);
    }
    let own_fabric = node.fabric(&rank.setup.stated, rank.launch.local_ranks());
    let mut fabric = own_fabric.clone();
    // Ranks that choose alike without meeting cannot go by their own nodes.
    if rank.states_all() {
        fabric.default_memory = Some(MemoryBudget::USUAL);
        fabric.limits.locked = rank.typed.stated.memlock.unwrap_or(UNLIMITED);
    }
    let request = rank.request(&fabric);
    let facts = request.facts();
    let mut sharing = None;
    if !is_too_early && rank.launch.launcher.starts_mpi() {
        sharing = Sharing::of(rank, &facts, &node);
    }

    let is_crowded = sharing.as_ref().is_some_and(Sharing::is_crowded);
    JobWide {
        rank,
        node: &node,
        fabric: &fabric,
        is_crowded,
    }
    .decide(&mut decision)?;

    if !is_too_early {
        unpin(rank, request, &node, &mut decision);
    }
    give_own_xrc_domain(rank, request, &mut decision);
    if !matches!(rank.occasion, Occasion::TooEarly | Occasion::ContextsOnly) {
        node_limits::stay_within(rank, &own_fabric, &mut decision);
    }
    if rank.setup.options.spreads() {
        spread::choose_adapter(rank, request, &node, &mut decision);
    }
    if let Some(sharing) = sharing {
        sharing.settle(&mut decision);
    }
    if rank.setup.is_strict()
        && let Some(message) = decision.failure
    {
        return Err(Stop::Strict { message });
    }
    Ok(decision)
}

/// These hold even for a program that the shim will never see start MPI.
fn has_work_before_mpi(rank: RankFacts) -> bool {
    rank.typed.policy.transport.is_some() || rank.setup.options.spreads()
}

/// Whether the options call for a plan even on a node that shows no adapter.
fn describes_an_adapter(setup: &Setup) -> bool {
    let stated = &setup.stated;
    stated.has_qp_limit() || stated.quota.is_some() || setup.policy.transport.is_some()
}

fn unpin(rank: RankFacts, request: Request, node: &ThisNode, decision: &mut Decision) {
    if !affinity::matters(request) {
        return;
    }
    let Some(cores) = cores::read(&node.sysfs, rank.setup.options.cores) else {
        return;
    };
    let placement = rank.launch.placement;
    for stack in request.stacks() {
        let settings = affinity::unpin(request, stack, cores.cpus(), placement.local_ranks);
        if placement.is_first_in_job() {
            decision
                .notices
                .extend(settings.variables().iter().map(notice::unpinned));
        }
        decision.node_local.merge(settings);
    }
}

/// libfabric's own choice is one file in /tmp for everyone, which only its first user can open.
fn give_own_xrc_domain(rank: RankFacts, request: Request, decision: &mut Decision) {
    let uses_xrc = decision
        .job_wide
        .variables()
        .iter()
        .any(|variable| variable.name == libfabric::PREFER_XRC);
    if !uses_xrc || request.settings().has(libfabric::XRC_DOMAIN_FILE) {
        return;
    }
    if let Some(notes) = LocalRanks::of(rank).notes() {
        let file = notes.job_file("xrc-domain");
        decision
            .node_local
            .add(Variable::new(libfabric::XRC_DOMAIN_FILE, file.display()));
    }
}

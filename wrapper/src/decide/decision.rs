//! The steps of a decision: first what is job-wide, and then what each node chooses for itself.

use super::outcome::{Decision, Stop};
use super::rank_facts::{LocalRanks, RankFacts, ThisNode};
use super::{contexts, notice, spread};
use crate::config::setup::Setup;
use crate::output;
use qpguard_host::{cores, identity, pmi};
use qpguard_planner::affinity;
use qpguard_planner::env::Variable;
use qpguard_planner::fabric::{self, Fabric};
use qpguard_planner::job::Job;
use qpguard_planner::launcher::hydra;
use qpguard_planner::layout::Shape;
use qpguard_planner::plan::{self, Plan, Request};
use qpguard_planner::program::Mpi;
use qpguard_planner::stack::libfabric;

/// `may_ask_hydra` if someone will finalize should the program not.
pub fn decide(rank: RankFacts, may_ask_hydra: bool) -> Result<Decision, Stop> {
    let node = ThisNode::read(rank.env);
    if node.surely_has_no_adapter && !describes_an_adapter(rank.setup) {
        log::debug!("this node has no RDMA adapter, so nothing is planned");
        return Ok(Decision::default());
    }
    let fabric = Fabric::of(&rank.setup.stated, &node.adapters);
    let request = rank.request(&fabric);
    let mut decision = Decision::default();

    let mut plan = plan::plan(request);
    // Hydra kills a job whose rank has spoken to it and never finalizes, so we ask only if the
    // answer can matter, and never for a script.
    if may_ask_hydra
        && !plan.fits_as_it_is()
        && request.policy.ranks_per_node.is_none()
        && rank.program.mpi == Mpi::Mpich
    {
        decision.hydra = pmi::Proxy::of(rank.env);
        let map = decision.hydra.as_mut().and_then(pmi::Proxy::process_map);
        if let Some(layout) = map.and_then(|map| hydra::parse_process_map(&map, request.job.ranks))
        {
            plan = plan::plan(Request {
                job: &Job {
                    layout,
                    ..request.job.clone()
                },
                ..request
            });
        }
    }
    adopt(&plan, rank, &node, &mut decision)?;

    warn_of_this_node(&plan, rank, request, &node, &mut decision);
    unpin(rank, request, &node, &mut decision);
    give_own_xrc_domain(rank, request, &mut decision);
    if rank.setup.options.spreads() {
        spread::choose_adapter(rank, request, &node, &mut decision);
    }
    contexts::share(rank, &request.facts(), &node, &mut decision);

    if rank.setup.is_strict()
        && let Some(message) = decision.failure
    {
        return Err(Stop::Strict { message });
    }
    Ok(decision)
}

/// Whether the options call for a plan even on a node that shows no adapter.
fn describes_an_adapter(setup: &Setup) -> bool {
    let stated = &setup.stated;
    stated.max_qps.is_some()
        || stated.quota.is_some()
        || stated.devinfo.is_some()
        || setup.policy.transport.is_some()
}

/// Takes the plan's settings, unless it is one that stops the job.
fn adopt(
    plan: &Plan,
    rank: RankFacts,
    node: &ThisNode,
    decision: &mut Decision,
) -> Result<(), Stop> {
    if let Some(missing) = &plan.missing_transport
        && rank.setup.policy.has_explicit_transport()
    {
        return Err(Stop::Usage(missing.clone()));
    }
    let notices = || {
        notice::job_wide(
            plan,
            rank.launch.job.ranks,
            fabric::real_limits(&node.adapters),
        )
    };
    if rank.setup.is_strict() && plan.is_unfit() {
        let reason = format!("--strict stops this job: {}", notices().join("; "));
        return Err(Stop::Strict {
            message: output::warning_line(&reason),
        });
    }
    decision.job_wide = plan.settings();
    if rank.launch.placement.is_first_in_job() {
        decision.notices = notices();
    }
    Ok(())
}

/// This node may have less than the plan counts on, or more ranks or ports.
fn warn_of_this_node(
    plan: &Plan,
    rank: RankFacts,
    request: Request,
    node: &ThisNode,
    decision: &mut Decision,
) {
    let placement = rank.launch.placement;
    let (Some(0), Some(local_ranks)) = (placement.local_rank, placement.local_ranks) else {
        return;
    };
    let adapters = fabric::in_use(&node.adapters).len().max(1) as u64;
    let shape = Shape::filled_with(request.job.ranks, local_ranks)
        .spread_over(request.spread().min(adapters));

    let options = &rank.setup.options;
    let mut more_rails = 1;
    if options.rails.is_none() && !options.spreads() {
        let ports = fabric::most_ports(&node.adapters).unwrap_or(1);
        more_rails = ports.div_ceil(request.fabric.rails).max(1);
    }
    let limits = fabric::real_limits(&node.adapters);
    decision.notices.extend(notice::for_node(
        plan,
        &identity::host_name(),
        shape,
        more_rails,
        limits,
    ));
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

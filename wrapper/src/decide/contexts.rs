//! Shares a node's PSM hardware contexts between its jobs. Unlike a transport, this is local to a
//! node.

use super::grant::Negotiation;
use super::outcome::Decision;
use super::rank_facts::{LocalRanks, RankFacts, ThisNode};
use crate::config::options::Mode;
use qpguard_diagnosis::contexts as findings;
use qpguard_host::{cores, identity, psm};
use qpguard_planner::job::Unreached;
use qpguard_planner::psm::claim::{Claim, Footprint, Grant};
use qpguard_planner::psm::cores::Cores;
use qpguard_planner::psm::supply::{Supply, Unit};
use qpguard_planner::psm::usage::{self, Obstacle};
use qpguard_planner::psm_library::Library;
use qpguard_planner::stack::{Family, JobFacts};
use std::time::Duration;

/// Adds this rank's context settings, and whatever must be said about them, to `decision`.
pub fn share(rank: RankFacts, facts: &JobFacts, node: &ThisNode, decision: &mut Decision) {
    let units = psm::units(&node.listed);
    let libraries = libraries(rank, facts, &units);
    let Some(&library) = libraries.first() else {
        return;
    };
    // A spawned job's ranks are numbered on from its parent's, so no count of ours would be right.
    if rank.launch.job.unreached == Some(Unreached::Spawned) {
        return;
    }
    let Some(local) = usage::local_count(library, rank.launch.placement, rank.env) else {
        log::debug!("contexts are not shared, since the number of ranks on this node is unknown");
        return;
    };
    let takes_contexts = usage::takes_contexts(facts, library, local.ranks);
    if takes_contexts == Some(false) {
        return;
    }
    let mut negotiation = Negotiation {
        neighbours: LocalRanks::of(rank),
        node,
        ranks: local.ranks,
        surely_takes_contexts: takes_contexts.is_some() || rank.setup.policy.spawns,
        patience: patience(rank),
        failure: None,
    };
    let Some(supply) = Supply::of(library, &units, facts.settings) else {
        negotiation.fail(&findings::link_down(&units));
        decision.failure = negotiation.failure;
        return;
    };

    let cores =
        cores::read(&node.sysfs, rank.setup.options.cores).unwrap_or(Cores::stated(local.ranks));
    let allocation = cores::allocation(rank.env, &node.sysfs);
    let footprint = Footprint {
        ranks: local.ranks,
        own_cores: cores.owned(facts.ranks, local.ranks, rank.env, allocation),
        node_cores: cores.all,
    };
    let obstacle = usage::several_endpoints(facts).or_else(|| {
        let is_crowded = is_crowded(rank, cores, footprint);
        second_context(rank, facts, library, is_crowded, decision)
    });
    let claim = Claim {
        library,
        footprint,
        facts,
        policy: &rank.setup.policy,
        obstacle: obstacle.as_ref(),
    };
    let grant = negotiation.settle(&claim, &supply);
    decision.failure = negotiation.failure;
    let Some(grant) = grant else { return };

    if negotiation.surely_takes_contexts && rank.launch.placement.is_first_in_job() {
        decision
            .notices
            .extend(sharing_notice(&claim, &grant, &supply));
    }
    decision.node_local.merge(claim.node_settings(
        &grant,
        &supply,
        rank.launch.placement.local_rank,
    ));
    // Which of libfabric's providers will run is not known yet, and each ignores the other's
    // variables.
    for &library in &libraries[1..] {
        let other = Claim { library, ..claim };
        if other.fixed_by(&supply).is_none() {
            let same_count = Grant::new(grant.contexts, grant.groups.and(Some(grant.contexts)));
            decision
                .node_local
                .merge(other.node_settings(&same_count, &supply, None));
        }
    }
    if libraries != [Library::Opx] {
        decision.node_local.merge(local.hints);
    }
}

/// The libraries through which the job may take this node's contexts, the likeliest first.
fn libraries(rank: RankFacts, facts: &JobFacts, units: &[Unit]) -> Vec<Library> {
    let Some(first_unit) = units.first() else {
        return Vec::new();
    };
    match rank.setup.policy.stack.map(|named| named.family) {
        Some(Family::Contexts(library)) if units.iter().any(|unit| unit.chip == library.chip()) => {
            vec![library]
        }
        Some(family) if !family.is_over_libfabric() => Vec::new(),
        _ => usage::libraries(facts, first_unit.chip),
    }
}

fn patience(rank: RankFacts) -> Duration {
    match rank.setup.options.wait {
        Some(seconds) if rank.setup.mode() == Mode::Act => Duration::from_secs(seconds.into()),
        _ => Duration::ZERO,
    }
}

/// Whether some node may lack two contexts for each rank. Omni-Path has one for each core. This
/// goes by what every rank knows, since nodes that differ in their BTLs hang.
fn is_crowded(rank: RankFacts, cores: Cores, footprint: Footprint) -> bool {
    let job = &rank.launch.job;
    let shapes = job.layout.shapes(job.ranks);
    let most_local = shapes
        .iter()
        .map(|shape| shape.local)
        .max()
        .unwrap_or(job.ranks);
    let mut fewest_cores = cores.fewest_owned(rank.env);
    if fewest_cores.is_none() && footprint.ranks == job.ranks {
        fewest_cores = Some(footprint.own_cores);
    }
    fewest_cores.is_none_or(|cores| cores < 2 * most_local)
}

/// Leaves Open MPI's btl/ofi out if it must go and may. Otherwise returns it as an obstacle.
fn second_context(
    rank: RankFacts,
    facts: &JobFacts,
    library: Library,
    is_crowded: bool,
    decision: &mut Decision,
) -> Option<Obstacle> {
    let obstacle = usage::second_context(facts, library)?;
    if !is_crowded || rank.launch.job.unreached.is_some() {
        return Some(obstacle);
    }
    let Some(settings) = usage::without_second_context(facts) else {
        return Some(obstacle);
    };
    if rank.launch.placement.is_first_in_job() {
        for variable in settings.variables() {
            decision.notices.push(format!(
                "btl/ofi would take a second hardware context for each rank, so it is left out: \
                 {variable}"
            ));
        }
    }
    decision.job_wide.merge(settings);
    None
}

fn sharing_notice(claim: &Claim, grant: &Grant, supply: &Supply) -> Option<String> {
    if grant.contexts >= claim.without_qpguard(supply)? {
        return None;
    }
    Some(format!(
        "on {}, {} ranks share {} of the {} hardware contexts",
        identity::host_name(),
        claim.footprint.ranks,
        grant.contexts,
        supply.total
    ))
}

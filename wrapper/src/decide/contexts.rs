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
use qpguard_planner::psm::usage;
use qpguard_planner::psm_library::Library;
use qpguard_planner::settings::NodeSettings;
use qpguard_planner::stack::{Family, JobFacts};
use qpguard_records::usage::Usage;
use std::time::Duration;

/// A job that may take contexts on this node.
pub struct Sharing<'a> {
    rank: RankFacts<'a>,
    facts: &'a JobFacts<'a>,
    node: &'a ThisNode,
    units: Vec<Unit>,
    /// The likeliest, and the others.
    library: Library,
    other_libraries: Vec<Library>,
    hints: NodeSettings,
    surely_takes_contexts: bool,
    cores: Cores,
    footprint: Footprint,
}

impl<'a> Sharing<'a> {
    /// None if the job takes no contexts here, or if we cannot share them out.
    pub fn of(rank: RankFacts<'a>, facts: &'a JobFacts<'a>, node: &'a ThisNode) -> Option<Self> {
        let units = psm::units(&node.listed);
        let libraries = libraries(rank, facts, &units);
        let (&library, other_libraries) = libraries.split_first()?;
        // A spawned job's ranks are numbered on from its parent's, so no count of ours would be
        // right.
        if rank.launch.job.unreached == Some(Unreached::Spawned) {
            return None;
        }
        let Some(local) = usage::local_count(library, rank.launch.placement, rank.env) else {
            log::debug!(
                "contexts are not shared, since the count of ranks on this node is unknown"
            );
            return None;
        };
        let takes_contexts = usage::takes_contexts(facts, library, local.ranks);
        if takes_contexts == Some(false) {
            return None;
        }
        let cores = cores::read(&node.sysfs, rank.setup.options.cores)
            .unwrap_or(Cores::stated(local.ranks));
        let allocation = cores::allocation(rank.env, &node.sysfs);
        Some(Self {
            rank,
            facts,
            node,
            units,
            library,
            other_libraries: other_libraries.to_vec(),
            hints: local.hints,
            surely_takes_contexts: takes_contexts.is_some() || rank.setup.policy.spawns,
            cores,
            footprint: Footprint {
                ranks: local.ranks,
                own_cores: cores.owned(facts.ranks, local.ranks, rank.env, allocation),
                node_cores: cores.all,
            },
        })
    }

    /// Whether btl/ofi would open a second context for each rank, and some node may lack them.
    /// Omni-Path has one for each core. This goes by what every rank knows, so that all agree.
    pub fn is_crowded(&self) -> bool {
        if usage::several_endpoints(self.facts).is_some()
            || usage::second_context(self.facts, self.library).is_none()
        {
            return false;
        }
        let job = &self.rank.launch.job;
        let shapes = job.layout.shapes(job.ranks);
        let most_local = shapes
            .iter()
            .map(|shape| shape.local)
            .max()
            .unwrap_or(job.ranks);
        let mut fewest_cores = self.cores.fewest_owned(self.rank.env);
        if fewest_cores.is_none() && self.footprint.ranks == job.ranks {
            fewest_cores = Some(self.footprint.own_cores);
        }
        fewest_cores.is_none_or(|cores| cores < 2 * most_local)
    }

    /// Adds this rank's context settings, and whatever must be said about them, to `decision`.
    pub fn settle(self, decision: &mut Decision) {
        let mut negotiation = Negotiation {
            neighbours: LocalRanks::of(self.rank),
            node: self.node,
            ranks: self.footprint.ranks,
            surely_takes_contexts: self.surely_takes_contexts,
            patience: patience(self.rank),
            failure: None,
        };
        let Some(supply) = Supply::of(self.library, &self.units, self.facts.settings) else {
            negotiation.fail(&findings::link_down(&self.units));
            decision.fail(negotiation.failure);
            return;
        };
        let mut obstacle = usage::several_endpoints(self.facts);
        if obstacle.is_none() && !usage::leaves_out_second_context(&decision.job_wide) {
            obstacle = usage::second_context(self.facts, self.library);
        }
        let claim = Claim {
            library: self.library,
            footprint: self.footprint,
            facts: self.facts,
            policy: &self.rank.setup.policy,
            obstacle: obstacle.as_ref(),
        };
        let grant = negotiation.settle(&claim, &supply);
        decision.fail(negotiation.failure);
        if self.surely_takes_contexts {
            let taken = match self.rank.setup.mode() {
                Mode::Act => grant.as_ref().map(|grant| grant.contexts),
                _ => claim.without_qpguard(&supply),
            };
            let usage = Usage {
                peak: taken.unwrap_or(supply.total),
                limit: Some(supply.total),
            };
            decision.contexts = Some((self.library, usage));
        }
        if let Some(grant) = grant {
            self.add_settings(&claim, &grant, &supply, decision);
        }
    }

    fn add_settings(&self, claim: &Claim, grant: &Grant, supply: &Supply, decision: &mut Decision) {
        let placement = self.rank.launch.placement;
        if self.surely_takes_contexts && placement.is_first_in_job() {
            decision
                .notices
                .extend(sharing_notice(claim, grant, supply));
        }
        decision
            .node_local
            .merge(claim.node_settings(grant, supply, placement.local_rank));
        // Which of libfabric's providers will run is not known yet, and each ignores the other's
        // variables.
        for &library in &self.other_libraries {
            let other = Claim { library, ..*claim };
            if other.fixed_by(supply).is_none() {
                let same_count = Grant::new(grant.contexts, grant.groups.and(Some(grant.contexts)));
                decision
                    .node_local
                    .merge(other.node_settings(&same_count, supply, None));
            }
        }
        if self.library != Library::Opx || !self.other_libraries.is_empty() {
            decision.node_local.merge(self.hints.clone());
        }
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

//! How many of a node's contexts a job gets, and the variables that hold it to them.

use super::sharing::UserSharing;
use super::supply::{Supply, UnitShare};
use super::usage::{self, Obstacle};
use crate::env::Variable;
use crate::policy::Policy;
use crate::psm_library::{Library, MULTI_EP};
use crate::settings::NodeSettings;
use crate::stack::JobFacts;
use crate::user_settings::UserSettings;
use serde::{Deserialize, Serialize};

/// How much of one node a job has.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    pub ranks: u64,
    pub own_cores: u64,
    pub node_cores: u64,
}

/// One job on one node.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub library: Library,
    pub footprint: Footprint,
    pub facts: &'a JobFacts<'a>,
    pub policy: &'a Policy,
    pub obstacle: Option<&'a Obstacle>,
}

/// What the job will take. All its ranks on the node must go by the same one.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Grant {
    pub contexts: u64,
    /// The number of sharing groups to ask the library for. None leaves its settings alone.
    pub groups: Option<u64>,
    /// Empty unless each group must be held to one unit.
    pub placement: Vec<UnitShare>,
}

impl Grant {
    pub fn new(contexts: u64, groups: Option<u64>) -> Self {
        Self {
            contexts,
            groups,
            placement: Vec::new(),
        }
    }

    fn unit_of(&self, group: u64) -> Option<u64> {
        let mut groups_so_far = 0;
        for share in &self.placement {
            groups_so_far += share.groups;
            if group < groups_so_far {
                return Some(share.unit);
            }
        }
        None
    }
}

/// The job cannot start, however many contexts are free.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub needed: u64,
    pub available: u64,
    /// Completes "it needs 12 contexts ...".
    pub reason: String,
    /// The most ranks that the node could start.
    pub most_ranks: u64,
}

/// A job's fair part: enough for its cores, and all that the node's other cores could never use.
/// Rounding ranks / (cores / contexts) up would let six 8-rank jobs on 48 cores claim 18 of 16.
fn fair_share(own_cores: u64, node_cores: u64, contexts: u64, highest_ratio: u64) -> u64 {
    let ratio = highest_ratio.min(node_cores / contexts + 1);
    let other_cores = node_cores.saturating_sub(own_cores);
    own_cores
        .div_ceil(ratio)
        .max(contexts.saturating_sub(other_cores))
}

impl Claim<'_> {
    fn settings(&self) -> UserSettings<'_> {
        self.facts.settings
    }

    fn user_sharing(&self, supply: &Supply) -> UserSharing {
        UserSharing::read(
            self.library,
            self.settings(),
            self.footprint.node_cores / supply.total,
        )
    }

    /// libfabric switches PSM2's sharing off unless it is told otherwise.
    fn is_through_libfabric(&self) -> bool {
        self.library == Library::Psm2 && usage::through_libfabric(self.facts)
    }

    /// What makes the sharing not ours to choose: an obstacle, or the user's own variables.
    pub fn fixed_by(&self, supply: &Supply) -> Option<String> {
        if let Some(obstacle) = self.obstacle {
            return Some(obstacle.reason.clone());
        }
        let stated = self.user_sharing(supply).stated;
        let is_outranked = self
            .policy
            .ranks_per_context
            .is_some_and(|ratio| ratio.is_explicit);
        if stated.is_empty() || is_outranked {
            return None;
        }
        Some(stated.join(" "))
    }

    /// The contexts that the job takes if left alone. None if the library refuses its settings.
    pub fn without_qpguard(&self, supply: &Supply) -> Option<u64> {
        let ranks = self.footprint.ranks;
        if let Some(obstacle) = self.obstacle {
            return Some(ranks * obstacle.contexts_each);
        }
        if self.is_through_libfabric() && !self.settings().has(MULTI_EP) {
            return Some(ranks);
        }
        let groups = self.user_sharing(supply).contexts_asked_for(
            self.library,
            ranks,
            supply.highest_cap,
        )?;
        Some(ranks.min(groups * supply.spread))
    }

    pub fn grant(&self, supply: &Supply) -> Result<Grant, Shortfall> {
        if let Some(cause) = self.fixed_by(supply) {
            return match self.without_qpguard(supply) {
                Some(contexts) if contexts <= supply.total => Ok(Grant::new(contexts, None)),
                _ => Err(self.shortfall_with(&cause, supply)),
            };
        }
        let highest_ratio = self.library.highest_ratio();
        if self.fewest_contexts() > supply.highest_cap {
            return Err(Shortfall {
                needed: self.fewest_contexts(),
                available: supply.highest_cap,
                reason: format!("at the limit of {highest_ratio} ranks on each"),
                most_ranks: supply.highest_cap * highest_ratio,
            });
        }
        let contexts = self
            .wanted_contexts(supply)
            .clamp(self.fewest_contexts(), self.most_contexts(supply));
        Ok(self.nearest_grant(contexts, supply))
    }

    fn fewest_contexts(&self) -> u64 {
        self.footprint.ranks.div_ceil(self.library.highest_ratio())
    }

    fn most_contexts(&self, supply: &Supply) -> u64 {
        self.footprint.ranks.min(supply.total)
    }

    fn wanted_contexts(&self, supply: &Supply) -> u64 {
        let Footprint {
            ranks,
            own_cores,
            node_cores,
        } = self.footprint;
        if let Some(ratio) = self.policy.ranks_per_context {
            return ranks.div_ceil(ratio.value);
        }
        if self.policy.spawns {
            return self.fewest_contexts();
        }
        let fair = fair_share(
            own_cores,
            node_cores,
            supply.total,
            self.library.highest_ratio(),
        );
        fair.min(supply.free.unwrap_or(supply.total))
    }

    /// The nearest that the library can be brought to `wanted` contexts.
    fn nearest_grant(&self, wanted: u64, supply: &Supply) -> Grant {
        let ranks = self.footprint.ranks;
        if self.library == Library::Opx {
            // OPX takes a whole ratio, and no cap.
            let groups = ranks.div_ceil(ranks.div_ceil(wanted));
            return Grant::new(groups, Some(groups));
        }
        let groups = wanted.min(supply.highest_cap);
        if supply.spread == 1 || wanted == self.most_contexts(supply) {
            return Grant::new(wanted, Some(groups));
        }
        if !self.settings().has("HFI_SELECTION_ALG")
            && let Some(placement) = supply.place(groups)
        {
            return Grant {
                contexts: groups,
                groups: Some(groups),
                placement,
            };
        }
        // Each group may take a context on every unit.
        let groups = (wanted / supply.spread).max(self.fewest_contexts());
        Grant::new(ranks.min(groups * supply.spread), Some(groups))
    }

    fn shortfall_with(&self, cause: &str, supply: &Supply) -> Shortfall {
        let reason = format!("with {cause}");
        let most_ranks = self.most_ranks_without_qpguard(supply);
        if let Some(needed) = self.without_qpguard(supply) {
            return Shortfall {
                needed,
                available: supply.total,
                reason,
                most_ranks,
            };
        }
        let sharing = self.user_sharing(supply);
        let ratio = sharing
            .ranks_per_context
            .unwrap_or(self.library.highest_ratio());
        Shortfall {
            needed: self.footprint.ranks.div_ceil(ratio),
            available: supply.highest_cap.min(sharing.cap.unwrap_or(u64::MAX)),
            reason,
            most_ranks,
        }
    }

    fn most_ranks_without_qpguard(&self, supply: &Supply) -> u64 {
        let upper_bound = supply.total * self.library.highest_ratio();
        for ranks in 1..=upper_bound {
            let claim = Claim {
                footprint: Footprint {
                    ranks,
                    ..self.footprint
                },
                ..*self
            };
            if claim
                .without_qpguard(supply)
                .is_none_or(|contexts| contexts > supply.total)
            {
                return ranks - 1;
            }
        }
        upper_bound
    }

    /// The variables that give one rank its part of `grant`.
    pub fn node_settings(
        &self,
        grant: &Grant,
        supply: &Supply,
        local_rank: Option<u64>,
    ) -> NodeSettings {
        let mut settings = NodeSettings::default();
        let Some(groups) = grant.groups else {
            return settings;
        };
        let names = self.library.variables();
        let sharing = self.user_sharing(supply);
        let ratio = self.footprint.ranks.div_ceil(groups);

        if self.library == Library::Opx {
            // OPX takes a ratio of 1 to mean a single endpoint for the whole job.
            if ratio > 1 {
                settings.add(Variable::new(names.sharing[0], 1));
                settings.add(Variable::new(names.ranks_per_context, ratio));
            } else if !sharing.is_off {
                settings.add(Variable::new(names.sharing[0], 0));
            }
            return settings;
        }

        settings.add(Variable::new(names.cap[0], groups));
        // Only an explicit option gets here past the user's variables, which clash with the cap.
        if sharing.ranks_per_context.is_some() {
            settings.add(Variable::new(names.ranks_per_context, ratio));
        }
        if sharing.is_off {
            settings.add(Variable::new(names.sharing[0], 1));
        }
        if self.has_multi_ep() && grant.contexts < self.footprint.ranks {
            settings.add(Variable::new(MULTI_EP, 0));
        }
        if let Some(unit) = local_rank.and_then(|rank| grant.unit_of(rank % groups)) {
            settings.add(Variable::new(names.unit, unit));
        }
        settings
    }

    fn has_multi_ep(&self) -> bool {
        let users_switch = self.library.switch(self.settings(), MULTI_EP);
        self.library == Library::Psm2 && users_switch.unwrap_or(self.is_through_libfabric())
    }
}

#[cfg(test)]
mod tests {
    use super::super::supply::Unit;
    use super::*;
    use crate::stack::testing::TestJob;

    /// For a job of `ranks` that has as many cores, on 48 cores with `free` of 16 contexts.
    fn variables(library: Library, ranks: u64, free: u64) -> Vec<String> {
        let job = TestJob::new(ranks, ranks);
        let facts = &job.facts();
        let unit = Unit {
            name: "unit".into(),
            chip: library.chip(),
            number: Some(0),
            total: 16,
            free: Some(free),
            is_up: true,
        };
        let supply = Supply::of(library, &[unit], facts.settings).unwrap();
        let footprint = Footprint {
            ranks,
            own_cores: ranks,
            node_cores: 48,
        };
        let claim = Claim {
            library,
            footprint,
            facts,
            policy: &Policy::default(),
            obstacle: None,
        };
        let settings = claim.node_settings(&claim.grant(&supply).unwrap(), &supply, Some(0));
        settings
            .variables()
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn six_jobs_of_eight_ranks_leave_contexts_over() {
        assert_eq!(fair_share(8, 48, 16, 4), 2);
        assert_eq!(fair_share(44, 48, 16, 4), 12);
        assert_eq!(fair_share(48, 48, 16, 4), 16);
        assert_eq!(fair_share(5, 16, 16, 4), 5);
    }

    #[test]
    fn a_job_takes_fewer_when_fewer_are_free_but_only_as_the_ratio_allows() {
        assert_eq!(
            variables(Library::Psm2, 16, 3),
            ["PSM2_MAX_CONTEXTS_PER_JOB=3"]
        );
        assert_eq!(
            variables(Library::Psm2, 16, 1),
            ["PSM2_MAX_CONTEXTS_PER_JOB=2"]
        );
        assert_eq!(variables(Library::Psm, 16, 1), ["PSM_SHAREDCONTEXTS_MAX=4"]);
    }

    #[test]
    fn opx_is_never_given_a_ratio_of_one() {
        assert_eq!(
            variables(Library::Opx, 10, 16),
            [
                "FI_OPX_CONTEXT_SHARING=1",
                "FI_OPX_ENDPOINTS_PER_HFI_CONTEXT=4"
            ]
        );
        assert!(variables(Library::Opx, 1, 16).is_empty());
    }
}

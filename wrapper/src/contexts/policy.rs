//! How many of a node's contexts a job gets. Pure.

use super::library::{Library, MULTI_EP, Wishes};
use super::pool::Pool;
use crate::settings::Settings;
use crate::stack::set;
use serde::{Deserialize, Serialize};

/// One job on one node.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub library: Library,
    pub ranks: u64,
    pub cores: u64,
    pub own_cores: u64,
    /// From `--ranks-per-context`.
    pub ratio: Option<u64>,
    /// Whether that option outranks the user's variables.
    pub ratio_is_explicit: bool,
    pub spawns: bool,
    /// Whether PSM2 is reached through libfabric, which switches sharing off unless told otherwise.
    pub through_libfabric: bool,
    /// Something besides a variable that rules sharing out, and how many contexts each rank then opens.
    pub unshareable: Option<(&'a str, u64)>,
    pub settings: Settings<'a>,
}

/// What the job will take. All its ranks on the node must go by the same one.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Grant {
    pub contexts: u64,
    /// The number of sharing groups to ask the library for. None leaves its settings alone.
    pub groups: Option<u64>,
    /// (unit, groups on it), where each group must be held to one adapter.
    pub placement: Vec<(u64, u64)>,
}

/// The job cannot start, however many contexts are free.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub needed: u64,
    pub available: u64,
    pub reason: String,
    pub most_ranks: u64,
}

/// A job's fair part: enough for its cores, and all that the node's other cores could never use.
/// Rounding ranks / (cores / contexts) up would let six 8-rank jobs on 48 cores claim 18 of 16.
pub fn fair_share(own_cores: u64, cores: u64, contexts: u64, highest_ratio: u64) -> u64 {
    let ratio = highest_ratio.min(cores / contexts + 1);
    own_cores
        .div_ceil(ratio)
        .max(contexts.saturating_sub(cores.saturating_sub(own_cores)))
}

impl Claim<'_> {
    pub fn wishes(&self, pool: &Pool) -> Wishes {
        Wishes::read(self.library, self.settings, self.cores / pool.total)
    }

    /// Why the sharing is not ours to choose.
    pub fn kept(&self, pool: &Pool) -> Option<String> {
        let stated = Some(self.wishes(pool).stated.join(" ")).filter(|stated| !stated.is_empty());
        self.unshareable
            .map(|(why, _)| why.to_owned())
            .or(stated.filter(|_| !(self.ratio.is_some() && self.ratio_is_explicit)))
    }

    /// What the job takes without us. None if the library refuses its settings.
    pub fn bare(&self, pool: &Pool) -> Option<u64> {
        if let Some((_, each)) = self.unshareable {
            return Some(self.ranks * each);
        }
        if self.through_libfabric && self.settings.get(MULTI_EP).is_none() {
            return Some(self.ranks);
        }
        let groups = self
            .wishes(pool)
            .asks(self.library, self.ranks, pool.highest_cap)?;
        Some(self.ranks.min(groups * pool.spread))
    }

    pub fn grant(&self, pool: &Pool) -> Result<Grant, Refusal> {
        let highest = self.library.highest_ratio();
        let fewest = self.ranks.div_ceil(highest);
        if let Some(why) = self.kept(pool) {
            return match self.bare(pool) {
                Some(contexts) if contexts <= pool.total => Ok(Grant {
                    contexts,
                    groups: None,
                    placement: Vec::new(),
                }),
                _ => Err(self.refusal_under(pool, &why)),
            };
        }
        if fewest > pool.highest_cap {
            let reason = format!("at the limit of {highest} ranks on each");
            return Err(Refusal {
                needed: fewest,
                available: pool.highest_cap,
                reason,
                most_ranks: pool.highest_cap * highest,
            });
        }
        let wanted = match self.ratio {
            Some(ratio) => self.ranks.div_ceil(ratio),
            None if self.spawns => fewest,
            None => fair_share(self.own_cores, self.cores, pool.total, highest)
                .min(pool.free.unwrap_or(pool.total)),
        };
        Ok(self.arrange(
            wanted.clamp(fewest, self.ranks.min(pool.total)),
            fewest,
            pool,
        ))
    }

    /// The nearest that the library can be brought to `wanted` contexts.
    fn arrange(&self, wanted: u64, fewest: u64, pool: &Pool) -> Grant {
        if self.library == Library::Opx {
            let groups = self.ranks.div_ceil(self.ranks.div_ceil(wanted));
            return Grant {
                contexts: groups,
                groups: Some(groups),
                placement: Vec::new(),
            };
        }
        let groups = wanted.min(pool.highest_cap);
        if pool.spread == 1 || wanted == self.ranks.min(pool.total) {
            return Grant {
                contexts: wanted,
                groups: Some(groups),
                placement: Vec::new(),
            };
        }
        match pool
            .place(groups)
            .filter(|_| self.settings.get("HFI_SELECTION_ALG").is_none())
        {
            Some(placement) => Grant {
                contexts: groups,
                groups: Some(groups),
                placement,
            },
            None => {
                let groups = (wanted / pool.spread).max(fewest);
                Grant {
                    contexts: self.ranks.min(groups * pool.spread),
                    groups: Some(groups),
                    placement: Vec::new(),
                }
            }
        }
    }

    fn refusal_under(&self, pool: &Pool, why: &str) -> Refusal {
        let wishes = self.wishes(pool);
        let starts = |ranks: &u64| {
            Claim {
                ranks: *ranks,
                ..*self
            }
            .bare(pool)
            .is_some_and(|contexts| contexts <= pool.total)
        };
        let by_ratio = self.ranks.div_ceil(
            wishes
                .ranks_per_context
                .unwrap_or(self.library.highest_ratio()),
        );
        let (needed, available) = match self.bare(pool) {
            Some(needed) => (needed, pool.total),
            None => (
                by_ratio,
                wishes.cap.unwrap_or(u64::MAX).min(pool.highest_cap),
            ),
        };
        let most_ranks = (1..=pool.total * self.library.highest_ratio())
            .take_while(starts)
            .last()
            .unwrap_or(0);
        Refusal {
            needed,
            available,
            reason: format!("with {why}"),
            most_ranks,
        }
    }

    /// The variables that give one rank its part of `grant`.
    pub fn env(
        &self,
        grant: &Grant,
        pool: &Pool,
        local_rank: Option<u64>,
    ) -> Vec<(String, String)> {
        let Some(groups) = grant.groups else {
            return Vec::new();
        };
        let (variables, wishes) = (self.library.variables(), self.wishes(pool));
        let ratio = self.ranks.div_ceil(groups);
        if self.library == Library::Opx {
            // OPX takes a ratio of 1 to mean a single endpoint for the whole job.
            return match ratio {
                1 => (!wishes.private)
                    .then(|| set(variables.sharing[0], 0))
                    .into_iter()
                    .collect(),
                _ => vec![
                    set(variables.sharing[0], 1),
                    set(variables.ranks_per_context, ratio),
                ],
            };
        }
        let mut env = vec![set(variables.cap[0], groups)];
        // Only an explicit option gets here past the user's own variables, which would clash with the cap.
        env.extend(
            wishes
                .ranks_per_context
                .map(|_| set(variables.ranks_per_context, ratio)),
        );
        env.extend(wishes.private.then(|| set(variables.sharing[0], 1)));
        let multi_ep = self
            .library
            .switch(self.settings, MULTI_EP)
            .unwrap_or(self.through_libfabric);
        env.extend(
            (self.library == Library::Psm2 && multi_ep && grant.contexts < self.ranks)
                .then(|| set(MULTI_EP, 0)),
        );

        let mut by_group = grant
            .placement
            .iter()
            .flat_map(|(unit, count)| (0..*count).map(move |_| unit));
        env.extend(
            local_rank
                .and_then(|rank| by_group.nth((rank % groups) as usize))
                .map(|unit| set(variables.unit, unit)),
        );
        env
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use qpguard_node::env::Env;
    use qpguard_node::psm::Unit;

    /// The variables for a job of `ranks` that has as many cores, on 48 cores with `free` of 16 contexts.
    fn env(library: Library, ranks: u64, free: u64) -> Vec<String> {
        let settings = Settings {
            env: &Env::default(),
            files: &[],
        };
        let unit = Unit {
            name: "unit".into(),
            chip: library.chip(),
            number: Some(0),
            total: 16,
            free: Some(free),
            up: true,
        };
        let pool = Pool::of(library, &[unit], settings).unwrap();
        let claim = Claim {
            library,
            ranks,
            cores: 48,
            own_cores: ranks,
            ratio: None,
            ratio_is_explicit: false,
            spawns: false,
            through_libfabric: false,
            unshareable: None,
            settings,
        };
        claim
            .env(&claim.grant(&pool).unwrap(), &pool, Some(0))
            .into_iter()
            .map(|(name, value)| format!("{name}={value}"))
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
        assert_eq!(env(Library::Psm2, 16, 3), ["PSM2_MAX_CONTEXTS_PER_JOB=3"]);
        assert_eq!(env(Library::Psm2, 16, 1), ["PSM2_MAX_CONTEXTS_PER_JOB=2"]);
        assert_eq!(env(Library::Psm, 16, 1), ["PSM_SHAREDCONTEXTS_MAX=4"]);
    }

    #[test]
    fn opx_is_never_given_a_ratio_of_one() {
        assert_eq!(
            env(Library::Opx, 10, 16),
            [
                "FI_OPX_CONTEXT_SHARING=1",
                "FI_OPX_ENDPOINTS_PER_HFI_CONTEXT=4"
            ]
        );
        assert!(env(Library::Opx, 1, 16).is_empty());
    }
}

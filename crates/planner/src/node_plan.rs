//! What one node sets for itself, once the job-wide choice is made, so that its ranks stay within
//! the memlock limit, the memory budget and the adapter's doorbell pages.

use crate::amounts::{UNLIMITED, usable};
use crate::driver::Driver;
use crate::env::Variable;
use crate::layout::Shape;
use crate::plan::Request;
use crate::settings::{JobSettings, NodeSettings};
use crate::stack::{Configuration, JobFacts, Saving, Stack};
use crate::{pinning, uars};
use std::collections::BTreeSet;

/// What a node can run short of, apart from queue pairs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// In bytes, for each rank.
    Memlock,
    /// The memory budget, as bytes for each rank.
    Budget,
    /// For all the ranks on an adapter.
    Uars,
}

/// A limit that a stack would come too near, and what is done about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortage {
    pub stack: &'static str,
    pub limit: Limit,
    pub supply: u64,
    /// What the stack takes without the saving, and with it.
    pub before: u64,
    pub after: u64,
    /// None if nothing is changed.
    pub saving: Option<Saving>,
    /// Whether the library cannot even start.
    pub is_hopeless: bool,
}

#[derive(Debug, Default)]
pub struct NodePlan {
    pub shortages: Vec<Shortage>,
}

impl NodePlan {
    pub fn settings(&self) -> NodeSettings {
        let mut settings = NodeSettings::default();
        for saving in self.shortages.iter().flat_map(|short| &short.saving) {
            for variable in &saving.variables {
                settings.add(variable.clone());
            }
        }
        settings
    }

    /// How many stacks cannot start.
    pub fn hopeless_stacks(&self) -> usize {
        let hopeless = self.shortages.iter().filter(|short| short.is_hopeless);
        let stacks: BTreeSet<&str> = hopeless.map(|short| short.stack).collect();
        stacks.len()
    }

    pub fn of_stack<'a>(&'a self, stack: &'a str) -> impl Iterator<Item = &'a Shortage> {
        self.shortages
            .iter()
            .filter(move |short| short.stack == stack)
    }
}

/// `request.fabric` has this node's own limits.
pub fn plan(request: Request, job_wide: &JobSettings, shape: Shape) -> NodePlan {
    let facts = request.facts();
    let mut shortages = Vec::new();
    for stack in request.stacks() {
        let job = StackOnNode {
            stack,
            facts,
            job_wide: job_wide.variables(),
            shape,
        };
        if job.is_left_for_another() {
            continue;
        }
        let as_it_is = job.running_with(&[]);
        shortages.extend(job.short_of_memory(&as_it_is));
        shortages.extend(job.short_of_uars(&as_it_is));
    }
    NodePlan { shortages }
}

struct StackOnNode<'a> {
    stack: &'static Stack,
    facts: JobFacts<'a>,
    job_wide: &'a [Variable],
    shape: Shape,
}

/// A limit on what one rank pins.
#[derive(Clone, Copy)]
struct Allowance {
    limit: Limit,
    bytes: u64,
    /// What of that the library should leave to the program.
    room: u64,
}

impl Allowance {
    fn for_library(self) -> u64 {
        usable(self.bytes).saturating_sub(self.room)
    }
}

impl StackOnNode<'_> {
    fn running_with(&self, variables: &[Variable]) -> Configuration {
        pinning::running_with(
            self.stack,
            &self.facts,
            &[self.job_wide, variables].concat(),
        )
    }

    /// As openib is by `--transport ud`.
    fn is_left_for_another(&self) -> bool {
        let may_be_used = self.stack.may_be_used;
        !self.job_wide.is_empty()
            && may_be_used(&self.facts)
            && !may_be_used(&self.facts.trying(self.job_wide))
    }

    fn pinned_by_a_rank(&self, configuration: &Configuration) -> u64 {
        configuration.model.demand(self.shape).locked
    }

    /// The one that leaves the library less.
    fn tighter_allowance(&self, as_it_is: &Configuration) -> Allowance {
        let fabric = self.facts.fabric;
        let limits = fabric.limits_for(self.shape.local);
        let with_room = |limit, bytes| {
            let mut room = pinning::usual_room(bytes);
            if self.pinned_by_a_rank(as_it_is) > bytes {
                room = room.max(pinning::room_for_messages(
                    as_it_is,
                    &self.facts,
                    self.shape,
                    bytes,
                ));
            }
            Allowance { limit, bytes, room }
        };
        let memlock = with_room(Limit::Memlock, limits.locked);
        if limits.memory == UNLIMITED {
            return memlock;
        }
        let mut budget = with_room(Limit::Budget, limits.memory / self.shape.local);
        // The default budget has left the program half of the memory already.
        if !fabric.has_memory_budget {
            budget.room = 0;
        }
        if (budget.for_library(), budget.bytes) < (memlock.for_library(), memlock.bytes) {
            return budget;
        }
        memlock
    }

    fn short_of_memory(&self, as_it_is: &Configuration) -> Option<Shortage> {
        let allowance = self.tighter_allowance(as_it_is);
        let before = self.pinned_by_a_rank(as_it_is);
        if before <= allowance.for_library() {
            return None;
        }
        let ladder = pinning::ladder(as_it_is.library, &self.facts.trying(self.job_wide));
        let (saving, after) = mildest(ladder, before, allowance.for_library(), |saving| {
            self.pinned_by_a_rank(&self.running_with(&saving.variables))
        });
        // A library that fails at once may leave the job to TCP, where one that half starts hangs.
        if pinning::cannot_start(as_it_is, after, self.facts.fabric.limits.locked) {
            return Some(self.without_remedy(before, after));
        }
        // With nothing to set here, it is for the job-wide plan to warn.
        let mut saving = saving?;
        let limits_the_program = allowance.room > 0 && !as_it_is.copies_messages;
        if limits_the_program {
            // The other half is for the messages that are under way.
            let bytes = allowance.bytes.saturating_sub(after) / 2;
            saving
                .variables
                .extend(pinning::cache_bound(as_it_is.library, &self.facts, bytes));
        }
        Some(Shortage {
            stack: self.stack.name,
            limit: allowance.limit,
            supply: allowance.bytes,
            before,
            after,
            saving: Some(saving),
            is_hopeless: false,
        })
    }

    fn without_remedy(&self, before: u64, with_savings: u64) -> Shortage {
        let supply = self.facts.fabric.limits.locked;
        // A job-wide change that would be enough has been held back, and the job has been told why.
        let least = pinning::least_possible(self.stack, &self.facts, self.shape);
        Shortage {
            stack: self.stack.name,
            limit: Limit::Memlock,
            supply,
            before,
            after: if least > supply { least } else { with_savings },
            saving: None,
            is_hopeless: true,
        }
    }

    fn short_of_uars(&self, as_it_is: &Configuration) -> Option<Shortage> {
        let fabric = self.facts.fabric;
        let supply = fabric.doorbells.supply?;
        if !matches!(fabric.driver, Some(Driver::Mlx5) | None) {
            return None;
        }
        let (opens, ranks) = (
            as_it_is.model.opens,
            as_it_is.model.ranks_on_adapter(self.shape),
        );
        let before = ranks * uars::of_rank(opens, &self.facts);
        if before <= usable(supply) {
            return None;
        }
        let ladder = uars::ladder(opens, &self.facts);
        let (saving, after) = mildest(ladder, before, usable(supply), |saving| {
            ranks * uars::of_rank(opens, &self.facts.trying(&saving.variables))
        });
        if saving.is_none() && after <= supply {
            return None;
        }
        Some(Shortage {
            stack: self.stack.name,
            limit: Limit::Uars,
            supply,
            before,
            after,
            saving,
            is_hopeless: after > supply,
        })
    }
}

/// The first saving whose cost is within `target`, or else the one that costs least, with its cost.
fn mildest(
    ladder: Vec<Saving>,
    cost_without: u64,
    target: u64,
    cost_of: impl Fn(&Saving) -> u64,
) -> (Option<Saving>, u64) {
    let mut chosen = None;
    let mut lowest = cost_without;
    for saving in ladder {
        let cost = cost_of(&saving);
        if cost < lowest {
            chosen = Some(saving);
            lowest = cost;
        }
        if lowest <= target {
            break;
        }
    }
    (chosen, lowest)
}

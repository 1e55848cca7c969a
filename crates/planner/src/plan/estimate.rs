//! What a configuration would cost a job, and what of that is held against the limits.

use super::outcome::Estimate;
use crate::amounts::Amounts;
use crate::layout::Shape;
use crate::pinning;
use crate::stack::{Configuration, JobFacts, Offer, Stack};

pub struct Estimator<'a> {
    stack: &'static Stack,
    facts: &'a JobFacts<'a>,
    shapes: &'a [Shape],
    limits: Amounts,
    /// What the stack takes if it is left alone.
    as_it_is: Amounts,
    has_uncosted_settings: bool,
}

impl<'a> Estimator<'a> {
    pub fn new(
        stack: &'static Stack,
        facts: &'a JobFacts<'a>,
        offer: &Offer,
        shapes: &'a [Shape],
        limits: Amounts,
    ) -> Self {
        Self {
            stack,
            facts,
            shapes,
            limits,
            as_it_is: offer.current.model.worst_demand(shapes),
            has_uncosted_settings: !offer.uncosted.is_empty(),
        }
    }

    /// Whether the library's own buffers exceed a limit on memory, if nothing is changed.
    pub fn is_starved(&self) -> bool {
        !self.as_it_is.fits_in_memory(self.limits)
    }

    pub fn estimate(&self, configuration: Configuration) -> Estimate {
        let demand = configuration.model.worst_demand(self.shapes);
        // What each node can save by itself needs no job-wide change.
        let mut least = demand;
        if self.is_starved() || !demand.fits_in_memory(self.limits) {
            let leanest = pinning::leanest(self.stack, self.facts, &configuration);
            let saving = leanest.worst_demand(self.shapes);
            least.memory = saving.memory.min(demand.memory);
            least.locked = saving.locked.min(demand.locked);
        }
        let mut allowance = configuration.to_judge(least);
        allowance.locked = least
            .locked
            .saturating_add(self.room_under_memlock(&configuration));
        if self.facts.fabric.has_memory_budget {
            allowance.memory = least
                .memory
                .saturating_add(self.room_in_budget(&configuration));
        } else if self.has_uncosted_settings {
            // They may have cut the memory to a tenth, so our figure is no ground for a change.
            allowance.memory = 0;
        }
        Estimate {
            configuration,
            demand,
            least_locked: least.locked,
            allowance,
        }
    }

    /// The same with every message copied, which only a starved job can need.
    pub fn copying(&self, plain: &Estimate) -> Option<Estimate> {
        let configuration = pinning::copying(self.stack, self.facts, &plain.configuration)?;
        Some(self.estimate(configuration))
    }

    fn room_under_memlock(&self, configuration: &Configuration) -> u64 {
        if self.as_it_is.locked <= self.limits.locked {
            return 0;
        }
        self.room_for_messages(configuration, self.limits.locked)
    }

    /// On the fullest node.
    fn room_in_budget(&self, configuration: &Configuration) -> u64 {
        let mut for_a_rank = configuration.unbounded_memory;
        if self.as_it_is.memory > self.limits.memory && configuration.is_over_ucx() {
            for_a_rank += self.room_for_messages(configuration, self.limits.memory);
        }
        let most_local = self.shapes.iter().map(|shape| shape.local).max();
        for_a_rank.saturating_mul(most_local.unwrap_or(0))
    }

    fn room_for_messages(&self, configuration: &Configuration, limit: u64) -> u64 {
        let room =
            |shape: &Shape| pinning::room_for_messages(configuration, self.facts, *shape, limit);
        self.shapes.iter().map(room).max().unwrap_or(0)
    }
}

//! All that is found for a job whose stacks use queue pairs, and the verdict that follows. Pure.

use super::answer::Verdict;
use qpguard_planner::amounts::{Amounts, UNLIMITED};
use qpguard_planner::driver::Driver;
use qpguard_planner::layout::Shape;
use qpguard_planner::nccl::NcclPlan;
use qpguard_planner::node_plan::{Limit, NodePlan};
use qpguard_planner::plan::{Estimate, Plan, Request, StackPlan};
use qpguard_planner::{text, uars};

pub struct Findings<'a> {
    pub request: Request<'a>,
    /// A full node.
    pub shape: Shape,
    pub plan: Plan,
    pub nccl: Option<NcclPlan>,
    /// What each node adds to that plan.
    pub on_node: NodePlan,
}

/// What a full node takes.
#[derive(Clone, Copy)]
pub struct NodeDemand {
    pub amounts: Amounts,
    /// None on an adapter that has no such thing.
    pub uars: Option<u64>,
}

impl NodeDemand {
    fn highest_of_each(self, other: Self) -> Self {
        Self {
            amounts: self.amounts.highest_of_each(other.amounts),
            uars: self.uars.max(other.uars),
        }
    }
}

impl Findings<'_> {
    pub fn verdict(&self) -> (Verdict, String) {
        let fits = self.fits();
        let is_sure_not_to_fit = !fits && !self.plan.is_guess && !self.has_nccl_on_efa();
        if is_sure_not_to_fit {
            return (Verdict::DoesNotFit, self.why_not());
        }
        if let Some(doubt) = self.doubt() {
            return (Verdict::Unknown, format!("Unknown: {doubt}"));
        }
        let mut text = String::new();
        let pins_memory = self
            .highest_after()
            .is_some_and(|most| most.amounts.memory > 0);
        if pins_memory && self.plan.limits.memory == UNLIMITED {
            text += "Pinned memory is not judged, since the job's memory is not known here. Give \
                     half of it as --max-memory.\n";
        }
        let is_changed = self.plan.stacks.iter().any(|stack| stack.change.is_some());
        if !is_changed && self.on_node.shortages.is_empty() {
            return (Verdict::Fits, text + "It fits as it is.");
        }
        (Verdict::Changed, text + "It fits under qpguard:")
    }

    pub fn fits(&self) -> bool {
        let cannot_start = self.on_node.hopeless_stacks() > 0;
        !cannot_start && self.fits_with(self.nccl.as_ref().map_or(0, NcclPlan::worst_qps))
    }

    /// NCCL's QPs come on top of MPI's.
    fn fits_with(&self, qps_of_nccl: u64) -> bool {
        let fits = |mut amounts: Amounts| {
            amounts.qps = amounts.qps.saturating_add(qps_of_nccl);
            amounts.fits(self.plan.limits)
        };
        let stacks = &self.plan.stacks;
        fits(Amounts::default()) && stacks.iter().all(|stack| fits(stack.after().allowance))
    }

    fn why_not(&self) -> String {
        if let Some(nccl) = &self.nccl
            && self.on_node.hopeless_stacks() == 0
            && self.fits_with(nccl.collectives)
        {
            return "It does not fit if it uses all-to-all. With only collectives, it fits.".into();
        }
        "It does not fit.".into()
    }

    fn has_nccl_on_efa(&self) -> bool {
        self.nccl.is_some() && self.request.fabric.driver == Some(Driver::Efa)
    }

    fn doubt(&self) -> Option<String> {
        if self.has_nccl_on_efa() {
            return Some(
                "on EFA a plugin replaces NCCL's own transport, which this is for.".into(),
            );
        }
        if self.plan.is_guess && !self.plan.stacks.is_empty() {
            return Some(
                "the program does not show its MPI stack, so each that it may use is listed. Name \
                 it with --stack, which for PyTorch is nccl."
                    .into(),
            );
        }
        if self.plan.stacks.is_empty() && self.nccl.is_none() {
            return Some(
                "this MPI has no RDMA stack switched on that qpguard knows, as when UCX_TLS or \
                 OMPI_MCA_pml rules it out. Over TCP a job takes no queue pairs. If it does use a \
                 stack, name that with --stack."
                    .into(),
            );
        }
        let uncosted = self.uncosted();
        if !uncosted.is_empty() {
            return Some(format!(
                "the figures leave out your {}, whose cost qpguard does not know. Measure a run \
                 with --summary.",
                text::printable(&uncosted.join(" and "))
            ));
        }
        None
    }

    pub fn uncosted(&self) -> Vec<String> {
        let mut settings = Vec::new();
        for stack in &self.plan.stacks {
            settings.extend_from_slice(&stack.uncosted);
        }
        if let Some(nccl) = &self.nccl {
            settings.extend_from_slice(&nccl.uncosted);
        }
        settings.sort();
        settings.dedup();
        settings
    }

    /// Over all the MPI stacks. None if there is none.
    pub fn highest_before(&self) -> Option<NodeDemand> {
        let demands = self
            .plan
            .stacks
            .iter()
            .map(|stack| self.demand_of(&stack.before));
        demands.reduce(NodeDemand::highest_of_each)
    }

    pub fn highest_after(&self) -> Option<NodeDemand> {
        let demands = self
            .plan
            .stacks
            .iter()
            .map(|stack| self.demand_after(stack));
        demands.reduce(NodeDemand::highest_of_each)
    }

    pub fn demand_of(&self, estimate: &Estimate) -> NodeDemand {
        NodeDemand {
            amounts: estimate.demand,
            uars: self.uars(estimate),
        }
    }

    /// With the job-wide change, and with what each node saves.
    pub fn demand_after(&self, stack: &StackPlan) -> NodeDemand {
        let mut demand = self.demand_of(stack.after());
        for shortage in self.on_node.of_stack(stack.stack) {
            if shortage.saving.is_none() {
                continue;
            }
            if shortage.limit == Limit::Uars {
                demand.uars = Some(shortage.after);
            } else {
                demand.amounts.locked = shortage.after;
                demand.amounts.memory = shortage.after.saturating_mul(self.shape.local);
            }
        }
        demand
    }

    fn uars(&self, estimate: &Estimate) -> Option<u64> {
        let model = &estimate.configuration.model;
        let uars =
            model.ranks_on_adapter(self.shape) * uars::of_rank(model.opens, &self.request.facts());
        match self.request.fabric.driver {
            Some(Driver::Mlx5) | None if uars > 0 => Some(uars),
            _ => None,
        }
    }
}

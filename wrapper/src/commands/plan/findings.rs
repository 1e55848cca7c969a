//! All that is found for a job whose stacks use queue pairs, and the verdict that follows. Pure.

use super::answer::Verdict;
use qpguard_planner::amounts::{Amounts, UNLIMITED};
use qpguard_planner::driver::Driver;
use qpguard_planner::layout::Shape;
use qpguard_planner::nccl::NcclPlan;
use qpguard_planner::plan::{Estimate, Plan, Request, StackPlan};
use qpguard_planner::text::{self, count};

pub struct Findings<'a> {
    pub request: Request<'a>,
    /// A full node.
    pub shape: Shape,
    pub plan: Plan,
    pub nccl: Option<NcclPlan>,
    /// The doorbell pages of the smallest adapter here, if the plan is for this node.
    pub uar_supply: Option<u64>,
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
            .highest(StackPlan::after)
            .is_some_and(|most| most.memory > 0);
        if pins_memory && self.plan.limits.memory == UNLIMITED {
            text += "Pinned memory is not judged, since the job's memory is not known here. Give \
                     half of it as --max-memory.\n";
        }
        if self.plan.stacks.iter().all(|stack| stack.change.is_none()) {
            return (Verdict::Fits, text + "It fits as it is.");
        }
        (Verdict::Changed, text + "It fits under qpguard:")
    }

    pub fn fits(&self) -> bool {
        self.fits_with(self.nccl.as_ref().map_or(0, NcclPlan::worst_qps))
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
        let (needed, supply) = (self.most_uars(StackPlan::after)?, self.uar_supply?);
        if needed <= supply {
            return None;
        }
        Some(format!(
            "it could take up to {} doorbell pages (UARs), and an adapter here has {}. Use fewer \
             ranks on each node.",
            count(needed),
            count(supply)
        ))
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
    pub fn highest(&self, pick: fn(&StackPlan) -> &Estimate) -> Option<Amounts> {
        let demands = self.plan.stacks.iter().map(|stack| pick(stack).demand);
        demands.reduce(Amounts::highest_of_each)
    }

    pub fn most_uars(&self, pick: fn(&StackPlan) -> &Estimate) -> Option<u64> {
        let stacks = self.plan.stacks.iter();
        stacks.filter_map(|stack| self.uars(pick(stack))).max()
    }

    /// None on an adapter that has no such thing.
    pub fn uars(&self, estimate: &Estimate) -> Option<u64> {
        let uars = estimate.configuration.model.uars(self.shape);
        match self.request.fabric.driver {
            Some(Driver::Mlx5) | None if uars > 0 => Some(uars),
            _ => None,
        }
    }
}

//! The whole job-wide choice for one description of a job: its plan, and Open MPI's list of BTLs.

use crate::amounts::Amounts;
use crate::fabric::{Fabric, Stated};
use crate::job::Job;
use crate::layout::Layout;
use crate::memory_budget::MemoryBudget;
use crate::plan::{self, Plan, Request};
use crate::policy::Policy;
use crate::psm::usage;
use crate::settings::JobSettings;

pub struct Choice {
    pub plan: Plan,
    /// Leaves out Open MPI's btl/ofi, where that would take too many hardware contexts.
    pub btl: Option<JobSettings>,
}

impl Choice {
    /// `is_crowded` if a node may lack two hardware contexts for each rank.
    pub fn make(request: Request, is_crowded: bool) -> Self {
        let mut btl = None;
        if is_crowded && request.job.unreached.is_none() {
            btl = usage::without_second_context(&request.facts());
        }
        Self {
            plan: plan::plan(request),
            btl,
        }
    }

    pub fn settings(&self) -> JobSettings {
        let mut settings = self.plan.settings();
        settings.merge(self.btl.clone().unwrap_or_default());
        settings
    }
}

/// Whether a rank's typed options state all that the choice depends on.
pub fn states_all(stated: &Stated, typed: &Policy) -> bool {
    typed.has_explicit_transport() && stated.has_qp_limit() && typed.ranks_per_node.is_some()
}

/// The plan that follows from the options typed on a rank's own wrapper, and from nothing that its
/// node or the site says. Since the user typed the same for every rank, it needs no agreement.
///
/// None unless they name a transport. That is taken in its first form, unless they also state the
/// limit and the layout.
pub fn as_typed(request: Request, stated: &Stated, typed: &Policy) -> Option<Plan> {
    if !typed.has_explicit_transport() {
        return None;
    }
    let mut fabric = Fabric::of(stated, &[]);
    if states_all(stated, typed) {
        fabric.default_memory = Some(MemoryBudget::USUAL);
    } else {
        fabric.limits = Amounts::NO_LIMITS;
    }
    // These decide how a transport is asked for, and not which.
    fabric.is_ethernet |= request.fabric.is_ethernet;
    fabric.vendor = fabric.vendor.or(request.fabric.vendor);
    fabric.driver = fabric.driver.or(request.fabric.driver);
    Some(plan::plan(Request {
        job: &Job {
            layout: Layout::RanksPerNode(1),
            ..request.job.clone()
        },
        fabric: &fabric,
        policy: &Policy {
            stack: request.policy.stack,
            ..typed.clone()
        },
        ..request
    }))
}

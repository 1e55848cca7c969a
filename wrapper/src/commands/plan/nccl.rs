//! NCCL's or RCCL's part of a plan, as text and as JSON.

use super::answer::row;
use crate::gauge;
use qpguard_planner::amounts::Amounts;
use qpguard_planner::layout::Shape;
use qpguard_planner::nccl::{self, NcclPlan};
use qpguard_planner::plan::Request;
use qpguard_planner::stack::Family;
use qpguard_planner::text::{count, plural};
use serde_json::{Value, json};

/// None if the job is not known to use either.
pub fn plan(request: Request, shape: Shape) -> Option<NcclPlan> {
    let library = match request.policy.stack.map(|named| named.family) {
        Some(Family::Nccl(library)) => library,
        _ => request.program.nccl()?,
    };
    Some(nccl::plan(library, shape, &request.facts()))
}

pub fn as_text(plan: &NcclPlan, limits: Amounts) -> String {
    let mut text = format!(
        "\n{}: one communicator of all ranks, with a GPU each and {} on a node\n",
        plan.library.name(),
        plural(plan.adapters, "adapter")
    );
    let qps = |qps: u64| {
        format!(
            "{} {} queue pairs on an adapter",
            gauge::bar(qps, limits.qps, gauge::WIDE),
            count(qps)
        )
    };
    text += &row("collectives", &qps(plan.collectives));
    text += &row("all-to-all", &qps(plan.worst_qps()));
    if plan.uses_pxn {
        let without = plan.collectives + plan.all_to_all_without_pxn;
        let why = "PXN shares a node's connections, and needs NVLink and GPUDirect";
        text += &row("without PXN", &format!("{}; {why}", qps(without)));
    }
    let arithmetic = format!(
        "{} queue pairs for each peer and channel. Collectives take up to {} to {} peers, and \
         all-to-all adds {} to each peer",
        plan.qps_per_peer,
        plural(plan.channels, "channel"),
        plan.neighbours,
        plan.channels_per_peer
    );
    text += &row("arithmetic", &arithmetic);
    for cut in &plan.advice() {
        text += &row("to cut it", cut);
    }
    text += &row(
        "note",
        "this is from NCCL's source only, and was never run. Each further communicator adds its own",
    );
    text + &row(
        "note",
        "qpguard sets none of these. All ranks must have the same values",
    )
}

pub fn as_json(plan: &NcclPlan) -> Value {
    json!({
        "stack": plan.library.name(),
        "evidence": "source",
        "collectives": {"qps_per_node": plan.collectives},
        "all_to_all": {"qps_per_node": plan.worst_qps()},
        "all_to_all_without_pxn": {"qps_per_node": plan.collectives + plan.all_to_all_without_pxn},
        "cuts": plan.advice(),
        "uncosted": plan.uncosted,
    })
}

//! The check of an mlx5 adapter's doorbell pages (UARs). Pure.

use super::check::{Check, Health};
use crate::node::snapshot::AdapterState;
use qpguard_diagnosis::cause::Cause;
use qpguard_diagnosis::shortages::MORE_UARS;
use qpguard_planner::text::count;
use qpguard_planner::uars;

/// It warns if a rank on each of the node's `cores` would run out.
pub fn check(adapter: &AdapterState, cores: Option<u64>) -> Option<Check> {
    let supply = adapter.doorbells.supply?;
    let (by_default, with_savings) = uars::of_usual_rank(adapter.doorbells);
    let finding = format!(
        "{} has {} doorbell pages (UARs), enough for {} ranks over UCX, or {} under qpguard",
        adapter.name,
        count(supply),
        count(supply / by_default),
        count(supply / with_savings)
    );
    let is_short = cores.is_some_and(|cores| cores > supply / by_default);
    Some(Check::of(Cause::Uar, Health::warning_if(is_short), finding).fixed_by(MORE_UARS))
}

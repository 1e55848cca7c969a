//! One stack's part of a plan, as text and as JSON.

use super::answer::{row, variables_as_json};
use super::findings::{Findings, NodeDemand};
use crate::gauge;
use crate::quote;
use qpguard_diagnosis::shortages;
use qpguard_planner::amounts::{Amounts, Resource, UNLIMITED, if_limited};
use qpguard_planner::env::Variable;
use qpguard_planner::job::MOST_RANKS;
use qpguard_planner::node_plan::Shortage;
use qpguard_planner::plan::{Estimate, Restraint, StackPlan, largest};
use qpguard_planner::settings::NodeSettings;
use qpguard_planner::stack::Stack;
use qpguard_planner::text::{self, bytes, count, plural};
use qpguard_records::usage::Usage;
use serde_json::{Value, json};

pub struct StackReport<'a> {
    pub stack: &'static Stack,
    pub plan: &'a StackPlan,
    pub findings: &'a Findings<'a>,
    pub unpinning: &'a NodeSettings,
}

impl StackReport<'_> {
    pub fn as_text(&self) -> String {
        let (findings, before) = (self.findings, &self.plan.before);
        let mut text = self.section("as it is", before, findings.demand_of(before));
        let shortages: Vec<&Shortage> = findings.on_node.of_stack(self.plan.stack).collect();
        if self.plan.change.is_some() || shortages.iter().any(|short| short.saving.is_some()) {
            text += &self.section(
                "under qpguard",
                self.plan.after(),
                findings.demand_after(self.plan),
            );
        }
        for shortage in shortages {
            text += &describe_shortage(shortage);
        }
        if !self
            .plan
            .before
            .allowance
            .fits_in(Resource::Qps, self.limits())
        {
            text += &row(
                "note",
                "this is not memlock: raising `ulimit -l` adds no queue pair",
            );
        }
        for variable in self.unpinning.variables() {
            text += &row("sets", &format!("{variable}, since ranks outnumber cores"));
        }
        for remark in self.restraint().iter().chain(&self.plan.problems) {
            text += &row("note", &text::printable(remark));
        }
        text + &self.alternatives()
    }

    fn section(&self, title: &str, estimate: &Estimate, on_node: NodeDemand) -> String {
        let way = &estimate.configuration;
        let demand = estimate.demand;
        let mut text = format!("\n{} {title}: {}\n", self.plan.stack, way.label);
        let Some(arithmetic) = way.model.arithmetic(self.findings.shape) else {
            return text + &row("queue pairs", "none");
        };
        text += &self.budgets(on_node);
        text += &row("arithmetic", &arithmetic);
        if way.unbounded_memory > 0
            && demand.fits(self.limits())
            && !estimate.allowance.fits_in(Resource::Memory, self.limits())
        {
            let unbounded = bytes(way.unbounded_memory * self.findings.shape.local);
            text += &row(
                "but",
                &format!("queued sends have no bound, and could take {unbounded}"),
            );
        }
        let for_messages = estimate
            .allowance
            .locked
            .saturating_sub(estimate.least_locked);
        if for_messages > 0 && !estimate.allowance.fits_in(Resource::Locked, self.limits()) {
            let room = bytes(for_messages);
            text += &row(
                "but",
                &format!("a rank's own messages could take {room} more"),
            );
        }
        let largest = match self.largest_job(estimate, on_node) {
            0 => "none at this many ranks a node".into(),
            MOST_RANKS.. => "any size".into(),
            ranks => format!(
                "{} on {}",
                plural(ranks, "rank"),
                plural(ranks / self.findings.shape.local, "node")
            ),
        };
        text += &row("largest job", &largest);
        for variable in &way.variables {
            text += &sets(variable);
        }
        text
    }

    fn budgets(&self, on_node: NodeDemand) -> String {
        let fabric = self.findings.request.fabric;
        let demand = on_node.amounts;
        let limits = fabric.limits_for(self.findings.shape.local);
        let of = |resource| {
            against(
                demand.get(resource),
                demand.show(resource),
                limits.get(resource),
            )
        };
        let mut text = row("queue pairs", &of(Resource::Qps));
        let for_rank = bytes(demand.memory / self.findings.shape.local);
        text += &row(
            "memory",
            &format!(
                "{} on a node, and {for_rank} for a rank",
                of(Resource::Memory)
            ),
        );
        if limits.locked != UNLIMITED {
            text += &row("memlock", &of(Resource::Locked));
        }
        if limits.objects != UNLIMITED {
            text += &row("cgroup", &of(Resource::Objects));
        }
        if let Some(uars) = on_node.uars {
            let supply = fabric.doorbells.supply.unwrap_or(UNLIMITED);
            text += &row("UARs", &against(uars, count(uars), supply));
        }
        text
    }

    fn fits(&self, estimate: &Estimate) -> bool {
        let mut shortages = self.findings.on_node.of_stack(self.plan.stack);
        estimate.fits(self.limits()) && !shortages.any(|shortage| shortage.is_hopeless)
    }

    fn limits(&self) -> Amounts {
        self.findings.plan.limits
    }

    /// A stack that takes its whole demand is left as it is.
    fn largest_job(&self, estimate: &Estimate, on_node: NodeDemand) -> u64 {
        let (request, shape) = (self.findings.request, self.findings.shape);
        if *estimate == self.plan.before && on_node.amounts == estimate.demand {
            return largest::as_it_is(self.stack, request, shape);
        }
        largest::under_qpguard(self.stack, &estimate.configuration, request, shape)
    }

    fn restraint(&self) -> Option<String> {
        Some(match &self.plan.restraint {
            Some(Restraint::Unreached(why)) => format!("nothing changes by default, because {why}"),
            Some(Restraint::Hazard(hazard)) => format!(
                "nothing changes by default, because {}",
                hazard.explanation()
            ),
            Some(Restraint::UsersSetting(setting)) => {
                format!("your {setting} is kept; --transport would outrank it")
            }
            None => format!("you have set {}", self.plan.users_setting.as_ref()?),
        })
    }

    /// Where it fits only by what each node saves, this is the least that it can take.
    fn memory_of(&self, way: &Estimate) -> String {
        if way.demand.fits_in_memory(self.limits()) || !self.fits(way) {
            return bytes(way.demand.memory);
        }
        let least = way.least_locked.saturating_mul(self.findings.shape.local);
        format!(">={}", bytes(least))
    }

    /// The way that it runs now fits only if it does so before the node has saved anything.
    fn fits_as_shown(&self, estimate: &Estimate, on_node: NodeDemand) -> bool {
        let is_as_it_is = *estimate == self.plan.before;
        self.fits(estimate) && (!is_as_it_is || on_node.amounts.fits(self.limits()))
    }

    fn alternatives(&self) -> String {
        let mut rows = String::new();
        for other in &self.plan.alternatives {
            if other == self.plan.after() {
                continue;
            }
            let way = &other.configuration;
            let how = if way.is_other_stack {
                "mpirun --mca pml ucx".into()
            } else {
                format!("--transport {}", way.transport.name())
            };
            let fits = if self.fits(other) { "yes" } else { "no " };
            let (qps, memory) = (count(other.demand.qps), self.memory_of(other));
            rows += &format!(
                "  {how:<22}{qps:>12}{memory:>12}  {fits}   {}: {}\n",
                way.label, way.drawback
            );
        }
        if rows.is_empty() {
            return rows;
        }
        format!(
            "\n  {:<22}{:>12}{:>12}  fits\n{rows}",
            "alternative", "queue pairs", "memory"
        )
    }

    pub fn as_json(&self) -> Value {
        let alternatives = self
            .plan
            .alternatives
            .iter()
            .map(|way| self.estimate_as_json(way, self.findings.demand_of(way)));
        let (before, findings) = (&self.plan.before, self.findings);
        json!({
            "stack": self.plan.stack,
            "before": self.estimate_as_json(before, findings.demand_of(before)),
            "after": self.estimate_as_json(self.plan.after(), findings.demand_after(self.plan)),
            "alternatives": alternatives.collect::<Value>(),
            "users_setting": self.plan.users_setting,
            "problems": self.plan.problems,
        })
    }

    fn estimate_as_json(&self, estimate: &Estimate, on_node: NodeDemand) -> Value {
        let way = &estimate.configuration;
        json!({
            "label": way.label,
            "transport": way.transport.name(),
            "qps_per_node": on_node.amounts.qps,
            "memory_bytes_per_node": on_node.amounts.memory,
            "memory_bytes_per_rank": on_node.amounts.memory / self.findings.shape.local,
            "uars_per_node": on_node.uars,
            "fits": self.fits_as_shown(estimate, on_node),
            "largest_job_ranks": self.largest_job(estimate, on_node).min(MOST_RANKS),
            "drawback": way.drawback,
            "env": variables_as_json(&way.variables),
        })
    }
}

/// `shown` is the demand as text.
fn against(demand: u64, shown: String, limit: u64) -> String {
    let usage = Usage {
        peak: demand,
        limit: if_limited(limit),
    };
    let Some(percent) = gauge::percent(usage) else {
        return shown;
    };
    format!(
        "{} {shown} ({percent})",
        gauge::bar(demand, limit, gauge::WIDE)
    )
}

fn sets(variable: &Variable) -> String {
    row(
        "sets",
        &format!("{}={}", variable.name, quote::sh(&variable.value)),
    )
}

fn describe_shortage(shortage: &Shortage) -> String {
    let mut text = String::new();
    if let Some(saving) = &shortage.saving {
        text += &row(
            "each node",
            &format!("uses {}: {}", saving.label, saving.drawback),
        );
        text.extend(saving.variables.iter().map(sets));
    }
    if shortage.is_hopeless {
        let least = shortages::amount(shortage, shortage.after);
        text += &row(
            "note",
            &format!(
                "{}. No setting takes that below {least}",
                shortages::need(shortage)
            ),
        );
    }
    text
}

//! One stack's part of a plan, as text and as JSON.

use super::answer::{bar, row, variables_as_json};
use super::findings::Findings;
use crate::quote;
use qpguard_planner::amounts::{Amounts, Resource, UNLIMITED};
use qpguard_planner::job::MOST_RANKS;
use qpguard_planner::plan::{Estimate, Restraint, StackPlan, largest};
use qpguard_planner::settings::NodeSettings;
use qpguard_planner::stack::Stack;
use qpguard_planner::text::{self, bytes, count, plural};
use serde_json::{Value, json};

pub struct StackReport<'a> {
    pub stack: &'static Stack,
    pub plan: &'a StackPlan,
    pub findings: &'a Findings<'a>,
    pub unpinning: &'a NodeSettings,
}

impl StackReport<'_> {
    pub fn as_text(&self) -> String {
        let mut text = self.section("as it is", &self.plan.before);
        if let Some(change) = &self.plan.change {
            text += &self.section("under qpguard", change);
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

    fn section(&self, title: &str, estimate: &Estimate) -> String {
        let way = &estimate.configuration;
        let demand = estimate.demand;
        let mut text = format!("\n{} {title}: {}\n", self.plan.stack, way.label);
        let Some(arithmetic) = way.model.arithmetic(self.findings.shape) else {
            return text + &row("queue pairs", "none");
        };
        text += &self.budgets(estimate);
        text += &row("arithmetic", &arithmetic);
        if demand.fits(self.limits()) && !estimate.fits(self.limits()) {
            let unbounded = bytes(estimate.allowance.memory - demand.memory);
            text += &row(
                "but",
                &format!("queued sends have no bound, and could take {unbounded}"),
            );
        }
        let largest = match self.largest_job(estimate) {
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
            text += &row(
                "sets",
                &format!("{}={}", variable.name, quote::sh(&variable.value)),
            );
        }
        text
    }

    fn budgets(&self, estimate: &Estimate) -> String {
        let (demand, limits) = (estimate.demand, self.limits());
        let against = |demand: u64, shown: String, limit: u64| {
            if limit == UNLIMITED {
                return shown;
            }
            let percent = demand as f64 / limit.max(1) as f64 * 100.0;
            format!("{} {shown} ({percent:.0}%)", bar(demand, limit))
        };
        let mut text = row(
            "queue pairs",
            &against(demand.qps, count(demand.qps), limits.qps),
        );
        let on_node = against(demand.memory, bytes(demand.memory), limits.memory);
        let for_rank = bytes(demand.memory / self.findings.shape.local);
        text += &row(
            "memory",
            &format!("{on_node} on a node, and {for_rank} for a rank"),
        );
        if limits.objects != UNLIMITED {
            text += &row(
                "cgroup",
                &against(demand.objects, count(demand.objects), limits.objects),
            );
        }
        if let Some(uars) = self.findings.uars(estimate) {
            let supply = self.findings.uar_supply.unwrap_or(UNLIMITED);
            text += &row("UARs", &against(uars, count(uars), supply));
        }
        text
    }

    fn limits(&self) -> Amounts {
        self.findings.plan.limits
    }

    fn largest_job(&self, estimate: &Estimate) -> u64 {
        if *estimate == self.plan.before {
            return largest::as_it_is(self.stack, self.findings.request, self.findings.shape);
        }
        largest::with(&estimate.configuration, self.limits(), self.findings.shape)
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
            let fits = if other.fits(self.limits()) {
                "yes"
            } else {
                "no "
            };
            let (qps, memory) = (count(other.demand.qps), bytes(other.demand.memory));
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
            .map(|way| self.estimate_as_json(way));
        json!({
            "stack": self.plan.stack,
            "before": self.estimate_as_json(&self.plan.before),
            "after": self.estimate_as_json(self.plan.after()),
            "alternatives": alternatives.collect::<Value>(),
            "users_setting": self.plan.users_setting,
            "problems": self.plan.problems,
        })
    }

    fn estimate_as_json(&self, estimate: &Estimate) -> Value {
        let way = &estimate.configuration;
        json!({
            "label": way.label,
            "transport": way.transport.name(),
            "qps_per_node": estimate.demand.qps,
            "memory_bytes_per_node": estimate.demand.memory,
            "memory_bytes_per_rank": estimate.demand.memory / self.findings.shape.local,
            "uars_per_node": self.findings.uars(estimate),
            "fits": estimate.fits(self.limits()),
            "largest_job_ranks": self.largest_job(estimate).min(MOST_RANKS),
            "drawback": way.drawback,
            "env": variables_as_json(&way.variables),
        })
    }
}

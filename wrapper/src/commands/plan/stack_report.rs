//! One stack's part of a plan, as text and as JSON.

use super::answer::{bar, variables_as_json};
use crate::quote;
use qpguard_planner::amounts::{Amounts, Resource, UNLIMITED};
use qpguard_planner::job::MOST_RANKS;
use qpguard_planner::layout::Shape;
use qpguard_planner::plan::{Estimate, Restraint, StackPlan};
use qpguard_planner::settings::NodeSettings;
use qpguard_planner::text::{self, bytes, count, plural};
use serde_json::{Value, json};

const BARS: [(&str, Resource); 3] = [
    ("queue pairs", Resource::Qps),
    ("memory", Resource::Memory),
    ("cgroup", Resource::Objects),
];

pub struct StackReport<'a> {
    pub plan: &'a StackPlan,
    pub limits: Amounts,
    pub shape: Shape,
    pub unpinning: &'a NodeSettings,
}

impl StackReport<'_> {
    pub fn as_text(&self) -> String {
        let mut text = self.section("as it is", &self.plan.before);
        if let Some(change) = &self.plan.change {
            text += &self.section("under qpguard", change);
        }
        if !self.plan.before.demand.fits_in(Resource::Qps, self.limits) {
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
        for (name, resource) in BARS {
            let limit = self.limits.get(resource);
            if limit != UNLIMITED {
                let bar = bar(demand.get(resource), limit);
                let percent = demand.share(resource, self.limits) * 100.0;
                text += &row(
                    name,
                    &format!("{bar} {} ({percent:.0}%)", demand.show(resource)),
                );
            }
        }
        text += &row("arithmetic", &way.model.qps.arithmetic(self.shape));
        if demand.fits(self.limits) && !estimate.fits(self.limits) {
            let unbounded = bytes(estimate.allowance.memory - demand.memory);
            text += &row(
                "but",
                &format!("queued sends have no bound, and could take {unbounded}"),
            );
        }
        let largest = match estimate.largest_job(self.limits, self.shape) {
            0 => "none at this many ranks a node".into(),
            MOST_RANKS.. => "any size".into(),
            ranks => format!(
                "{} on {}",
                plural(ranks, "rank"),
                plural(ranks / self.shape.local, "node")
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
            let fits = if other.fits(self.limits) {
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
            "fits": estimate.fits(self.limits),
            "largest_job_ranks": estimate.largest_job(self.limits, self.shape).min(MOST_RANKS),
            "drawback": way.drawback,
            "env": variables_as_json(&way.variables),
        })
    }
}

fn row(label: &str, content: &str) -> String {
    format!("  {label:<12}{content}\n")
}

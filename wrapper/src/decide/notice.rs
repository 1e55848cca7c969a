//! What the wrapper says about a plan. Pure.

use qpguard_planner::amounts::{Amounts, Resource, UNLIMITED};
use qpguard_planner::env::Variable;
use qpguard_planner::fabric::ASSUMED_QPS;
use qpguard_planner::layout::Shape;
use qpguard_planner::plan::{Plan, Restraint, StackPlan};
use qpguard_planner::text::count;

/// For the job's first rank to print. `local` are the real limits of its node.
pub fn job_wide(plan: &Plan, ranks: u64, local: Amounts) -> Vec<String> {
    let mut notices = Vec::new();
    if let Some(missing) = &plan.missing_transport {
        notices.push(format!("the site's {missing}"));
    }
    for stack in &plan.stacks {
        notices.extend_from_slice(&stack.problems);
        if !stack.before.fits(plan.limits) {
            let subject = if plan.is_guess {
                format!("if this job uses {}, its", stack.stack)
            } else {
                format!("over {}, this job's", stack.stack)
            };
            let overflow = overflow(stack, plan.limits, local);
            let outcome = outcome(stack, plan.limits);
            notices.push(format!(
                "{subject} {} ranks {overflow}. {outcome}",
                count(ranks)
            ));
        } else if !stack.after().fits(plan.limits) {
            let label = &stack.after().configuration.label;
            notices.push(format!(
                "over {}, this job may not fit with {label}",
                stack.stack
            ));
        }
    }
    notices
}

fn overflow(stack: &StackPlan, limits: Amounts, local: Amounts) -> String {
    let resource = stack.before.allowance.tightest(limits);
    let limit = limits.show(resource);
    let source = match resource {
        Resource::Qps if limits.qps == ASSUMED_QPS && local.qps == UNLIMITED => {
            format!("{limit} are assumed (--max-qps gives the real limit)")
        }
        Resource::Qps if limits.qps == ASSUMED_QPS && local.qps > ASSUMED_QPS => format!(
            "{limit} are counted on (this adapter reports {}; if all do, use them with \
             --max-qps {})",
            count(local.qps),
            local.qps
        ),
        Resource::Qps => format!("the limit is {limit}"),
        Resource::Objects => format!("the rdma cgroup allows {limit}"),
        Resource::Memory => format!("the budget is {limit}"),
    };
    let need = stack.before.allowance.show(resource);
    format!(
        "could need {need} {} on a node, and {source}",
        resource.noun()
    )
}

fn outcome(stack: &StackPlan, limits: Amounts) -> String {
    let Some(change) = &stack.change else {
        return match &stack.restraint {
            Some(Restraint::UsersSetting(setting)) => {
                format!("It may not fit, but your {setting} is kept")
            }
            Some(Restraint::Unreached(why)) => format!(
                "It may not fit, but nothing is changed: {why}, so some ranks may not be wrapped"
            ),
            None => "It may not fit, and no low-risk setting needs less: `qpguard plan` lists the \
                     alternatives"
                .into(),
        };
    };
    let settings: Vec<String> = change
        .configuration
        .variables
        .iter()
        .map(Variable::to_string)
        .collect();
    let need = change
        .allowance
        .show(stack.before.allowance.tightest(limits));
    let doubt = if change.fits(limits) {
        ""
    } else {
        " and may still not fit"
    };
    format!(
        "Using {} in place of {}, which needs {need}{doubt}: {}",
        change.configuration.label,
        stack.before.configuration.label,
        settings.join(" ")
    )
}

pub fn unpinned(variable: &Variable) -> String {
    format!("there are more ranks than CPUs, so none is pinned: {variable}")
}

/// For a node's first rank to print, if a plan that fits by its own figures does not fit this node.
pub fn for_node(
    plan: &Plan,
    host: &str,
    shape: Shape,
    more_rails: u64,
    local: Amounts,
) -> Option<String> {
    for stack in &plan.stacks {
        let chosen = stack.after();
        let demand = chosen
            .configuration
            .model
            .clone()
            .times(more_rails)
            .demand(shape);
        if !chosen.demand.fits(plan.limits) || demand.largest_share(local) <= 1.0 {
            continue;
        }
        let resource = demand.tightest(local);
        return Some(format!(
            "over {}, node {host} could need {} {} and allows {}. All nodes must choose alike, so \
             tell them with --max-qps, --ranks-per-node and --rails",
            stack.stack,
            demand.show(resource),
            resource.noun(),
            local.show(resource)
        ));
    }
    None
}

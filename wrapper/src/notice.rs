//! What the wrapper says about a plan. Pure.

use crate::cost::{Amounts, Resource, Shape};
use crate::fabric::AGREED_QPS;
use crate::plan::{Plan, Restraint, StackPlan};
use qpguard_node::text::count;

/// For the job's first rank to print. `is_guess` if the program's stack is unknown.
pub fn job_wide(plan: &Plan, ranks: u64, is_guess: bool, local: Amounts) -> Vec<String> {
    let mut notices: Vec<_> = plan
        .lacking
        .iter()
        .map(|lacking| format!("the site's {lacking}"))
        .collect();
    for stack in &plan.stacks {
        notices.extend(stack.problems.iter().cloned());
        notices.extend(stack.unpinning.iter().map(|(name, value)| {
            format!("there are more ranks than CPUs, so none is pinned: {name}={value}")
        }));
        if !stack.before.fits(plan.limits) {
            let subject = if is_guess {
                format!("if this job uses {}, its", stack.stack)
            } else {
                format!("over {}, this job's", stack.stack)
            };
            notices.push(format!(
                "{subject} {} ranks {}. {}",
                count(ranks),
                overflow(stack, plan.limits, local),
                outcome(stack, plan.limits)
            ));
        } else if let Some(change) = stack
            .change
            .as_ref()
            .filter(|change| !change.fits(plan.limits))
        {
            notices.push(format!(
                "over {}, this job may not fit with {}",
                stack.stack, change.mode.label
            ));
        }
    }
    notices
}

fn overflow(stack: &StackPlan, limits: Amounts, local: Amounts) -> String {
    let resource = stack.before.allowance.tightest(limits);
    let limit = resource.show(limits);
    let source = match resource {
        Resource::Qps if limits.qps == AGREED_QPS && local.qps == u64::MAX => {
            format!("{limit} are assumed (--max-qps gives the real limit)")
        }
        Resource::Qps if limits.qps == AGREED_QPS && local.qps > AGREED_QPS => {
            format!(
                "{limit} are counted on (this adapter reports {}; if all do, use them with --max-qps {})",
                count(local.qps),
                local.qps
            )
        }
        Resource::Qps => format!("the limit is {limit}"),
        Resource::Objects => format!("the rdma cgroup allows {limit}"),
        Resource::Memory => format!("the budget is {limit}"),
    };
    format!(
        "could need {} {} on a node, and {source}",
        resource.show(stack.before.allowance),
        resource.noun()
    )
}

fn outcome(stack: &StackPlan, limits: Amounts) -> String {
    match (&stack.change, &stack.restraint) {
        (Some(change), _) => {
            let settings: Vec<_> = change
                .mode
                .env
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            let needs = stack
                .before
                .allowance
                .tightest(limits)
                .show(change.allowance);
            let doubt = if change.fits(limits) {
                ""
            } else {
                " and may still not fit"
            };
            format!(
                "Using {} in place of {}, which needs {needs}{doubt}: {}",
                change.mode.label,
                stack.before.mode.label,
                settings.join(" ")
            )
        }
        (None, Some(Restraint::UsersSetting(setting))) => {
            format!("It may not fit, but your {setting} is kept")
        }
        (None, Some(Restraint::Partial(why))) => {
            format!(
                "It may not fit, but nothing is changed: {why}, so some ranks may not be wrapped"
            )
        }
        (None, None) => {
            "It may not fit, and no mild setting needs less: `qpguard plan` lists the alternatives"
                .into()
        }
    }
}

/// For a node's first rank to print: this node has less than the plan counts on, or more ranks or ports.
pub fn for_node(
    plan: &Plan,
    host: &str,
    shape: Shape,
    more_rails: u64,
    local: Amounts,
) -> Option<String> {
    plan.stacks.iter().filter(|stack| stack.after().demand.fits(plan.limits)).find_map(|stack| {
        let demand = stack.after().mode.model.clone().times(more_rails).worst(&[shape]);
        let resource = demand.tightest(local);
        (demand.load(local) > 1.0).then(|| {
            format!(
                "over {}, node {host} could need {} {} and allows {}. All nodes must choose alike, so tell them with --max-qps, --ranks-per-node and --rails",
                stack.stack,
                resource.show(demand),
                resource.noun(),
                resource.show(local)
            )
        })
    })
}

//! What qpguard says about a choice. Pure.

use crate::config::options::Mode;
use qpguard_diagnosis::shortages;
use qpguard_host::limits::Origin;
use qpguard_planner::amounts::{Amounts, Resource};
use qpguard_planner::env::Variable;
use qpguard_planner::fabric::ASSUMED_QPS;
use qpguard_planner::job_wide::Choice;
use qpguard_planner::launcher::Launch;
use qpguard_planner::layout::Shape;
use qpguard_planner::node_plan::Shortage;
use qpguard_planner::plan::{Plan, Restraint, StackPlan};
use qpguard_planner::text::count;

/// For the job's first rank to print.
pub fn job_wide(choice: &Choice, ranks: u64, mode: Mode) -> Vec<String> {
    let plan = &choice.plan;
    let mut notices = Vec::new();
    if let Some(missing) = &plan.missing_transport {
        notices.push(format!("the site's {missing}"));
    }
    // Of a stack that the job may not even use, only a change is worth a word.
    let may_warn = !plan.is_guess || plan.is_unfit();
    for stack in &plan.stacks {
        if may_warn {
            notices.extend_from_slice(&stack.problems);
        }
        if !stack.before.fits(plan.limits) && (may_warn || stack.change.is_some()) {
            notices.push(format!(
                "{}. {}",
                need(plan, stack, ranks),
                outcome(stack, plan.limits, mode)
            ));
        } else if let Some(change) = &stack.change
            && !change.fits(plan.limits)
        {
            let label = &change.configuration.label;
            notices.push(format!(
                "over {}, this job may not fit with {label}",
                stack.stack
            ));
        }
    }
    if let Some(btl) = &choice.btl {
        notices.push(format!(
            "{SECOND_CONTEXT}, so it is left out: {}",
            list(btl.variables())
        ));
    }
    notices
}

const SECOND_CONTEXT: &str = "btl/ofi would take a second hardware context for each rank";

/// For a job whose ranks would choose differently.
pub fn on_differing(choices: &[Choice], ranks: u64) -> Vec<String> {
    let is_held_back = |choice: &&Choice| {
        let has_restraint = choice
            .plan
            .stacks
            .iter()
            .any(|stack| stack.restraint.is_some());
        choice.settings().is_empty() && (has_restraint || choice.plan.missing_transport.is_some())
    };
    let mut notices = Vec::new();
    if let Some(held_back) = choices.iter().find(is_held_back) {
        notices = job_wide(held_back, ranks, Mode::Act);
    }
    if let Some(last) = notices.last_mut() {
        *last += ". That holds on some ranks, and so none is changed";
        return notices;
    }
    let why = "the ranks differ in their options, settings or site files";
    match choices
        .iter()
        .find_map(|choice| first_need(&choice.plan, ranks))
    {
        Some(need) => vec![format!("{need}. Nothing is changed, since {why}")],
        None => vec![format!("nothing is changed, since {why}")],
    }
}

/// For a job whose ranks did not meet. `estimate` is this rank's own.
pub fn without_agreement(
    estimate: &Choice,
    launch: &Launch,
    adapters: u64,
    reason: &str,
) -> String {
    let plan = &estimate.plan;
    let mut options = Vec::new();
    if let Some(transport) = plan.transport_to_ask_for() {
        options.push(format!("--transport {}", transport.name()));
    }
    options.push(format!("--max-qps {}", plan.limits.qps));
    if plan.is_changed_for(Resource::Memory) {
        options.push(format!("--max-memory {}M", plan.limits.memory >> 20));
    }
    if plan.is_changed_for(Resource::Locked) {
        options.push(format!("--memlock {}K", plan.limits.locked >> 10));
    }
    let is_for_memory =
        plan.is_changed_for(Resource::Memory) || plan.is_changed_for(Resource::Locked);
    if is_for_memory && adapters > 1 {
        options.push(format!("--adapters {adapters}"));
    }
    let local_ranks = launch.likely_layout().surely_on_a_node(launch.job.ranks);
    options.push(format!("--ranks-per-node {local_ranks}"));
    let mut cure = format!("start every rank with `qpguard {}`", options.join(" "));

    let mut opening = "nothing is changed".to_owned();
    if let Some(need) = first_need(plan, launch.job.ranks) {
        // Each node still saves what memory it can.
        let nothing = if is_for_memory {
            "Nothing job-wide"
        } else {
            "Nothing"
        };
        opening = format!("{need}. {nothing} is changed");
    } else if let Some(btl) = &estimate.btl {
        opening = format!("{SECOND_CONTEXT}. Nothing is changed");
        cure = format!("set {} yourself", list(btl.variables()));
    }
    format!(
        "{opening}, since {reason}. Every rank must be under qpguard, want the same change, and \
         share a folder, which --rendezvous can name. To do without a rendezvous, {cure}"
    )
}

fn first_need(plan: &Plan, ranks: u64) -> Option<String> {
    let stack = plan
        .stacks
        .iter()
        .find(|stack| !stack.before.fits(plan.limits))?;
    Some(need(plan, stack, ranks))
}

fn need(plan: &Plan, stack: &StackPlan, ranks: u64) -> String {
    let subject = if plan.is_guess {
        format!("if this job uses {}, its", stack.stack)
    } else {
        format!("over {}, this job's", stack.stack)
    };
    let resource = stack.before.allowance.tightest(plan.limits);
    let limit = plan.limits.show(resource);
    let source = match resource {
        Resource::Qps if plan.limits.qps == ASSUMED_QPS => {
            format!("{limit} are assumed (--max-qps gives the real limit)")
        }
        Resource::Qps => format!("the limit is {limit}"),
        Resource::Objects => format!("the rdma cgroup allows {limit}"),
        Resource::Memory => format!("the budget is {limit}"),
        Resource::Locked => format!("a rank may lock {limit}"),
    };
    let amount = stack.before.allowance.show(resource);
    let place = if resource == Resource::Locked {
        "each"
    } else {
        "on a node"
    };
    format!(
        "{subject} {} ranks could need {amount} {} {place}, and {source}",
        count(ranks),
        resource.noun()
    )
}

fn outcome(stack: &StackPlan, limits: Amounts, mode: Mode) -> String {
    let Some(change) = &stack.change else {
        return without_change(stack, limits);
    };
    let verb = using(mode);
    let resource = stack.before.allowance.tightest(limits);
    let need = change.allowance.show(resource);
    let mut cost = String::new();
    if resource.is_memory() {
        cost = format!(" ({})", change.configuration.drawback);
    }
    let doubt = if change.fits(limits) {
        ""
    } else {
        " and may still not fit"
    };
    format!(
        "{verb} {} in place of {}, which needs {need}{doubt}{cost}: {}",
        change.configuration.label,
        stack.before.configuration.label,
        list(&change.configuration.variables)
    )
}

fn using(mode: Mode) -> &'static str {
    if mode == Mode::Observe {
        "qpguard would use"
    } else {
        "Using"
    }
}

/// For a node's first rank to print. None if nothing is changed.
pub fn saving(shortage: &Shortage, host: &str, origin: Origin, mode: Mode) -> Option<String> {
    let saving = shortage.saving.as_ref()?;
    Some(format!(
        "on {host} {}. {} {}, which take {} ({}): {}. To make that needless, {}",
        shortages::need(shortage),
        using(mode),
        saving.label,
        shortages::amount(shortage, shortage.after),
        saving.drawback,
        list(&saving.variables),
        shortages::lasting_cure(shortage.limit, origin)
    ))
}

fn without_change(stack: &StackPlan, limits: Amounts) -> String {
    let mut text = match &stack.restraint {
        Some(Restraint::UsersSetting(setting)) => {
            format!("It may not fit, but your {setting} is kept")
        }
        Some(Restraint::Unreached(why)) => format!(
            "It may not fit, but nothing is changed: {why}, so some ranks may not be wrapped"
        ),
        Some(Restraint::Hazard(hazard)) => {
            return format!(
                "It may not fit, but nothing is changed: {}",
                hazard.explanation()
            );
        }
        None => "It may not fit, and no low-risk setting needs less: `qpguard plan` lists the \
                 alternatives"
            .into(),
    };
    if let Some(alternative) = stack.alternative_that_fits(limits) {
        let transport = alternative.configuration.transport.name();
        text += &format!(". It would fit with `qpguard --transport {transport}`");
    }
    text
}

fn list(variables: &[Variable]) -> String {
    variables
        .iter()
        .map(Variable::to_string)
        .collect::<Vec<_>>()
        .join(" ")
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
            "over {}, node {host} could need {} {} and allows {}. The plan goes by --max-qps, \
             --ranks-per-node and --rails, so make those true of this node",
            stack.stack,
            demand.show(resource),
            resource.noun(),
            local.show(resource)
        ));
    }
    None
}

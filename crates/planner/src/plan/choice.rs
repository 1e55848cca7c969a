//! How the planner chooses among a stack's configurations.

use super::estimate::Estimator;
use super::outcome::{Estimate, Plan, Restraint, StackPlan};
use super::request::Request;
use crate::amounts::{Amounts, Resource, UNLIMITED};
use crate::stack::{self, Configuration, Hazard, JobFacts, Offer};
use crate::transport::Transport;

pub fn plan(request: Request) -> Plan {
    let plan = plan_for(request);
    if !plan.cannot_start() {
        return plan;
    }
    // No change would help with that limit, and each node says so for itself.
    let mut fabric = request.fabric.clone();
    fabric.limits.locked = UNLIMITED;
    plan_for(Request {
        fabric: &fabric,
        ..request
    })
}

fn plan_for(request: Request) -> Plan {
    // Most launches fit as they are, and need not pay for a list of alternatives.
    if request.launcher.is_some() && request.policy.transport.is_none() {
        let facts = JobFacts {
            needs_alternatives: false,
            ..request.facts()
        };
        let unchanged = plan_with(&facts, request);
        if unchanged.fits_as_it_is() {
            return unchanged;
        }
    }
    plan_with(&request.facts(), request)
}

fn plan_with(facts: &JobFacts, request: Request) -> Plan {
    let shapes = request.shapes();
    let limits = request.limits();
    let mut stacks = Vec::new();
    let mut excuses = Vec::new();
    for stack in request.stacks() {
        let mut offer = (stack.offer)(facts);
        offer.uncosted.extend(stack::uncosted_in_any_stack(facts));
        if let Some(wanted) = request.policy.transport
            && !offer.transports().contains(&wanted.value)
        {
            excuses.push(describe_lack(stack.name, &offer, wanted.value));
        }
        let estimator = Estimator::new(stack, facts, &offer, &shapes, limits);
        let mut stack_plan = unchanged(stack.name, &offer, &estimator);
        if facts.needs_alternatives {
            choose(&mut stack_plan, offer, &estimator, limits, request);
        }
        stacks.push(stack_plan);
    }

    let mut missing_transport = None;
    if let Some(wanted) = request.policy.transport
        && !stacks.is_empty()
        && excuses.len() == stacks.len()
    {
        missing_transport = Some(format!(
            "--transport {}: {}",
            wanted.value.name(),
            excuses.join(". ")
        ));
    }
    Plan {
        limits,
        stacks,
        is_guess: request.is_guess(),
        missing_transport,
    }
}

/// Such as `ucx has no dc (it needs a Mellanox adapter); it has rc, ud`.
fn describe_lack(stack: &str, offer: &Offer, wanted: Transport) -> String {
    let mut text = format!("{stack} has no {}", wanted.name());
    if let Some(lack) = offer
        .unavailable
        .iter()
        .find(|lack| lack.transport == wanted)
    {
        text += &format!(" ({})", lack.reason);
    }
    let available: Vec<&str> = offer
        .transports()
        .into_iter()
        .map(Transport::name)
        .collect();
    if available.is_empty() {
        return format!("{text}, or any other choice of transport");
    }
    format!("{text}; it has {}", available.join(", "))
}

fn unchanged(stack: &'static str, offer: &Offer, estimator: &Estimator) -> StackPlan {
    // The stack runs this way already, so it takes no variable.
    let current = Configuration {
        variables: Vec::new(),
        ..offer.current.clone()
    };
    StackPlan {
        stack,
        before: estimator.estimate(current),
        change: None,
        restraint: None,
        alternatives: Vec::new(),
        users_setting: offer.pinned_by.clone(),
        problems: offer.problems.clone(),
        uncosted: offer.uncosted.clone(),
    }
}

/// Least intrusive first, beginning with `before`.
fn list_candidates(before: &Estimate, offer: &Offer, estimator: &Estimator) -> Vec<Estimate> {
    let mut candidates = vec![before.clone()];
    for alternative in &offer.alternatives {
        candidates.push(estimator.estimate(alternative.clone()));
    }
    if !estimator.is_starved() {
        return candidates;
    }
    for plain in candidates.clone() {
        let Some(mut copying) = estimator.copying(&plain) else {
            continue;
        };
        copying.configuration.is_low_risk |= plain == *before;
        candidates.push(copying);
    }
    // UD copies messages too, and is slower still.
    candidates[1..].sort_by_key(|way| way.configuration.hazard() == Some(Hazard::Datagrams));
    candidates
}

/// Fills in the plan's alternatives, and its change or the reason for making none.
fn choose(
    plan: &mut StackPlan,
    offer: Offer,
    estimator: &Estimator,
    limits: Amounts,
    request: Request,
) {
    let transports = offer.transports();
    let candidates = list_candidates(&plan.before, &offer, estimator);
    let (other_stacks, mut candidates): (Vec<_>, Vec<_>) = candidates
        .into_iter()
        .partition(|candidate| candidate.configuration.is_other_stack);

    for transport in &transports {
        plan.alternatives
            .extend(best_over(*transport, &candidates, limits));
    }
    plan.alternatives.extend(other_stacks);

    let wanted = request
        .policy
        .transport
        .filter(|wanted| transports.contains(&wanted.value));
    // The default budget is only a guess at what the program leaves over, and UD is slow.
    let lacks_only_memory = Amounts {
        memory: 0,
        ..plan.before.allowance
    }
    .fits(limits);
    let may_take_ud = request.fabric.has_memory_budget || !lacks_only_memory;
    let is_allowed = |candidate: &Estimate| {
        let way = &candidate.configuration;
        match wanted {
            Some(wanted) => way.transport == wanted.value,
            None if *candidate == plan.before => true,
            None => way.is_low_risk && (may_take_ud || way.hazard() != Some(Hazard::Datagrams)),
        }
    };
    candidates.retain(is_allowed);
    let Some(mut remedy) = best(candidates.iter(), limits).filter(|best| *best != plan.before)
    else {
        if !plan.before.fits(limits) {
            plan.restraint = plan.users_setting.clone().map(Restraint::UsersSetting);
        }
        return;
    };

    let hazard_of = |candidate: &Estimate| candidate.configuration.hazard_to(request.program);
    if let Some(hazard) = hazard_of(&remedy)
        && !wanted.is_some_and(|wanted| wanted.is_explicit)
    {
        candidates.retain(|candidate| *candidate == plan.before || hazard_of(candidate).is_none());
        match best(candidates.iter(), limits) {
            Some(harmless) if harmless != plan.before => remedy = harmless,
            _ => {
                plan.restraint = Some(Restraint::Hazard(hazard));
                return;
            }
        }
    }

    let is_over_budget = !plan.before.allowance.fits_in(Resource::Memory, limits);
    let user_asked_for_it = wanted.is_some_and(|wanted| wanted.is_explicit)
        || (is_over_budget && request.policy.memory_budget_is_explicit);
    if !user_asked_for_it {
        plan.restraint = restraint_on(&remedy, plan, request);
    }
    if plan.restraint.is_none() {
        plan.change = Some(remedy);
    }
}

fn restraint_on(remedy: &Estimate, plan: &StackPlan, request: Request) -> Option<Restraint> {
    for variable in &remedy.configuration.variables {
        if let Some(overwritten) = request.settings().describe(&variable.name) {
            return Some(Restraint::UsersSetting(overwritten));
        }
    }
    let (old, new) = (&plan.before.configuration, &remedy.configuration);
    let only_copies = new.copies_messages && new.transport == old.transport;
    if let Some(undone) = &plan.users_setting
        && !only_copies
    {
        return Some(Restraint::UsersSetting(undone.clone()));
    }
    request.unreached().map(Restraint::Unreached)
}

fn best_over(transport: Transport, candidates: &[Estimate], limits: Amounts) -> Option<Estimate> {
    let uses_it = |candidate: &&Estimate| candidate.configuration.transport == transport;
    best(candidates.iter().filter(uses_it), limits)
}

/// The first that fits. Failing that the one that comes nearest, since few jobs reach their worst
/// case.
fn best<'a>(candidates: impl Iterator<Item = &'a Estimate>, limits: Amounts) -> Option<Estimate> {
    let share = |estimate: &Estimate| estimate.allowance.largest_share(limits);
    let mut nearest: Option<&Estimate> = None;
    for candidate in candidates {
        if candidate.fits(limits) {
            return Some(candidate.clone());
        }
        if nearest.is_none_or(|nearest| share(candidate) < share(nearest)) {
            nearest = Some(candidate);
        }
    }
    nearest.cloned()
}

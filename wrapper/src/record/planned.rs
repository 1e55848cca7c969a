//! What a record says of the planner's view of its job. Pure.

use qpguard_planner::cost::Connects;
use qpguard_planner::env::Env;
use qpguard_planner::layout::Shape;
use qpguard_planner::plan::{self, Request, succession};
use qpguard_planner::stack::{Configuration, Family, Stack};
use qpguard_records::record::{Plan, Transport};

/// As `--stack` takes it.
pub fn stack_name(request: Request) -> Option<String> {
    let family = likeliest_stack(request).map(Family::Verbs);
    let family = family.or_else(|| request.program.nccl().map(Family::Nccl))?;
    Some(family.name().into())
}

fn likeliest_stack(request: Request) -> Option<&'static Stack> {
    if request.is_guess() {
        return None;
    }
    request.stacks().first().copied()
}

/// `request` is without qpguard's settings, and `in_force` has them.
pub fn plan(request: Request, in_force: &Env) -> Option<Plan> {
    let stack = likeliest_stack(request)?;
    let planned = plan::plan(request);
    let demands = planned.stacks.iter().map(|stack| stack.before.demand);
    let demand = demands.reduce(|one, other| one.highest_of_each(other))?;
    let mut plan = Plan {
        qps: demand.qps,
        memory_bytes: demand.memory,
        fits: planned.fits_as_it_is(),
        asked_for: request
            .policy
            .transport
            .map(|wanted| wanted.value.name().into()),
        ..Plan::default()
    };
    // Of several stacks, we cannot tell which made the job's QPs.
    if planned.stacks.len() > 1 {
        return Some(plan);
    }
    let running = Request {
        env: in_force,
        ..request
    };
    let (facts, local) = (running.facts(), request.shapes().first()?.local);
    plan.transport = describe(
        &succession::at_size(stack, &facts, facts.ranks),
        facts.ranks,
        local,
    );
    if plan.asked_for.is_none()
        && let Some(next) = succession::successor(stack, &facts)
    {
        let transport = describe(&next.configuration, next.above_ranks + 1, local);
        plan.next_transport = transport.map(|transport| Transport {
            above_ranks: Some(next.above_ranks),
            ..transport
        });
    }
    Some(plan)
}

fn describe(configuration: &Configuration, ranks: u64, local: u64) -> Option<Transport> {
    let model = &configuration.model;
    let qps = model.qps_of_rank(local)?;
    Some(Transport {
        name: configuration.label.clone(),
        above_ranks: None,
        fixed_qps: qps.fixed,
        qps_per_peer: qps.for_peer,
        bytes: model.demand(Shape::filled_with(ranks, local)).locked,
        bytes_per_peer: model.memory.for_each_peer(local),
        local_peers: qps.has_local_peers,
        on_demand: model.connects != Connects::AtStart,
    })
}

//! The plan for stacks that use queue pairs.

use super::answer::{Answer, PlanError, Verdict, line_to_paste};
use super::stack_report::StackReport;
use crate::cli::PlanArguments;
use crate::config::options::Options;
use qpguard_planner::affinity;
use qpguard_planner::amounts::Amounts;
use qpguard_planner::fabric::LimitSource;
use qpguard_planner::layout::Shape;
use qpguard_planner::plan::{self, Estimate, Plan, Request};
use qpguard_planner::program::Feature;
use qpguard_planner::settings::NodeSettings;
use qpguard_planner::stack::Family;
use qpguard_planner::text::{bytes, count, plural};
use qpguard_planner::transport::Transport;
use serde_json::{Value, json};

pub fn answer(
    request: Request,
    arguments: &PlanArguments,
    options: &Options,
) -> Result<Answer, PlanError> {
    let plan = plan::plan(request);
    if let Some(missing) = &plan.missing_transport
        && request.policy.has_explicit_transport()
    {
        return Err(PlanError::MissingTransport(missing.clone()));
    }
    let shape = request.shapes()[0];
    let mut text = heading(request, options, shape);
    let mut variables = plan.settings().variables().to_vec();
    let mut stacks_as_json = Vec::new();
    for (stack, stack_plan) in request.stacks().into_iter().zip(&plan.stacks) {
        let unpinning = match options.cores {
            Some(cpus) => affinity::unpin(request, stack, cpus, None),
            None => NodeSettings::default(),
        };
        let report = StackReport {
            plan: stack_plan,
            limits: plan.limits,
            shape,
            unpinning: &unpinning,
        };
        text += &report.as_text();
        stacks_as_json.push(report.as_json());
        variables.extend_from_slice(unpinning.variables());
    }

    let (verdict, conclusion) = conclude(&plan, request);
    text += &format!("\n{conclusion}\n");
    text += &advice(&plan, request, arguments, options);
    let json = json!({
        "ranks": shape.ranks,
        "ranks_per_node": shape.local,
        "limit": {"qps": plan.limits.qps, "memory_bytes": plan.limits.memory},
        "before": highest_demand(plan.stacks.iter().map(|stack| &stack.before)),
        "after": highest_demand(plan.stacks.iter().map(|stack| stack.after())),
        "stacks": stacks_as_json,
    });
    Ok(Answer {
        verdict,
        text,
        json,
        variables,
    })
}

fn heading(request: Request, options: &Options, shape: Shape) -> String {
    let limits = request.fabric.limits;
    let mut text = format!(
        "{} on {}, {} a node\n",
        plural(shape.ranks, "rank"),
        plural(shape.nodes, "node"),
        count(shape.local)
    );
    text += &format!(
        "Limits for a node: {} queue pairs ({}), {} of registered memory\n",
        count(limits.qps),
        describe_source(&request.fabric.source),
        bytes(limits.memory)
    );
    text += "Figures are the all-to-all worst case. A job fits if it stays 5% under each limit.\n";
    if request.spread() > 1 {
        text += &format!(
            "With --route spread, each of {} adapters carries up to {}.\n",
            request.spread(),
            plural(shape.on_adapter, "rank")
        );
    } else if options.spreads() {
        text += "--route spread is not counted on. That takes --adapters N, no --quota, and no \
                 choice of devices of your own.\n";
    }
    text
}

fn describe_source(source: &LimitSource) -> String {
    match source {
        LimitSource::MaxQps => "as given".into(),
        LimitSource::Devinfo(adapter) if adapter.is_empty() => "from --devinfo".into(),
        LimitSource::Devinfo(adapter) => format!("{adapter} in --devinfo"),
        LimitSource::Quota => "the quota".into(),
        LimitSource::Adapter => "this node's".into(),
        LimitSource::Assumed => "assumed; give the real one with --max-qps or --devinfo".into(),
    }
}

fn fits(plan: &Plan) -> bool {
    plan.stacks
        .iter()
        .all(|stack| stack.after().fits(plan.limits))
}

fn conclude(plan: &Plan, request: Request) -> (Verdict, String) {
    if let Some(doubt) = doubt(plan, request)
        && (fits(plan) || plan.is_guess)
    {
        return (Verdict::Unknown, format!("Unknown: {doubt}"));
    }
    if !fits(plan) {
        return (Verdict::DoesNotFit, "It does not fit.".into());
    }
    if plan.stacks.iter().all(|stack| stack.change.is_none()) {
        return (Verdict::Fits, "It fits as it is.".into());
    }
    (Verdict::Changed, "It fits under qpguard:".into())
}

fn doubt(plan: &Plan, request: Request) -> Option<&'static str> {
    let family = request.policy.stack.map(|named| named.family);
    if request.program.has(Feature::Nccl) || matches!(family, Some(Family::Nccl)) {
        return Some(
            "NCCL's queue pairs follow its channels and communicators, not the job's size. \
             Measure a run with --summary.",
        );
    }
    if plan.is_guess {
        return Some(
            "the program does not show its MPI stack, so each that it may use is listed. \
             Name it with --stack.",
        );
    }
    if plan.stacks.is_empty() {
        return Some(
            "this program's MPI has no RDMA stack switched on that qpguard knows. \
             Name one with --stack.",
        );
    }
    None
}

/// The command with which the job fits, if there is one.
fn advice(plan: &Plan, request: Request, arguments: &PlanArguments, options: &Options) -> String {
    let line = |transport| line_to_paste(arguments, &wrapper_options(request, options, transport));
    if fits(plan) && !plan.stacks.is_empty() {
        let for_change = plan.transport_to_ask_for(request.fabric.has_dc);
        return format!("\n  {}\n", line(options.wanted_transport().or(for_change)));
    }
    for alternative in plan.stacks.iter().flat_map(|stack| &stack.alternatives) {
        let way = &alternative.configuration;
        if alternative.fits(plan.limits) && !way.is_other_stack {
            return format!(
                "It would with {}:\n\n  {}\n",
                way.label,
                line(Some(way.transport))
            );
        }
    }
    String::new()
}

fn highest_demand<'a>(estimates: impl Iterator<Item = &'a Estimate>) -> Value {
    let highest = estimates
        .map(|estimate| estimate.demand)
        .reduce(Amounts::highest_of_each);
    json!({
        "qps_per_node": highest.map(|demand| demand.qps),
        "memory_bytes_per_node": highest.map(|demand| demand.memory),
    })
}

/// The options with which the wrapper arrives at this plan on any launcher, with no rendezvous.
fn wrapper_options(
    request: Request,
    options: &Options,
    transport: Option<Transport>,
) -> Vec<String> {
    let fabric = request.fabric;
    let mut words = Vec::new();
    if let Some(path) = &options.config {
        words.push(format!("--config={}", path.display()));
    }
    if let Some(stack) = options.stack {
        words.push(format!("--stack={stack}"));
    }
    // Only the file tells the wrapper that the adapter is on Ethernet before it has to choose.
    if let Some(path) = &options.devinfo
        && fabric.is_ethernet
        && path.is_file()
    {
        words.push(format!("--devinfo={}", path.display()));
    }
    // A limit that is only assumed is not one to trust, unless the change depends on it.
    let is_known = !matches!(fabric.source, LimitSource::Assumed | LimitSource::Quota);
    if is_known || transport.is_some() {
        words.push(format!("--max-qps={}", fabric.limits.qps));
    }
    if let Some(local) = request.policy.ranks_per_node {
        words.push(format!("--ranks-per-node={local}"));
    }
    if fabric.rails > 1 {
        words.push(format!("--rails={}", fabric.rails));
    }
    match options.max_memory {
        Some(size) if size % (1 << 20) == 0 => words.push(format!("--max-memory={}M", size >> 20)),
        Some(size) => words.push(format!("--max-memory={size}")),
        None => {}
    }
    if let Some(quota) = options.quota {
        words.push(format!("--quota={quota}"));
    }
    if options.spreads() {
        words.push("--route=spread".into());
    }
    if fabric.spread > 1 {
        words.push(format!("--adapters={}", fabric.spread));
    }
    if let Some(transport) = transport {
        words.push(format!("--transport={}", transport.name()));
    }
    words
}

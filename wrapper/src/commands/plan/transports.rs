//! The plan for stacks that use queue pairs.

use super::answer::{Answer, PlanError, demand_as_json, limits_as_json, line_to_paste};
use super::findings::{Findings, NodeDemand};
use super::heading::heading;
use super::nccl;
use super::stack_report::StackReport;
use crate::cli::PlanArguments;
use crate::config::options::Options;
use qpguard_planner::affinity;
use qpguard_planner::amounts::Resource;
use qpguard_planner::fabric::LimitSource;
use qpguard_planner::nccl::NcclPlan;
use qpguard_planner::node_plan;
use qpguard_planner::plan;
use qpguard_planner::plan::Request;
use qpguard_planner::settings::NodeSettings;
use qpguard_planner::transport::Transport;
use serde_json::{Value, json};

pub fn answer(
    request: Request,
    arguments: &PlanArguments,
    options: &Options,
) -> Result<Answer, PlanError> {
    let shape = request.shapes()[0];
    let plan = plan::plan(request);
    let findings = Findings {
        request,
        shape,
        on_node: node_plan::plan(request, &plan.settings(), shape),
        plan,
        nccl: nccl::plan(request, shape),
    };
    let plan = &findings.plan;
    if let Some(missing) = &plan.missing_transport
        && request.policy.has_explicit_transport()
    {
        return Err(PlanError::MissingTransport(missing.clone()));
    }
    let mut text = heading(&findings, options);
    let mut variables = plan.settings().variables().to_vec();
    variables.extend_from_slice(findings.on_node.settings().variables());
    let mut stacks_as_json = Vec::new();
    for (stack, stack_plan) in request.stacks().into_iter().zip(&plan.stacks) {
        let unpinning = match options.cores {
            Some(cpus) => affinity::unpin(request, stack, cpus, None),
            None => NodeSettings::default(),
        };
        let report = StackReport {
            stack,
            plan: stack_plan,
            findings: &findings,
            unpinning: &unpinning,
        };
        text += &report.as_text();
        stacks_as_json.push(report.as_json());
        variables.extend_from_slice(unpinning.variables());
    }
    if let Some(of_nccl) = &findings.nccl {
        text += &nccl::as_text(of_nccl, plan.limits);
    }

    let (verdict, conclusion) = findings.verdict();
    text += &format!("\n{conclusion}\n");
    text += &advice(&findings, arguments, options);
    Ok(Answer {
        verdict,
        text,
        json: as_json(&findings, stacks_as_json),
        variables,
    })
}

fn as_json(findings: &Findings, stacks: Vec<Value>) -> Value {
    let mut limit = limits_as_json(findings.plan.limits);
    if let Some(supply) = findings.request.fabric.doorbells.supply {
        limit["uars"] = supply.into();
    }
    json!({
        "ranks": findings.shape.ranks,
        "ranks_per_node": findings.shape.local,
        "limit": limit,
        "before": highest_demand(findings, findings.highest_before()),
        "after": highest_demand(findings, findings.highest_after()),
        "stacks": stacks,
        "nccl": findings.nccl.as_ref().map(nccl::as_json),
        "uncosted": findings.uncosted(),
    })
}

fn highest_demand(findings: &Findings, highest: Option<NodeDemand>) -> Value {
    let of_mpi = highest.map(|demand| demand.amounts.qps);
    let of_nccl = findings.nccl.as_ref().map(NcclPlan::worst_qps);
    let qps = match (of_mpi, of_nccl) {
        (Some(of_mpi), Some(of_nccl)) => Some(of_mpi.saturating_add(of_nccl)),
        _ => of_mpi.or(of_nccl),
    };
    demand_as_json(
        qps,
        highest.map(|demand| demand.amounts.memory),
        highest.and_then(|demand| demand.uars),
        findings.shape.local,
    )
}

/// The command with which the job fits, if there is one.
fn advice(findings: &Findings, arguments: &PlanArguments, options: &Options) -> String {
    let plan = &findings.plan;
    let line = |transport| line_to_paste(arguments, &wrapper_options(findings, options, transport));
    if findings.fits() && !plan.stacks.is_empty() {
        if let Some(wanted) = options.wanted_transport() {
            return format!("\n  {}\n", line(Some(wanted)));
        }
        let for_change = plan.transport_to_ask_for();
        let mut text = format!("\n  {}\n", line(for_change));
        if for_change == Some(Transport::Ud) && plan.dc_that_fits().is_some() {
            text += "\nThat asks for UD, since the adapter may lack DC. If it has DC, give the \
                     faster --transport=dc.\n";
        }
        return text;
    }
    // Another transport for MPI is no help where it is NCCL that does not fit.
    for stack in plan
        .stacks
        .iter()
        .filter(|stack| !stack.after().fits(plan.limits))
    {
        if let Some(alternative) = stack.alternative_that_fits(plan.limits) {
            let way = &alternative.configuration;
            let line = line(Some(way.transport));
            return format!("It would with {}:\n\n  {line}\n", way.label);
        }
    }
    String::new()
}

/// The options with which the wrapper arrives at this plan on any launcher, with no rendezvous.
fn wrapper_options(
    findings: &Findings,
    options: &Options,
    transport: Option<Transport>,
) -> Vec<String> {
    let request = findings.request;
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
    if let Some(peers) = request.policy.peers {
        words.push(format!("--peers={peers}"));
    }
    if fabric.rails > 1 {
        words.push(format!("--rails={}", fabric.rails));
    }
    let plan = &findings.plan;
    let mut budget = options.max_memory;
    if plan.is_changed_for(Resource::Memory) {
        budget = budget.or(Some(plan.limits.memory >> 20 << 20));
    }
    match budget {
        Some(size) if size % (1 << 20) == 0 => words.push(format!("--max-memory={}M", size >> 20)),
        Some(size) => words.push(format!("--max-memory={size}")),
        None => {}
    }
    if plan.is_changed_for(Resource::Locked) {
        words.push(format!("--memlock={}K", plan.limits.locked >> 10));
    }
    if let Some(quota) = options.quota {
        words.push(format!("--quota={quota}"));
    }
    if options.spreads() {
        words.push("--route=spread".into());
    }
    if fabric.spread > 1 {
        words.push(format!("--adapters={}", fabric.spread));
    } else if fabric.adapters > 1 && (budget.is_some() || plan.is_changed_for(Resource::Locked)) {
        words.push(format!("--adapters={}", fabric.adapters));
    }
    if let Some(transport) = transport {
        words.push(format!("--transport={}", transport.name()));
    }
    words
}

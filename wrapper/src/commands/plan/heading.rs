//! The lines with which a plan begins: the job, its adapters and its limits.

use super::findings::Findings;
use crate::config::options::Options;
use qpguard_planner::amounts::UNLIMITED;
use qpguard_planner::cost::Connects;
use qpguard_planner::driver::Driver;
use qpguard_planner::fabric::{Fabric, LimitSource};
use qpguard_planner::layout::Shape;
use qpguard_planner::plan::StackPlan;
use qpguard_planner::stack;
use qpguard_planner::text::{bytes, count, plural};

pub fn heading(findings: &Findings, options: &Options) -> String {
    let request = findings.request;
    let mut text = describe_size(findings.shape);
    text += &format!("Each node has {}\n", describe_adapters(request.fabric));
    if findings.plan.stacks.iter().any(|one| one.stack == "ucx") {
        text += &match stack::ucx_release(&request.facts()) {
            Some(release) => format!("UCX is release {release}\n"),
            None => "UCX's release is unknown, so the costlier is planned; --stack ucx@VERSION names it\n".into(),
        };
    }
    text += &format!(
        "Limits for a node: {}\n",
        describe_limits(findings, options)
    );
    text += &describe_pattern(findings);
    let needs_no_margin = |stack: &StackPlan| stack.after().configuration.needs_no_margin;
    if !findings.plan.stacks.iter().any(needs_no_margin) {
        text += " A job fits if it stays 5% under each limit.";
    }
    text += "\n";
    if request.spread() > 1 {
        text += &format!(
            "With --route spread, each of {} adapters carries up to {}.\n",
            request.spread(),
            plural(findings.shape.on_adapter, "rank")
        );
    } else if options.spreads() {
        text += "--route spread is not counted on. That takes --adapters N, no --quota, and no \
                 choice of devices of your own.\n";
    }
    text
}

pub fn describe_size(shape: Shape) -> String {
    format!(
        "{} on {}, {} a node\n",
        plural(shape.ranks, "rank"),
        plural(shape.nodes, "node"),
        count(shape.local)
    )
}

fn describe_pattern(findings: &Findings) -> String {
    let Some(peers) = findings.request.policy.peers else {
        return "Figures are the all-to-all worst case.".into();
    };
    let mut text = format!(
        "Figures are for ranks that each talk to at most {}.",
        plural(peers, "other")
    );
    let connects_at_start =
        |stack: &&StackPlan| stack.before.configuration.model.connects == Connects::AtStart;
    for stack in findings.plan.stacks.iter().filter(connects_at_start) {
        text += &format!(
            " That saves nothing over {}, where this MPI connects all ranks at its start.",
            stack.stack
        );
    }
    if findings.nccl.is_some() {
        text += " NCCL's do not go by that.";
    }
    text
}

fn describe_adapters(fabric: &Fabric) -> String {
    let noun = match fabric.driver {
        Some(Driver::Mlx5) => "mlx5 adapter",
        Some(Driver::Mlx4) => "mlx4 adapter",
        Some(Driver::Efa) => "EFA adapter",
        Some(Driver::Other) => "adapter",
        None => {
            let adapters = plural(fabric.adapters_on_node, "adapter");
            return format!("{adapters} of an unknown kind; --devinfo tells more");
        }
    };
    let mut text = plural(fabric.adapters_on_node, noun);
    if fabric.driver == Some(Driver::Mlx5) {
        text += match fabric.has_dc {
            Some(true) => ", with DC",
            Some(false) => ", without DC",
            None => ", with or without DC, whichever costs more",
        };
    }
    if fabric.paths > 1 {
        text += &format!(", and {} paths to each peer", fabric.paths);
    }
    text
}

fn describe_limits(findings: &Findings, options: &Options) -> String {
    let (fabric, limits) = (findings.request.fabric, findings.plan.limits);
    let source = describe_source(&fabric.source);
    let mut text = format!("{} queue pairs ({source})", count(limits.qps));
    if limits.memory != UNLIMITED {
        text += &format!(", {} of registered memory", bytes(limits.memory));
        if !fabric.has_memory_budget {
            text += " (half of what a job may use here)";
        }
    }
    if fabric.limits.locked != UNLIMITED {
        text += &format!(
            ", {} of locked memory for each rank",
            bytes(fabric.limits.locked)
        );
        if options.memlock.is_none() {
            text += " (this shell's; give --memlock if a job's differs)";
        }
    }
    if let Some(supply) = fabric.doorbells.supply {
        text += &format!(", {} doorbell pages (UARs)", count(supply));
    }
    text
}

pub fn describe_source(source: &LimitSource) -> String {
    match source {
        LimitSource::MaxQps => "as given".into(),
        LimitSource::Devinfo(adapter) if adapter.is_empty() => "from --devinfo".into(),
        LimitSource::Devinfo(adapter) => format!("{adapter} in --devinfo"),
        LimitSource::Quota => "the quota".into(),
        LimitSource::Adapter => "this node's".into(),
        LimitSource::Assumed => "assumed; give the real one with --max-qps or --devinfo".into(),
    }
}

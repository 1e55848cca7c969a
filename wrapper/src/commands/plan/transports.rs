//! The plan for stacks that use queue pairs.

use super::{Answer, Verdict, bar, line_to_paste};
use crate::cli::PlanArguments;
use crate::cost::{Amounts, Resource, Shape};
use crate::detect::Mpi;
use crate::fabric::Source;
use crate::options::MOST_RANKS;
use crate::plan::{Costed, Plan, Request, Restraint, StackPlan};
use crate::stack::Family;
use qpguard_node::text::{bytes, count, plural};
use serde_json::{Value, json};

pub fn answer(plan: &Plan, request: Request, arguments: &PlanArguments) -> Answer {
    let (limits, shape) = (plan.limits, request.shapes()[0]);
    let mut text = format!(
        "{} on {}, {} a node\n",
        plural(shape.ranks, "rank"),
        plural(shape.nodes, "node"),
        count(shape.local)
    );
    text += &format!(
        "Limits for a node: {} queue pairs ({}), {} of registered memory\n",
        count(limits.qps),
        source(request),
        bytes(limits.memory)
    );
    text += "Figures are the all-to-all worst case. A job fits if it stays 5% under each limit.\n";
    if request.options.spreads() {
        text += &match request.spread() {
            1 => "--route spread is not counted on. That takes --adapters N, no --quota, and no choice of devices of your own.\n".into(),
            adapters => format!("With --route spread, each of {adapters} adapters carries up to {}.\n", plural(shape.on_adapter, "rank")),
        };
    }
    for stack in &plan.stacks {
        text += &describe(stack, limits, shape);
    }

    let fits = plan.stacks.iter().all(|stack| stack.after().fits(limits));
    let doubt = doubt(plan, request);
    let (verdict, conclusion) = match (
        &doubt,
        fits,
        plan.stacks.iter().all(|stack| stack.change.is_none()),
    ) {
        (Some(doubt), _, _) if fits || is_guess(request) => {
            (Verdict::Unknown, format!("Unknown: {doubt}"))
        }
        (_, false, _) => (Verdict::DoesNotFit, "It does not fit.".into()),
        (_, true, true) => (Verdict::Fits, "It fits as it is.".into()),
        (_, true, false) => (Verdict::Changed, "It fits under qpguard:".into()),
    };
    text += &format!("\n{conclusion}\n");
    if fits && !plan.stacks.is_empty() {
        text += &format!("\n  {}\n", line_to_paste(arguments, &flags(request, None)));
    } else if let Some(way) = plan
        .stacks
        .iter()
        .flat_map(|stack| &stack.alternatives)
        .find(|way| way.fits(limits) && !way.mode.is_elsewhere)
    {
        let line = line_to_paste(arguments, &flags(request, Some(way)));
        text += &format!("It would with {}:\n\n  {line}\n", way.mode.label);
    }

    let worst = |pick: fn(&StackPlan) -> &Costed| {
        let most = |resource: Resource| {
            plan.stacks
                .iter()
                .map(|stack| resource.of(pick(stack).demand))
                .max()
        };
        json!({"qps_per_node": most(Resource::Qps), "memory_bytes_per_node": most(Resource::Memory)})
    };
    let json = json!({
        "ranks": shape.ranks,
        "ranks_per_node": shape.local,
        "limit": {"qps": limits.qps, "memory_bytes": limits.memory},
        "before": worst(|stack| &stack.before),
        "after": worst(StackPlan::after),
        "stacks": plan.stacks.iter().map(|stack| stack_json(stack, limits, shape)).collect::<Value>(),
    });
    Answer {
        verdict,
        text,
        json,
        env: plan.env(),
    }
}

fn is_guess(request: Request) -> bool {
    request.options.stack.is_none() && request.program.mpi == Mpi::Unknown
}

fn doubt(plan: &Plan, request: Request) -> Option<String> {
    if request.program.parts.contains("nccl")
        || matches!(
            request.options.stack.map(|named| named.family),
            Some(Family::Nccl)
        )
    {
        Some("NCCL's queue pairs follow its channels and communicators, not the job's size. Measure a run with --summary.".into())
    } else if is_guess(request) {
        Some("the program does not show its MPI stack, so each that it may use is listed. Name it with --stack.".into())
    } else {
        plan.stacks.is_empty().then(|| {
            "this program's MPI has no RDMA stack switched on that qpguard knows. Name one with --stack.".into()
        })
    }
}

fn source(request: Request) -> String {
    match &request.fabric.source {
        Source::Stated => "as given".into(),
        Source::Devinfo(adapter) if adapter.is_empty() => "from --devinfo".into(),
        Source::Devinfo(adapter) => format!("{adapter} in --devinfo"),
        Source::Quota => "the quota".into(),
        Source::Read => "this node's".into(),
        Source::Agreed => "assumed; give the real one with --max-qps or --devinfo".into(),
    }
}

fn describe(stack: &StackPlan, limits: Amounts, shape: Shape) -> String {
    let mut text = String::new();
    for (title, way) in [
        ("as it is", Some(&stack.before)),
        ("under qpguard", stack.change.as_ref()),
    ] {
        let Some(way) = way else { continue };
        text += &format!("\n{} {title}: {}\n", stack.stack, way.mode.label);
        for (name, resource) in [
            ("queue pairs", Resource::Qps),
            ("memory", Resource::Memory),
            ("cgroup", Resource::Objects),
        ] {
            let (demand, limit) = (resource.of(way.demand), resource.of(limits));
            if limit < u64::MAX {
                let share = resource.load(way.demand, limits) * 100.0;
                text += &format!(
                    "  {name:<12}{} {} ({share:.0}%)\n",
                    bar(demand, limit),
                    resource.show(way.demand)
                );
            }
        }
        text += &format!(
            "  {:<12}{}\n",
            "arithmetic",
            way.mode.model.qps.arithmetic(shape)
        );
        if way.demand.fits(limits) && !way.fits(limits) {
            text += &format!(
                "  {:<12}queued sends have no bound, and could take {}\n",
                "but",
                bytes(way.allowance.memory - way.demand.memory)
            );
        }
        let largest = match largest_job(way, limits, shape) {
            0 => "none at this many ranks a node".into(),
            MOST_RANKS.. => "any size".into(),
            ranks => format!(
                "{} on {}",
                plural(ranks, "rank"),
                plural(ranks / shape.local, "node")
            ),
        };
        text += &format!("  {:<12}{largest}\n", "largest job");
        text.extend(
            way.mode.env.iter().map(|(name, value)| {
                format!("  {:<12}{name}={}\n", "sets", crate::quote::sh(value))
            }),
        );
    }
    if stack.before.demand.qps > limits.qps - limits.qps / 20 {
        text += &format!(
            "  {:<12}this is not memlock: raising `ulimit -l` adds no queue pair\n",
            "note"
        );
    }
    text.extend(stack.unpinning.iter().map(|(name, value)| {
        format!(
            "  {:<12}{name}={value}, since ranks outnumber cores\n",
            "sets"
        )
    }));
    let remarks = match &stack.restraint {
        Some(Restraint::Partial(why)) => Some(format!("nothing changes unasked, because {why}")),
        Some(Restraint::UsersSetting(setting)) => Some(format!(
            "your {setting} is kept; --transport would outrank it"
        )),
        None => stack
            .users_setting
            .as_ref()
            .map(|setting| format!("you have set {setting}")),
    };
    text.extend(remarks.iter().chain(&stack.problems).map(|remark| {
        format!(
            "  {:<12}{}\n",
            "note",
            qpguard_node::text::printable(remark)
        )
    }));

    let others: Vec<_> = stack
        .alternatives
        .iter()
        .filter(|way| *way != stack.after())
        .collect();
    if !others.is_empty() {
        text += &format!(
            "\n  {:<22}{:>12}{:>12}  fits\n",
            "alternative", "queue pairs", "memory"
        );
    }
    for way in others {
        let fits = if way.fits(limits) { "yes" } else { "no " };
        text += &format!(
            "  {:<22}{:>12}{:>12}  {fits}   {}: {}\n",
            how(way),
            count(way.demand.qps),
            bytes(way.demand.memory),
            way.mode.label,
            way.mode.drawback
        );
    }
    text
}

/// How the user gets this way of running.
fn how(way: &Costed) -> String {
    if way.mode.is_elsewhere {
        "mpirun --mca pml ucx".into()
    } else {
        format!("--transport {}", way.mode.transport.name())
    }
}

/// The most ranks, on full nodes, with which this way of running fits. MOST_RANKS or more if there is no bound.
fn largest_job(way: &Costed, limits: Amounts, shape: Shape) -> u64 {
    let local = shape.local;
    let fits = |nodes: u64| {
        way.mode
            .model
            .worst(&[Shape {
                ranks: nodes * local,
                nodes,
                ..shape
            }])
            .fits(limits)
    };
    let (mut fitting, mut too_many) = (0, MOST_RANKS.div_ceil(local) + 1);
    while too_many - fitting > 1 {
        let middle = fitting.midpoint(too_many);
        if fits(middle) {
            fitting = middle
        } else {
            too_many = middle
        }
    }
    fitting * local
}

fn stack_json(stack: &StackPlan, limits: Amounts, shape: Shape) -> Value {
    let way = |way: &Costed| {
        json!({
            "label": way.mode.label,
            "transport": way.mode.transport.name(),
            "qps_per_node": way.demand.qps,
            "memory_bytes_per_node": way.demand.memory,
            "fits": way.fits(limits),
            "largest_job_ranks": largest_job(way, limits, shape).min(MOST_RANKS),
            "drawback": way.mode.drawback,
            "env": way.mode.env.iter().cloned().collect::<Value>(),
        })
    };
    json!({
        "stack": stack.stack,
        "before": way(&stack.before),
        "after": way(stack.after()),
        "alternatives": stack.alternatives.iter().map(way).collect::<Value>(),
        "users_setting": stack.users_setting,
        "problems": stack.problems,
    })
}

/// The options with which the wrapper arrives at this plan, or at `alternative`, on any launcher.
fn flags(request: Request, alternative: Option<&Costed>) -> Vec<String> {
    let (options, fabric) = (request.options, request.fabric);
    let transport = alternative
        .map(|way| way.mode.transport)
        .or(options.wanted_transport());
    // Only the file tells the wrapper that the adapter is on Ethernet before it has to choose.
    let devinfo = options
        .devinfo
        .as_ref()
        .filter(|path| fabric.ethernet && path.is_file());
    [
        options
            .config
            .as_ref()
            .map(|path| format!("--config={}", path.display())),
        options.stack.map(|named| format!("--stack={named}")),
        devinfo.map(|path| format!("--devinfo={}", path.display())),
        matches!(fabric.source, Source::Stated | Source::Devinfo(_))
            .then(|| format!("--max-qps={}", fabric.limits.qps)),
        options
            .ranks_per_node
            .map(|local| format!("--ranks-per-node={local}")),
        (fabric.rails > 1).then(|| format!("--rails={}", fabric.rails)),
        options.max_memory.map(|size| {
            if size % (1 << 20) == 0 {
                format!("--max-memory={}M", size >> 20)
            } else {
                format!("--max-memory={size}")
            }
        }),
        options.quota.map(|quota| format!("--quota={quota}")),
        options.spreads().then(|| "--route=spread".into()),
        (fabric.spread > 1).then(|| format!("--adapters={}", fabric.spread)),
        transport.map(|transport| format!("--transport={}", transport.name())),
    ]
    .into_iter()
    .flatten()
    .collect()
}

//! The plan for a stack that takes hardware contexts.

use super::answer::{Answer, PlanError, Verdict, line_to_paste};
use crate::cli::PlanArguments;
use crate::config::options::Options;
use crate::gauge;
use qpguard_host::cores;
use qpguard_host::sysfs::Sysfs;
use qpguard_planner::plan::Request;
use qpguard_planner::psm::claim::{Claim, Footprint, Grant, Shortfall};
use qpguard_planner::psm::supply::{Supply, Unit};
use qpguard_planner::psm::usage;
use qpguard_planner::psm_library::{Chip, Library};
use qpguard_planner::stack::Family;
use qpguard_planner::text::{count, plural};
use serde_json::{Value, json};

/// None if the job is one to plan for queue pairs.
pub fn library_to_plan(
    request: Request,
    arguments: &PlanArguments,
    units: &[Unit],
    is_for_here: bool,
) -> Option<Library> {
    let has_contexts = arguments.contexts.is_some();
    match request.policy.stack.map(|named| named.family) {
        Some(Family::Contexts(library)) => return Some(library),
        Some(family) if has_contexts && family.is_over_libfabric() => return Some(Library::Psm2),
        None | Some(Family::OpenMpi | Family::Mpich) if is_for_here || has_contexts => {}
        _ => return None,
    }
    // The library of this node's adapter, of the one that `--contexts` implies, or that the
    // program links.
    let chips = match units.first() {
        Some(unit) => vec![unit.chip],
        None if has_contexts || request.program.links_psm() => {
            vec![Chip::OmniPath, Chip::TrueScale]
        }
        None => Vec::new(),
    };
    chips
        .into_iter()
        .find_map(|chip| usage::libraries(&request.facts(), chip).first().copied())
}

pub fn answer(
    library: Library,
    request: Request,
    arguments: &PlanArguments,
    options: &Options,
    mut units: Vec<Unit>,
    sysfs: &Sysfs,
) -> Result<Answer, PlanError> {
    let facts = request.facts();
    let mut node_cores = options.cores;
    if let Some(total) = arguments.contexts {
        units = vec![Unit {
            name: String::new(),
            chip: library.chip(),
            number: Some(0),
            total,
            free: None,
            is_up: true,
        }];
    } else {
        node_cores = cores::read(sysfs, options.cores).map(|cores| cores.all);
    }
    // Other jobs will have come and gone by the time this one starts.
    for unit in &mut units {
        unit.free = None;
    }
    let supply = Supply::of(library, &units, facts.settings).ok_or(PlanError::NoContexts)?;
    let node_cores = node_cores.ok_or(PlanError::NoCores)?;

    let ranks = request.policy.ranks_per_node.unwrap_or(request.job.ranks);
    let own_cores = arguments.job_cores.unwrap_or(ranks).min(node_cores);
    let obstacle = usage::several_endpoints(&facts);
    let claim = Claim {
        library,
        footprint: Footprint {
            ranks,
            own_cores,
            node_cores,
        },
        facts: &facts,
        policy: request.policy,
        obstacle: obstacle.as_ref(),
    };
    Ok(match claim.grant(&supply) {
        Ok(grant) => fitting(&claim, &supply, &grant, arguments),
        Err(shortfall) => not_fitting(&claim, &supply, &shortfall),
    })
}

fn fitting(claim: &Claim, supply: &Supply, grant: &Grant, arguments: &PlanArguments) -> Answer {
    let mut text = heading(claim, supply);
    text += &row("under qpguard", grant.contexts, supply);
    let most_sharing = claim.footprint.ranks.div_ceil(grant.contexts);
    text += &format!(
        "\nIt fits, with up to {} on a context.\n",
        plural(most_sharing, "rank")
    );
    if let Some(setting) = claim.fixed_by(supply) {
        text += &format!("Your {setting} is kept.\n");
    }
    let mut options = Vec::new();
    if let Some(ratio) = claim.policy.ranks_per_context {
        options.push(format!("--ranks-per-context={}", ratio.value));
    }
    if claim.policy.spawns {
        options.push("--spawn".into());
    }
    text += &format!("\n  {}\n", line_to_paste(arguments, &options));

    let is_unchanged = claim.without_qpguard(supply) == Some(grant.contexts);
    let most_ranks = supply.highest_cap * claim.library.highest_ratio();
    Answer {
        verdict: if is_unchanged {
            Verdict::Fits
        } else {
            Verdict::Changed
        },
        text,
        json: as_json(claim, supply, grant.contexts, most_ranks),
        variables: claim
            .node_settings(grant, supply, None)
            .variables()
            .to_vec(),
    }
}

fn not_fitting(claim: &Claim, supply: &Supply, shortfall: &Shortfall) -> Answer {
    let conclusion = format!(
        "\nIt does not fit: it needs {} {}, and can have {}. A node can take {}.\n",
        plural(shortfall.needed, "context"),
        shortfall.reason,
        shortfall.available,
        plural(shortfall.most_ranks, "rank")
    );
    Answer {
        verdict: Verdict::DoesNotFit,
        text: heading(claim, supply) + &conclusion,
        json: as_json(claim, supply, shortfall.needed, shortfall.most_ranks),
        variables: Vec::new(),
    }
}

fn heading(claim: &Claim, supply: &Supply) -> String {
    let job = format!(
        "{} over {}, on {} of a node's {}\n\n",
        plural(claim.footprint.ranks, "rank"),
        claim.library.name(),
        count(claim.footprint.own_cores),
        plural(claim.footprint.node_cores, "core")
    );
    match claim.without_qpguard(supply) {
        Some(taken) => job + &row("without qpguard", taken, supply),
        None => job + "  without qpguard  the library refuses to start\n",
    }
}

fn row(name: &str, taken: u64, supply: &Supply) -> String {
    let bar = gauge::bar(taken, supply.total, gauge::WIDE);
    format!(
        "  {name:<17}{bar} {} of {} contexts\n",
        count(taken),
        count(supply.total)
    )
}

fn as_json(claim: &Claim, supply: &Supply, after: u64, most_ranks: u64) -> Value {
    let demand = |contexts: Option<u64>| {
        json!({
            "contexts_per_node": contexts,
            "qps_per_node": 0,
            "memory_bytes_per_node": 0,
        })
    };
    json!({
        "stack": claim.library.name(),
        "limit": {"contexts": supply.total, "qps": null},
        "before": demand(claim.without_qpguard(supply)),
        "after": demand(Some(after)),
        "most_ranks_per_node": most_ranks,
    })
}

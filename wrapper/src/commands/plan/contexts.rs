//! The plan for a stack that takes hardware contexts.

use super::{Answer, Verdict, bar, line_to_paste};
use crate::cli::PlanArguments;
use crate::contexts::cores::Cores;
use crate::contexts::library::Library;
use crate::contexts::pool::Pool;
use crate::contexts::{self, usage};
use crate::plan::Request;
use crate::stack::Context;
use qpguard_node::psm::{Chip, Unit};
use qpguard_node::sysfs::Sysfs;
use qpguard_node::text::{count, plural};
use serde_json::json;

/// For a program: the library of this node's adapter, of the one that `--contexts` implies, or that it links.
pub fn likely_library(context: &Context, units: &[Unit], has_contexts: bool) -> Option<Library> {
    let chips = match units.first() {
        Some(unit) => vec![unit.chip],
        None if has_contexts || context.program.links_psm() => {
            vec![Chip::OmniPath, Chip::TrueScale]
        }
        None => Vec::new(),
    };
    chips
        .into_iter()
        .find_map(|chip| usage::libraries(context, chip).first().copied())
}

pub fn answer(
    library: Library,
    request: Request,
    arguments: &PlanArguments,
    units: Vec<Unit>,
    sysfs: &Sysfs,
) -> Result<Answer, String> {
    let (context, options) = (request.context(), request.options);
    let ranks = options.ranks_per_node.unwrap_or(request.ranks);
    // Other jobs will have come and gone by the time this one starts.
    let (units, cores) = match arguments.contexts {
        Some(total) => (
            vec![Unit {
                name: String::new(),
                chip: library.chip(),
                number: Some(0),
                total,
                free: None,
                up: true,
            }],
            options.cores,
        ),
        None => (
            units
                .into_iter()
                .map(|unit| Unit { free: None, ..unit })
                .collect(),
            Cores::read(sysfs, options.cores).map(|cores| cores.all),
        ),
    };
    let pool = Pool::of(library, &units, context.settings)
        .ok_or("no usable adapter here has hardware contexts: give --contexts N and --cores N")?;
    let cores = cores.ok_or("give --cores N, the cores of a node")?;
    let own_cores = arguments.job_cores.unwrap_or(ranks).min(cores);
    let obstacle = usage::several_endpoints(&context).map(|why| (why, 1));
    let claim = contexts::claim(
        library,
        &context,
        options,
        (ranks, own_cores, cores),
        obstacle.as_ref(),
    );

    let row = |name: &str, taken: u64| {
        format!(
            "  {name:<8}{} {} of {} contexts\n",
            bar(taken, pool.total),
            count(taken),
            count(pool.total)
        )
    };
    let mut text = format!(
        "{} over {}, on {} of a node's {}\n\n",
        plural(ranks, "rank"),
        library.name(),
        count(own_cores),
        plural(cores, "core")
    );
    let before = claim.bare(&pool);
    text += &before.map_or("  bare    the library refuses to start\n".into(), |taken| {
        row("bare", taken)
    });
    let most_ranks = pool.highest_cap * library.highest_ratio();
    let (verdict, after, env, most_ranks) = match claim.grant(&pool) {
        Ok(grant) => {
            text += &row("wrapped", grant.contexts);
            text += &format!(
                "\nIt fits, with up to {} on a context.\n",
                plural(ranks.div_ceil(grant.contexts), "rank")
            );
            text += &claim
                .kept(&pool)
                .map(|setting| format!("Your {setting} is kept.\n"))
                .unwrap_or_default();
            let ratio = options
                .ranks_per_context
                .map(|ratio| format!("--ranks-per-context={ratio}"));
            let flags: Vec<_> = ratio
                .into_iter()
                .chain(claim.spawns.then(|| "--spawn".into()))
                .collect();
            text += &format!("\n  {}\n", line_to_paste(arguments, &flags));
            let verdict = if before == Some(grant.contexts) {
                Verdict::Fits
            } else {
                Verdict::Changed
            };
            (
                verdict,
                grant.contexts,
                claim.env(&grant, &pool, None),
                most_ranks,
            )
        }
        Err(refusal) => {
            let (needed, fit) = (
                plural(refusal.needed, "context"),
                plural(refusal.most_ranks, "rank"),
            );
            text += &format!(
                "\nIt does not fit: it needs {needed} {}, and can have {}. A node can take {fit}.\n",
                refusal.reason, refusal.available
            );
            (
                Verdict::DoesNotFit,
                refusal.needed,
                Vec::new(),
                refusal.most_ranks,
            )
        }
    };
    let demand = |contexts: Option<u64>| json!({"contexts_per_node": contexts, "qps_per_node": 0, "memory_bytes_per_node": 0});
    let json = json!({
        "stack": library.name(),
        "limit": {"contexts": pool.total, "qps": null},
        "before": demand(before),
        "after": demand(Some(after)),
        "most_ranks_per_node": most_ranks,
    });
    Ok(Answer {
        verdict,
        text,
        json,
        env,
    })
}

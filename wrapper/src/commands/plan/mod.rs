//! `qpguard plan`: whether a job will fit, before it is submitted.

mod contexts;
mod transports;

use crate::cli::{PlanArguments, USAGE};
use crate::contexts::library::Library;
use crate::detect::{self, Program};
use crate::fabric::Fabric;
use crate::layout::Layout;
use crate::node;
use crate::plan::{self, Request};
use crate::setup::{self, Setup, SetupError};
use crate::site::Place;
use crate::stack::Family;
use qpguard_node::env::Env;
use qpguard_node::psm::Unit;
use qpguard_node::sysfs::Sysfs;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Fits,
    Changed,
    DoesNotFit,
    Unknown,
}

impl Verdict {
    fn name(self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::Changed => "changed",
            Self::DoesNotFit => "does-not-fit",
            Self::Unknown => "unknown",
        }
    }
}

/// The same findings for people and for programs.
struct Answer {
    verdict: Verdict,
    text: String,
    json: Value,
    env: Vec<(String, String)>,
}

pub fn plan(arguments: &PlanArguments) -> u8 {
    match answer(arguments) {
        Ok(Answer {
            verdict,
            text,
            mut json,
            env,
        }) => {
            json["verdict"] = json!(verdict.name());
            json["env"] = env.into_iter().collect();
            super::print(
                &if arguments.json {
                    format!("{json:#}\n")
                } else {
                    text
                },
                (verdict == Verdict::DoesNotFit).into(),
            )
        }
        Err(error) => {
            crate::tell(&error);
            USAGE
        }
    }
}

fn answer(arguments: &PlanArguments) -> Result<Answer, String> {
    let (env, ranks) = (Env::current(), arguments.ranks);
    let here = setup::place(&env);
    let place = Place {
        partition: arguments.partition.as_deref().or(here.partition),
        queue: arguments.queue.as_deref().or(here.queue),
    };
    let Setup {
        mut options,
        stated,
    } = match Setup::load(arguments.options.clone(), place) {
        Ok(setup) => setup,
        Err(fault @ SetupError::Users(_)) => return Err(fault.to_string()),
        Err(fault @ SetupError::Sites(_)) => {
            return Err(format!("{fault}; --config /dev/null does without the file"));
        }
    };
    if arguments.nodes.is_some_and(|nodes| nodes > ranks) {
        return Err("--nodes is above --ranks".into());
    }
    let local = arguments
        .nodes
        .map(|nodes| ranks.div_ceil(nodes))
        .or(options.ranks_per_node)
        .ok_or("give --nodes or --ranks-per-node")?
        .min(ranks);
    options.ranks_per_node = Some(local);
    let program = match arguments.command.first() {
        Some(name) if detect::find_executable(name, &env).is_none() => {
            return Err(format!("{}: no such program", name.to_string_lossy()));
        }
        Some(name) => detect::program(Some(name), &env),
        None if options.stack.is_some() => Program {
            settings: detect::program(None, &env).settings,
            ..Program::default()
        },
        None => return Err("give --stack NAME, or the program after `--`".into()),
    };

    let sysfs = Sysfs::of(&env);
    let listed = sysfs.adapters().unwrap_or_default();
    let units: Vec<_> = listed.iter().filter_map(Unit::of).collect();
    // A job that is described in full may be for another cluster than this machine's.
    let is_for_here = stated.is_none() && options.max_qps.is_none();
    let adapters = if is_for_here {
        node::describe(&listed, &sysfs)
    } else {
        Vec::new()
    };
    let fabric = Fabric::of(&options, stated.as_deref(), &adapters);
    let layout = Layout::RanksPerNode(local);
    let request = Request {
        ranks,
        layout: &layout,
        launcher: None,
        partial: None,
        program: &program,
        env: &env,
        fabric: &fabric,
        options: &options,
        cpus: options.cores,
        local_ranks: None,
    };
    let library = match options.stack.map(|named| named.family) {
        Some(Family::Contexts(library)) => Some(library),
        Some(family) if arguments.contexts.is_some() && family.is_over_libfabric() => {
            Some(Library::Psm2)
        }
        None if is_for_here || arguments.contexts.is_some() => {
            contexts::likely_library(&request.context(), &units, arguments.contexts.is_some())
        }
        _ => None,
    };
    if let Some(library) = library {
        return contexts::answer(library, request, arguments, units, &sysfs);
    }
    let mut plan = plan::plan(request);
    match plan.lacking.take() {
        Some(lacking) if options.explicit.transport => Err(lacking),
        _ => Ok(transports::answer(&plan, request, arguments)),
    }
}

/// `[########------]`, full at the limit and with `>` beyond it.
fn bar(demand: u64, limit: u64) -> String {
    const WIDTH: usize = 24;
    let filled = (u128::from(demand) * WIDTH as u128)
        .div_ceil(limit.max(1).into())
        .min(WIDTH as u128) as usize;
    format!(
        "[{}{}{}",
        "#".repeat(filled),
        "-".repeat(WIDTH - filled),
        if demand > limit { '>' } else { ']' }
    )
}

/// The command to paste: the wrapper with `options`, and the program if we know it.
fn line_to_paste(arguments: &PlanArguments, options: &[String]) -> String {
    let command: Vec<_> = arguments
        .command
        .iter()
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let command = if command.is_empty() {
        vec!["./app".to_owned()]
    } else {
        command
    };
    let words: Vec<_> = options
        .iter()
        .chain(&command)
        .map(|word| crate::quote::sh(word))
        .collect();
    format!("mpirun -n {} qpguard {}", arguments.ranks, words.join(" "))
}

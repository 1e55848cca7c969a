//! `qpguard plan`: whether a job will fit, before it is submitted.

mod contexts;

use crate::cli::{PlanArguments, USAGE};
use crate::detect::{self, Program};
use crate::fabric::Fabric;
use crate::layout::Layout;
use crate::plan::Request;
use crate::stack::Family;
use qpguard_node::env::Env;
use qpguard_node::psm::Unit;
use qpguard_node::sysfs::Sysfs;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Verdict {
    Fits,
    Changed,
    DoesNotFit,
}

impl Verdict {
    fn name(self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::Changed => "changed",
            Self::DoesNotFit => "does-not-fit",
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
        Ok(Answer { verdict, text, mut json, env }) => {
            json["verdict"] = json!(verdict.name());
            json["env"] = env.into_iter().collect();
            super::print(
                &if arguments.json { format!("{json:#}\n") } else { text },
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
    let mut options = arguments.options.clone();
    if arguments.nodes.is_some_and(|nodes| nodes > ranks) {
        return Err("--nodes is above --ranks".into());
    }
    let local = options
        .ranks_per_node
        .or(arguments.nodes.map(|nodes| ranks.div_ceil(nodes)))
        .ok_or("give --nodes or --ranks-per-node")?
        .min(ranks);
    options.ranks_per_node = Some(local);
    let program = match arguments.command.first() {
        Some(name) if detect::find_executable(name, &env).is_none() => {
            return Err(format!("{}: no such program", name.to_string_lossy()));
        }
        Some(name) => detect::program(Some(name), &env),
        None if options.stack.is_some() => {
            Program { settings: detect::program(None, &env).settings, ..Program::default() }
        }
        None => return Err("give --stack NAME, or the program after `--`".into()),
    };

    let sysfs = Sysfs::of(&env);
    let units: Vec<_> = sysfs.adapters().unwrap_or_default().iter().filter_map(Unit::of).collect();
    let fabric = Fabric::of(&options, None).ok_or("give --max-qps")?;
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
    };
    let library = match options.stack.map(|named| named.family) {
        Some(Family::Contexts(library)) => Some(library),
        Some(Family::Verbs(_)) => None,
        None => contexts::likely_library(&request.context(), &units, arguments.contexts.is_some()),
    };
    contexts::answer(library.ok_or("this stack takes no hardware contexts")?, request, arguments, units, &sysfs)
}

/// `[########------]`, full at the limit and with `>` beyond it.
fn bar(demand: u64, limit: u64) -> String {
    const WIDTH: usize = 24;
    let filled = (u128::from(demand) * WIDTH as u128).div_ceil(limit.max(1).into()).min(WIDTH as u128) as usize;
    format!("[{}{}{}", "#".repeat(filled), "-".repeat(WIDTH - filled), if demand > limit { '>' } else { ']' })
}

/// The command to paste: the wrapper with `options`, and the program if we know it.
fn line_to_paste(arguments: &PlanArguments, options: &[String]) -> String {
    let command: Vec<_> = arguments.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let command = if command.is_empty() { vec!["./app".to_owned()] } else { command };
    let words: Vec<_> = options.iter().chain(&command).map(|word| crate::quote::sh(word)).collect();
    format!("mpirun -n {} qpguard {}", arguments.ranks, words.join(" "))
}

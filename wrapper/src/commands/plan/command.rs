//! Gathers the job that the command line describes, and hands it to the right kind of plan.

use super::answer::{Answer, PlanError, Verdict, variables_as_json};
use super::{contexts, transports};
use crate::cli::PlanArguments;
use crate::config::setup::{Setup, SetupError};
use crate::config::site::Place;
use crate::detect::{self, Subject};
use crate::node::adapters;
use crate::{exit, output};
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{psm, variables};
use qpguard_planner::env::Env;
use qpguard_planner::fabric::Fabric;
use qpguard_planner::job::Job;
use qpguard_planner::layout::Layout;
use qpguard_planner::plan::Request;
use qpguard_planner::program::Program;
use serde_json::json;

pub fn plan(arguments: &PlanArguments) -> u8 {
    let mut answer = match answer(arguments) {
        Ok(answer) => answer,
        Err(error) => {
            output::warn(&error.to_string());
            return exit::USAGE;
        }
    };
    let status = match answer.verdict {
        Verdict::DoesNotFit => exit::DOES_NOT_FIT,
        _ => exit::SUCCESS,
    };
    if !arguments.json {
        return output::print(&answer.text, status);
    }
    answer.json["verdict"] = json!(answer.verdict.name());
    answer.json["env"] = variables_as_json(&answer.variables);
    output::print(&format!("{:#}\n", answer.json), status)
}

fn answer(arguments: &PlanArguments) -> Result<Answer, PlanError> {
    let env = variables::current();
    let mut setup = load_setup(arguments, &env)?;
    let local = ranks_per_node(arguments, &setup)?;
    setup.policy.ranks_per_node = Some(local);
    let program = program(arguments, &setup, &env)?;

    let sysfs = Sysfs::of(&env);
    let listed = sysfs.adapters().unwrap_or_default();
    // A job that is described in full may be for another cluster than this machine's.
    let is_for_here = setup.stated.devinfo.is_none() && setup.stated.max_qps.is_none();
    let adapters = if is_for_here {
        adapters::describe(&listed, &sysfs)
    } else {
        Vec::new()
    };
    let request = Request {
        job: &Job::new(arguments.ranks, Layout::RanksPerNode(local)),
        launcher: None,
        program: &program,
        env: &env,
        fabric: &Fabric::of(&setup.stated, &adapters),
        policy: &setup.policy,
    };

    let units = psm::units(&listed);
    match contexts::library_to_plan(request, arguments, &units, is_for_here) {
        Some(library) => {
            contexts::answer(library, request, arguments, &setup.options, units, &sysfs)
        }
        None => transports::answer(request, arguments, &setup.options),
    }
}

fn load_setup(arguments: &PlanArguments, env: &Env) -> Result<Setup, PlanError> {
    let here = Place::of(env);
    let place = Place {
        partition: arguments.partition.as_deref().or(here.partition),
        queue: arguments.queue.as_deref().or(here.queue),
        account: arguments.account.as_deref().or(here.account),
        user: arguments.user.as_deref().or(here.user),
    };
    Setup::load(&arguments.options, place).map_err(|error| match error {
        SetupError::InUsersFile(_) => PlanError::InUsersFile(error),
        SetupError::InSitesFile(_) => PlanError::InSitesFile(error),
    })
}

fn ranks_per_node(arguments: &PlanArguments, setup: &Setup) -> Result<u64, PlanError> {
    match (arguments.nodes, setup.policy.ranks_per_node) {
        (Some(nodes), _) if nodes > arguments.ranks => Err(PlanError::MoreNodesThanRanks),
        (Some(nodes), _) => Ok(arguments.ranks.div_ceil(nodes)),
        (None, Some(local)) => Ok(local.min(arguments.ranks)),
        (None, None) => Err(PlanError::NoLayout),
    }
}

fn program(arguments: &PlanArguments, setup: &Setup, env: &Env) -> Result<Program, PlanError> {
    if let Some(name) = arguments.command.first() {
        if detect::find_executable(name, env).is_none() {
            return Err(PlanError::NoSuchProgram(name.clone()));
        }
        return Ok(detect::program(Subject::Named(name), env));
    }
    if setup.policy.stack.is_none() {
        return Err(PlanError::NoStack);
    }
    Ok(Program {
        file_settings: detect::program(Subject::Nothing, env).file_settings,
        ..Program::default()
    })
}

//! Gathers the job that the command line describes, and hands it to the right kind of plan.

use super::answer::{Answer, PlanError, Verdict, variables_as_json};
use super::measured::{self, Prediction};
use super::{contexts, transports};
use crate::cli::PlanArguments;
use crate::config::setup::{Setup, SetupError};
use crate::config::site::Place;
use crate::detect::{self, Subject};
use crate::node::adapters;
use crate::{exit, output};
use qpguard_host::memory::{self, NodeMemory};
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{psm, variables};
use qpguard_planner::env::Env;
use qpguard_planner::fabric::Fabric;
use qpguard_planner::job::Job;
use qpguard_planner::layout::Layout;
use qpguard_planner::memory_budget::MemoryBudget;
use qpguard_planner::plan::Request;
use qpguard_planner::program::Program;
use qpguard_records::growth::Size;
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
    let setup = load_setup(arguments, &env)?;
    if !arguments.from.is_empty() {
        return from_records(arguments, setup, &env);
    }
    let local = ranks_per_node(arguments, setup.policy.ranks_per_node)?;
    from_models(arguments, setup, local, &env)
}

fn from_records(
    arguments: &PlanArguments,
    mut setup: Setup,
    env: &Env,
) -> Result<Answer, PlanError> {
    let runs = measured::read_runs(arguments, env)?;
    let as_it_ran = runs.ranks_on_full_node();
    let local = ranks_per_node(arguments, setup.policy.ranks_per_node.or(Some(as_it_ran)))?;
    let ranks = arguments.ranks;
    let prediction = Prediction::of(&runs, Size { ranks, local }, &setup);
    if prediction.verdict() != Verdict::DoesNotFit {
        return Ok(measured::answer(&prediction, arguments, None));
    }

    let recorded_stack = runs
        .largest()
        .stack
        .as_ref()
        .and_then(|name| name.parse().ok());
    setup.options.stack = arguments.options.options.stack.or(recorded_stack);
    setup.policy.stack = setup.options.stack;
    prediction.state_in(&mut setup);
    let planned = from_models(arguments, setup, local, env);
    Ok(measured::answer(&prediction, arguments, planned.ok()))
}

fn from_models(
    arguments: &PlanArguments,
    mut setup: Setup,
    local: u64,
    env: &Env,
) -> Result<Answer, PlanError> {
    setup.policy.ranks_per_node = Some(local);
    let sysfs = Sysfs::of(env);
    let listed = sysfs.adapters().unwrap_or_default();
    // A job that is described in full may be for another cluster than this machine's.
    let is_for_here = setup.stated.devinfo.is_none() && arguments.options.options.max_qps.is_none();
    let program = program(arguments, &setup, env, is_for_here)?;
    let setup = setup.for_program(&program);
    let mut fabric = Fabric::of(&setup.stated, &[]);
    if is_for_here && !listed.is_empty() {
        let described = adapters::describe(&listed, &sysfs);
        fabric = Fabric::of(&setup.stated, &described);
        fabric.cpu = sysfs.cpu();
        let usable = usable_memory(local, env, &sysfs);
        fabric.default_memory = usable.map(|bytes| MemoryBudget::half_of(bytes, local));
        if setup.stated.memlock.is_none() {
            fabric.lock_at_most(adapters::memlock_on(&described));
        }
        fabric.doorbells.supply = setup.stated.uars.or(fabric.doorbells.supply);
    }
    let request = Request {
        job: &Job::new(arguments.ranks, Layout::RanksPerNode(local)),
        launcher: None,
        program: &setup.policy.applied_to(program),
        env,
        fabric: &fabric,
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

/// Our own cgroup says nothing of the job if it is a login's, or that of a smaller Slurm job.
fn usable_memory(local_ranks: u64, env: &Env, sysfs: &Sysfs) -> Option<u64> {
    let node = NodeMemory::read();
    let cpus_here: Option<u64> = env.parse("SLURM_CPUS_ON_NODE");
    let is_in_other_schedulers_job = env.has("PBS_JOBID") || env.has("SGE_JOB_SPOOL_DIR");
    if is_in_other_schedulers_job || cpus_here.is_some_and(|cpus| cpus >= local_ranks) {
        return memory::usable(node, sysfs);
    }
    Some(node?.total)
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

fn ranks_per_node(arguments: &PlanArguments, stated: Option<u64>) -> Result<u64, PlanError> {
    match (arguments.nodes, stated) {
        (Some(nodes), _) if nodes > arguments.ranks => Err(PlanError::MoreNodesThanRanks),
        (Some(nodes), _) => Ok(arguments.ranks.div_ceil(nodes)),
        (None, Some(local)) => Ok(local.min(arguments.ranks)),
        (None, None) => Err(PlanError::NoLayout),
    }
}

fn program(
    arguments: &PlanArguments,
    setup: &Setup,
    env: &Env,
    is_for_here: bool,
) -> Result<Program, PlanError> {
    if let Some(name) = arguments.command.first() {
        if detect::find_executable(name, env).is_none() {
            return Err(PlanError::NoSuchProgram(name.clone()));
        }
        return Ok(detect::program(Subject::Named(name), env));
    }
    if setup.policy.stack.is_none() {
        return Err(PlanError::NoStack);
    }
    let here = detect::program(Subject::Nothing, env);
    let mut program = Program {
        file_settings: here.file_settings,
        ..Program::default()
    };
    // The installation whose tools are on the PATH is then most likely the job's.
    if is_for_here {
        program.ucx_release = here.ucx_release;
    }
    Ok(program)
}

//! What is known of a job on this node before it has used anything.

use super::{clock, planned};
use crate::config::folder_name::{self, UnsetVariable};
use crate::config::options::Mode;
use crate::config::setup::Setup;
use crate::config::site::Place;
use crate::decide::{EvenJob, ThisNode};
use crate::rank::start::Start;
use crate::{detect, output};
use jiff::Timestamp;
use qpguard_host::ledger::remarks::Remark;
use qpguard_host::{folder, identity, launch, limits, variables};
use qpguard_planner::amounts::{UNLIMITED, if_limited};
use qpguard_planner::env::Env;
use qpguard_planner::fabric::{Fabric, LimitSource};
use qpguard_planner::stack::Family;
use qpguard_planner::text;
use qpguard_records::record::{Outcome, Record, VERSION};
use qpguard_records::usage::Usage;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Deserialize, Serialize)]
pub struct Draft {
    /// With the limits, and without the peaks.
    pub record: Record,
    pub folder: Option<PathBuf>,
    /// A whole line on why it has none, or nothing.
    pub warning: String,
    pub is_for_syslog: bool,
}

impl Draft {
    pub fn last_in(remarks: &[Remark]) -> Option<Self> {
        remarks.iter().rev().find_map(|remark| match remark {
            Remark::Draft(text) => serde_json::from_str(text).ok(),
            _ => None,
        })
    }

    pub fn as_remark(&self) -> Option<Remark> {
        serde_json::to_string(self).ok().map(Remark::Draft)
    }

    /// None if qpguard is switched off for the job.
    pub fn of(start: &Start) -> Option<Self> {
        let mut setup = Setup::load(&start.options, Place::of(&start.env)).ok()?;
        if start.jobs_mode.at_most() == Mode::Off {
            return None;
        }
        setup.hold_back_to(start.jobs_mode.at_most());
        // Unlike `start.env`, this has what qpguard has set.
        let env = variables::current();
        setup.take_shims_own_options(&env);

        let mut record = who_and_when(start);
        add_decision(&mut record, start, setup.mode());
        add_node(&mut record, start, &setup, &env);
        let (folder, warning) = match folder(&env) {
            Ok(folder) => (folder, String::new()),
            Err(unset) => (
                None,
                output::warning_line(&format!(
                    "this job leaves no record, since its folder {unset}"
                )),
            ),
        };
        Some(Self {
            folder,
            warning,
            is_for_syslog: env.has(variables::SYSLOG),
            record,
        })
    }

    pub fn is_delivered(&self) -> bool {
        self.folder.is_some() || self.is_for_syslog
    }
}

fn who_and_when(start: &Start) -> Record {
    let launch = start.launch.as_ref();
    let user = Place::of(&start.env).user.map(str::to_owned);
    let started = clock::now();
    Record {
        version: VERSION,
        id: id(start, started),
        node: identity::host_name(),
        user: user.unwrap_or_else(|| folder::own_uid().to_string()),
        program: program_name(start).unwrap_or_default(),
        started,
        ranks: launch.map_or(1, |launch| launch.job.ranks),
        nodes: launch.map_or(Some(1), |launch| launch.job.layout.nodes()),
        ranks_on_node: launch.map_or(1, |launch| launch.local_ranks()),
        ..Record::default()
    }
}

/// It begins with the scheduler's job number, if there is one.
fn id(start: &Start, started: Timestamp) -> String {
    let env = &start.env;
    let batch_job = identity::batch_job(env);
    let launch = start.launch.as_ref();
    if let (Some(job), Some(step)) = (batch_job, env.parse::<u32>("SLURM_STEP_ID"))
        && launch.is_some_and(|launch| launch.launcher.name == "srun")
    {
        return format!("{job}.{step}");
    }
    let own = || text::fingerprint(format!("{} {started}", identity::host_name()).as_bytes());
    let number = launch.and_then(|launch| launch::id(launch, env));
    let number = number.unwrap_or_else(own);
    match batch_job {
        Some(job) => format!("{job}-{:06x}", number & 0xff_ffff),
        None => format!("{:012x}", number & 0xffff_ffff_ffff),
    }
}

/// That of its file. A program may have put its arguments into the name that it was given.
fn program_name(start: &Start) -> Option<String> {
    let executable = start.running.as_ref()?.executable.as_ref()?;
    let name = executable.file_name()?.to_string_lossy();
    Some(name.trim_end_matches(" (deleted)").to_owned())
}

fn add_decision(record: &mut Record, start: &Start, mode: Mode) {
    let decided = &start.outer.details.for_record;
    let settings = decided.settings.iter().cloned();
    record.settings = settings.map(|one| (one.name, one.value)).collect();
    if let Some((library, usage)) = decided.contexts {
        record.stack = Some(Family::Contexts(library).name().into());
        record.contexts = usage;
    }
    // A job that starts no MPI comes to no decision, and so only its mode tells.
    record.observed = decided.is_observed || mode == Mode::Observe;
    record.outcome = if record.settings.is_empty() {
        Outcome::Unchanged
    } else if decided.is_observed {
        Outcome::WouldChange
    } else {
        Outcome::Changed
    };
}

/// `env` is the one that the job runs with.
fn add_node(record: &mut Record, start: &Start, setup: &Setup, env: &Env) {
    let program = detect::program(start.subject(), &start.env);
    let setup = setup.for_program(&program);
    let local_ranks = record.ranks_on_node;
    let node = ThisNode::read(env);
    let fabric = node.fabric(&setup.stated, local_ranks);
    add_limits(record, &fabric);

    let Some(launch) = &start.launch else {
        return;
    };
    // Only a job that takes hardware contexts has its stack by now, and that has no plan for QPs.
    if node.surely_has_no_adapter || record.stack.is_some() {
        return;
    }
    let job = EvenJob::new(launch, local_ranks, &program, &setup.policy);
    let request = job.request(&start.env, &fabric);
    record.stack = planned::stack_name(request);
    record.plan = planned::plan(request, env);
}

fn add_limits(record: &mut Record, fabric: &Fabric) {
    let limits = fabric.limits_for(record.ranks_on_node);
    if fabric.source != LimitSource::Assumed {
        record.qps.limit = Some(limits.qps);
    }
    record.memory_bytes.limit = if_limited(limits.memory);
    // The soft limit is the one that binds, and only `act` mode has raised it.
    let soft = limits::soft_memlock().unwrap_or(UNLIMITED);
    record.memlock_bytes.limit = if_limited(limits.locked.min(soft));
    if soft < limits.locked {
        record.hard_memlock_bytes = Some(Usage {
            peak: 0,
            limit: if_limited(limits.locked),
        });
    }
}

fn folder(env: &Env) -> Result<Option<PathBuf>, UnsetVariable> {
    let Some(name) = env.get(variables::RECORD) else {
        return Ok(None);
    };
    Ok(std::path::absolute(folder_name::expand(name.as_ref(), env)?).ok())
}

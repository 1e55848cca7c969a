//! Works out all that a rank is given, for the wrapper and for `qpguard exports`.

use super::changes::Change;
use super::fork_agent;
use super::outer::{self, Mark};
use super::start::{Caller, JOBS_MODE, JobsMode, Start};
use crate::config::options::Mode;
use crate::config::setup::{Setup, SetupError};
use crate::config::site::Place;
use crate::decide::outcome::{Decision, Stop};
use crate::decide::{self, RankFacts};
use crate::detect;
use crate::output::warning_line;
use crate::preload::list;
use crate::preload::shim_file::{self, Unusable};
use qpguard_host::sys::signals;
use qpguard_host::{identity, pmi, variables};
use qpguard_planner::env::Variable;
use qpguard_planner::program::Program;

#[derive(Default)]
pub struct Prepared {
    /// What the user would set by hand to the same effect.
    pub variables: Vec<Change>,
    /// What only qpguard reads.
    pub bookkeeping: Vec<Change>,
    pub mode: Mode,
    /// Whole lines, for stderr.
    pub warnings: String,
    /// Whether the program will start with the shim.
    pub has_shim: bool,
    /// Whether Open MPI's own files name a fork agent.
    pub has_own_fork_agent: bool,
    pub hydra: Option<pmi::Proxy>,
}

impl Prepared {
    fn unchanged() -> Self {
        Self {
            mode: Mode::Off,
            ..Self::default()
        }
    }

    pub fn all_changes(&self) -> Vec<Change> {
        [&self.variables[..], &self.bookkeeping].concat()
    }
}

/// Any fault of ours lets the job run, and our children and writes leave it no signal.
pub fn prepare_safely(start: &Start) -> Result<Prepared, Stop> {
    signals::without_raising(&[libc::SIGCHLD, libc::SIGPIPE, libc::SIGXFSZ], || {
        std::panic::catch_unwind(|| prepare(start)).unwrap_or_else(|_| {
            let fault = "an internal fault stopped the planning, so this rank runs unchanged";
            Ok(Prepared {
                warnings: warning_line(fault),
                ..Prepared::unchanged()
            })
        })
    })
}

fn prepare(start: &Start) -> Result<Prepared, Stop> {
    let users = &start.options.options;
    if start.jobs_mode.at_most() == Mode::Off {
        return Ok(switched_off(start));
    }
    if start.wraps_a_wrapper() && start.launch.is_some() {
        return Ok(Prepared {
            bookkeeping: mark(start),
            ..Prepared::unchanged()
        });
    }
    if users.reads_standard_input() {
        return Err(Stop::Usage(
            "standard input is the program's; name a file".into(),
        ));
    }
    let mut setup = match Setup::load(&start.options, Place::of(&start.env)) {
        Ok(setup) => setup,
        Err(SetupError::InUsersFile(fault)) => return Err(Stop::Usage(fault.to_string())),
        Err(_) if users.mode() == Mode::Off => return Ok(switched_off(start)),
        Err(fault) => return Ok(despite_faulty_site_file(start, &fault)),
    };
    setup.hold_back_to(start.jobs_mode.at_most());
    if setup.mode() == Mode::Off {
        return Ok(switched_off(start));
    }
    planned(start, &setup)
}

/// Takes back all that a hook or an outer wrapper put in.
fn switched_off(start: &Start) -> Prepared {
    let mut prepared = Prepared::unchanged();
    prepared.variables = start.outer.undo();
    prepared.variables.extend(remove_shim(start));
    prepared.variables.extend(fork_agent::remove(&start.env));
    prepared
        .bookkeeping
        .extend(outer::receipts(&[], &start.env));
    if start.env.has(variables::RECORD) {
        prepared.bookkeeping.push(Change::unset(variables::RECORD));
    }
    prepared
}

/// Only the user's own opt-out is still carried out.
fn despite_faulty_site_file(start: &Start, fault: &SetupError) -> Prepared {
    log::debug!("this rank runs unchanged: {fault}");
    let mut prepared = Prepared::unchanged();
    if start.options.options.no_preload == Some(true) {
        prepared.variables.extend(remove_shim(start));
    }
    if start.reports_for_node() {
        prepared.warnings = warning_line(&fault.to_string());
    }
    prepared
}

fn planned(start: &Start, setup: &Setup) -> Result<Prepared, Stop> {
    let program = detect::program(start.program.as_deref(), &start.env);
    let mut prepared = Prepared {
        mode: setup.mode(),
        bookkeeping: mark(start),
        ..Prepared::default()
    };
    prepared.has_own_fork_agent = program
        .file_settings
        .iter()
        .any(|setting| setting.name.ends_with("orte_fork_agent"));
    if let JobsMode::Unknown(typed) = &start.jobs_mode
        && start.reports_for_job()
    {
        prepared.warnings += &warning_line(&format!(
            "{JOBS_MODE}={typed:.60} is not off, observe or act, so it counts as observe"
        ));
    }
    let preload_change = if setup.options.no_preload == Some(true) || program.refuses_preload {
        remove_shim(start)
    } else {
        add_shim(start, &mut prepared)
    };

    // Should the program not finalize, only the shim can do it for Hydra.
    let may_ask_hydra = prepared.has_shim && start.caller.is_wrapper();
    let decision = decide(start, &program, setup, may_ask_hydra)?;
    let mut settings = Vec::new();
    if setup.mode() == Mode::Act {
        settings = decision.variables();
    }
    settings.extend(setup.for_shim());

    let outer_has_said_it = start.outer.mark.has_planned && start.outer.variables == settings;
    if !outer_has_said_it {
        prepared.warnings += &notice_lines(&decision.notices, setup.mode());
    }
    prepared.warnings.extend(decision.failure);
    prepared.variables = start.outer.undo();
    prepared.variables.extend(settings.iter().map(Change::from));
    prepared.variables.extend(preload_change);
    prepared
        .bookkeeping
        .extend(outer::receipts(&settings, &start.env));
    if decision.hydra.is_some() {
        prepared
            .bookkeeping
            .push(Change::set(pmi::ASKED_BY, std::process::id().to_string()));
    }
    prepared.hydra = decision.hydra;
    Ok(prepared)
}

fn decide(
    start: &Start,
    program: &Program,
    setup: &Setup,
    may_ask_hydra: bool,
) -> Result<Decision, Stop> {
    if let Some(launch) = &start.launch {
        return decide::decide(
            RankFacts {
                launch,
                program,
                env: &start.env,
                setup,
            },
            may_ask_hydra,
        );
    }
    log::debug!("no launcher's variables describe a job, so nothing is planned");
    let mut decision = Decision::default();
    if setup.options.spreads() {
        decision
            .node_local
            .add(Variable::new(variables::ROUTE, "spread"));
    }
    Ok(decision)
}

fn notice_lines(notices: &[String], mode: Mode) -> String {
    let preface = if mode == Mode::Observe {
        "observing only, so nothing is changed: "
    } else {
        ""
    };
    notices
        .iter()
        .map(|notice| warning_line(&format!("{preface}{notice}")))
        .collect()
}

fn mark(start: &Start) -> Vec<Change> {
    let Some(launch) = &start.launch else {
        return Vec::new();
    };
    let mut options = start.options.words.clone();
    if start.caller == Caller::ForkAgent && start.jobs_mode.at_most() == Mode::Observe {
        options.push("--mode=observe".into());
    }
    let has_planned = start.outer.mark.has_planned || !start.wraps_a_wrapper();
    vec![Mark::new(launch, has_planned, &options).change()]
}

fn remove_shim(start: &Start) -> Option<Change> {
    if !list::has_shim(&start.preloads) {
        return None;
    }
    Some(Change {
        name: list::VARIABLE.into(),
        value: list::without_shim(&start.preloads),
    })
}

/// Returns the change to LD_PRELOAD, and notes the outcome in `prepared`.
fn add_shim(start: &Start, prepared: &mut Prepared) -> Option<Change> {
    prepared.has_shim = list::has_shim(&start.preloads);
    if prepared.has_shim || list::has_address_sanitizer(&start.preloads) {
        return None;
    }
    // Hydra copies a batch script's variables to every node, where a copy that we unpacked may not
    // exist.
    let found = if start.is_above_the_ranks() {
        shim_file::installed().map_err(|reason| vec![reason])
    } else {
        shim_file::installed_or_unpacked().map(Some)
    };
    match found {
        Ok(shim) => {
            let preloads = list::with_shim(&start.preloads, &shim?);
            prepared.has_shim = true;
            Some(Change::set(list::VARIABLE, preloads))
        }
        Err(reasons) => {
            log::debug!("the shim is not preloaded: {reasons:?}");
            if start.reports_for_node() {
                prepared.warnings += &no_shim_notice(&reasons);
            }
            None
        }
    }
}

fn no_shim_notice(reasons: &[Unusable]) -> String {
    let mut reasons: Vec<String> = reasons.iter().map(Unusable::to_string).collect();
    reasons.dedup();
    warning_line(&format!(
        "node {} has no safe place for the shim, so the job runs without it: {}. \
         Set XDG_CACHE_HOME to a folder of your own outside /tmp, or give --no-preload",
        identity::host_name(),
        reasons.join("; ")
    ))
}

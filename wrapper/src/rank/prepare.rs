//! Works out all that a process is given, for the wrapper, `qpguard exports`, a scheduler's hook
//! and the shim's helper.
//!
//! This sees whether qpguard is switched on. If so, a hook's task goes on to `for_task`, a rank to
//! `for_rank`, and anything else, such as mpirun or a batch script, to `above_ranks`.

use super::outer::{self, Details};
use super::preloading::Preloading;
use super::prepared::Prepared;
use super::start::{Caller, JobsMode, Start};
use super::{above_ranks, for_rank, for_task};
use crate::config::options::Mode;
use crate::config::setup::{Setup, SetupError};
use crate::config::site::Place;
use crate::decide::commitment::{Commitment, Fallback};
use crate::decide::outcome::Stop;
use crate::output::warning_line;
use qpguard_host::change::Change;
use qpguard_host::mark::Stage;
use qpguard_host::preloads;
use qpguard_host::sys::signals;
use qpguard_host::variables;
use qpguard_planner::launcher::Launch;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Any fault of ours lets the job run, unless other ranks count on this one.
pub fn prepare_safely(start: &Start, commitment: &Commitment) -> Result<Prepared, Stop> {
    let outcome = unnoticed(|| catch_unwind(AssertUnwindSafe(|| prepare(start, commitment))));
    outcome.unwrap_or_else(|_| after_fault(commitment))
}

/// Runs work whose children and writes must leave the program no signal.
pub fn unnoticed<T>(work: impl FnOnce() -> T) -> T {
    signals::without_raising(&[libc::SIGCHLD, libc::SIGPIPE, libc::SIGXFSZ], work)
}

fn after_fault(commitment: &Commitment) -> Result<Prepared, Stop> {
    let mut prepared = Prepared::unchanged();
    match commitment.fallback() {
        Fallback::RunUnchanged => {}
        Fallback::RunWith(agreed) => prepared
            .variables
            .extend(agreed.variables().iter().map(Change::from)),
        Fallback::Stop => return Err(Stop::Lost("an internal fault stopped the planning".into())),
    }
    prepared.warnings =
        warning_line("an internal fault stopped the planning, so this rank runs without the rest");
    Ok(prepared)
}

fn prepare(start: &Start, commitment: &Commitment) -> Result<Prepared, Stop> {
    let prepared = prepare_as_configured(start, commitment)?;
    // The site file may have changed since an earlier helper read it.
    if prepared.mode != Mode::Act && !commitment.is_free() {
        return after_fault(commitment);
    }
    Ok(prepared)
}

fn prepare_as_configured(start: &Start, commitment: &Commitment) -> Result<Prepared, Stop> {
    let users = &start.options.options;
    if start.jobs_mode.at_most() == Mode::Off {
        return Ok(switched_off(start));
    }
    if start.wraps_a_wrapper()
        && let Some(launch) = &start.launch
    {
        return Ok(handed_to_inner_wrapper(start, launch));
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
    if matches!(start.caller, Caller::Shim(_)) {
        setup.take_shims_own_options(&start.env);
        if is_cut_off_from_site(start, &setup) {
            setup.hold_back_to(Mode::Observe);
        }
    }

    let mut prepared = match &start.launch {
        _ if start.caller == Caller::Hook => for_task::prepare(start, &setup, commitment)?,
        Some(launch) => for_rank::prepare(start, launch, &setup, commitment)?,
        None => above_ranks::prepare(start, &setup)?,
    };
    if let JobsMode::Unknown(typed) = &start.jobs_mode
        && start.reports_for_job()
    {
        let name = variables::MODE;
        let warning =
            format!("{name}={typed:.60} is not off, observe or act, so it counts as observe");
        prepared.warnings.insert_str(0, &warning_line(&warning));
    }
    Ok(prepared)
}

/// Whether only a hook has switched us on, and the job's own container hides the file that it went
/// by. That may well say `observe`.
fn is_cut_off_from_site(start: &Start, setup: &Setup) -> bool {
    let is_users_wish = start.options.options.mode.is_some() || start.outer.details.has_reported;
    let hook_had_file = start.env.get(variables::HOOKED) == Some(variables::BY_SITE_FILE);
    hook_had_file && !setup.has_site_file && !is_users_wish
}

fn handed_to_inner_wrapper(start: &Start, launch: &Launch) -> Prepared {
    let details = Details {
        options: start.typed.portable_words(),
        ..start.outer.details.clone()
    };
    Prepared {
        bookkeeping: vec![details.mark(Stage::Deferred, launch, &start.env)],
        ..Prepared::unchanged()
    }
}

/// Takes back all that a hook or an outer wrapper put in.
fn switched_off(start: &Start) -> Prepared {
    let mut prepared = Prepared::unchanged();
    prepared.variables = start.outer.undo();
    prepared
        .variables
        .extend(Preloading::without_shim(start).change);
    prepared
        .bookkeeping
        .extend(outer::receipts(&[], &start.env));
    for name in [
        variables::SYSLOG,
        variables::HOOKED,
        variables::OPTIONS,
        variables::EXECUTABLE,
    ] {
        if start.env.has(name) {
            prepared.bookkeeping.push(Change::unset(name));
        }
    }
    // A site's hooks would put the shim back into the launcher's ranks.
    if start.wraps_a_launcher() {
        prepared
            .bookkeeping
            .push(Change::set(variables::MODE, "off"));
    }
    prepared
}

/// Only the user's own opt-out is still carried out.
fn despite_faulty_site_file(start: &Start, fault: &SetupError) -> Prepared {
    log::debug!("this rank runs unchanged: {fault}");
    let mut prepared = Prepared::unchanged();
    if start.options.options.no_preload == Some(true) {
        prepared
            .variables
            .extend(Preloading::without_shim(start).change);
    } else if let Some(launch) = &start.launch
        && preloads::has_shim(&start.preloads)
    {
        // The shim would only find the same.
        prepared
            .bookkeeping
            .push(Details::default().mark(Stage::Observed, launch, &start.env));
    }
    if start.reports_for_node() {
        prepared.warnings = warning_line(&fault.to_string());
    }
    prepared
}

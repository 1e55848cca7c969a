//! Prepares a task for a scheduler's hook, which does not know the task's program. As a rule the
//! task only gets the shim, which has it decided for if it starts MPI.
//!
//! The shim cannot see a static MPI start. So where the site names its stack, we decide as well. That
//! decision stands only if no wrapper or shim makes a better one.

use super::outer::Details;
use super::prepared::{Prepared, message_for_shim};
use super::start::Start;
use super::{above_ranks, for_rank};
use crate::config::setup::Setup;
use crate::decide::commitment::Commitment;
use crate::decide::outcome::Stop;
use qpguard_host::change::Change;
use qpguard_host::mark::Stage;
use qpguard_host::{preloads, variables};
use qpguard_planner::launcher::Launch;

pub fn prepare(start: &Start, setup: &Setup, commitment: &Commitment) -> Result<Prepared, Stop> {
    let mut prepared = match &start.launch {
        Some(launch) if setup.policy.stack.is_some() => decide(start, launch, setup, commitment)?,
        _ => above_ranks::prepare(start, setup)?,
    };
    if prepared.has_shim && !preloads::has_shim(&start.preloads) {
        let how = if setup.has_site_file {
            variables::BY_SITE_FILE
        } else {
            "1"
        };
        prepared
            .bookkeeping
            .push(Change::set(variables::HOOKED, how));
    }
    prepared.ask_for_record();
    prepared.leave_warnings_to_shim();
    Ok(prepared)
}

/// A task that must not start may yet be `hostname`. So the shim stops it, once it uses an adapter.
fn decide(
    start: &Start,
    launch: &Launch,
    setup: &Setup,
    commitment: &Commitment,
) -> Result<Prepared, Stop> {
    let stop = match for_rank::prepare(start, launch, setup, commitment) {
        Ok(prepared) => return Ok(prepared),
        Err(stop) => stop,
    };
    let mut prepared = above_ranks::prepare(start, setup)?;
    let refusal = message_for_shim(variables::REFUSAL, &stop.to_string());
    prepared.bookkeeping.push(refusal);
    if matches!(stop, Stop::Lost(_)) {
        // A later decision could not know what the other ranks have agreed either.
        let mark = Details::default().mark(Stage::Decided, launch, &start.env);
        prepared.bookkeeping.push(mark);
    }
    Ok(prepared)
}

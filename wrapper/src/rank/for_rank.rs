//! Prepares a rank. Its decision is made now if its MPI library is known, or if this is the last
//! chance. Otherwise it is left for the shim to ask for when MPI starts.

use super::outer::{self, Decided, Details};
use super::preloading::{self, Preloading};
use super::prepared::Prepared;
use super::start::{Caller, Start};
use crate::config::options::Mode;
use crate::config::setup::Setup;
use crate::decide::commitment::Commitment;
use crate::decide::outcome::{Decision, Stop};
use crate::decide::{self, Occasion, Presence, RankFacts};
use crate::detect;
use crate::output::warning_line;
use qpguard_host::change::Change;
use qpguard_host::helper::Moment;
use qpguard_host::mark::Stage;
use qpguard_host::variables;
use qpguard_planner::launcher::Launch;
use qpguard_planner::program::{Mpi, Program};
use qpguard_planner::text;

pub fn prepare(
    start: &Start,
    launch: &Launch,
    setup: &Setup,
    commitment: &Commitment,
) -> Result<Prepared, Stop> {
    let program = detect::program(start.subject(), &start.env);
    let setup = &*setup.for_program(&program);
    let preloading = Preloading::for_program(&program, start, setup);
    let can_defer = preloading.has_shim && start.options.can_be_read_again();

    let mut helper = None;
    if can_defer && is_worth_deferring(start, setup, &program) {
        helper = preloading::name_helper();
    }
    let occasion = if helper.is_some() {
        Occasion::TooEarly
    } else if start.caller == Caller::Shim(Moment::Psm) {
        Occasion::ContextsOnly
    } else if setup.mode() == Mode::Observe {
        Occasion::Observing
    } else if start.caller == Caller::DryRun {
        Occasion::DryRun
    } else {
        Occasion::Final(presence(start, &program, can_defer), commitment)
    };
    let decision = decide::decide(RankFacts {
        launch,
        program: &setup.policy.applied_to(program),
        env: &start.env,
        setup,
        typed: &setup.as_typed(&start.typed.options),
        agreed_before: &start.outer.details.settings,
        occasion,
    })?;

    let stage = match occasion {
        Occasion::TooEarly | Occasion::ContextsOnly => Stage::Deferred,
        _ if decision.meets_again || start.caller == Caller::Hook => {
            helper = preloading::name_helper();
            Stage::Deferred
        }
        Occasion::Observing => Stage::Observed,
        Occasion::DryRun | Occasion::Final(..) => Stage::Decided,
    };
    let mut prepared = carry_out(decision, stage, start, launch, setup);
    prepared.warnings.insert_str(0, &preloading.warning);
    prepared.variables.extend(preloading.change);
    prepared.bookkeeping.extend(helper);
    // The user put this wrapper in by hand, and the shim must not be held back from finishing its
    // work.
    if start.caller == Caller::Wrapper && start.env.has(variables::MODE) {
        prepared.bookkeeping.push(Change::unset(variables::MODE));
    }
    prepared.has_shim = preloading.has_shim;
    Ok(prepared)
}

/// Whether the shim will know the stack better than we do.
fn is_worth_deferring(start: &Start, setup: &Setup, program: &Program) -> bool {
    let is_known =
        program.mpi != Mpi::Unknown || program.links_psm() || setup.policy.stack.is_some();
    let is_before_exec = matches!(start.caller, Caller::Wrapper | Caller::Exports { .. });
    is_before_exec && !is_known && !program.may_hide_mpi
}

fn presence(start: &Start, program: &Program, can_defer: bool) -> Presence {
    let is_wrapper = start.caller == Caller::Wrapper;
    let may_be_stub = matches!(start.caller, Caller::Shim(_)) && program.mpi == Mpi::Unknown;
    Presence {
        command: start.command_fingerprint(),
        may_end_without_mpi: is_wrapper || may_be_stub,
        is_tool: start.caller == Caller::Shim(Moment::MpiTools),
        has_second_chance: is_wrapper && can_defer && !program.may_hide_mpi,
    }
}

fn carry_out(
    decision: Decision,
    stage: Stage,
    start: &Start,
    launch: &Launch,
    setup: &Setup,
) -> Prepared {
    let mode = setup.mode();
    let mut details = Details {
        options: start.typed.portable_words(),
        notices: start.outer.details.notices.clone(),
        has_reported: start.caller != Caller::Hook,
        for_record: Decided {
            settings: decision.variables(),
            is_observed: mode == Mode::Observe,
            contexts: decision.contexts,
        },
        ..Details::default()
    };
    let mut settings = Vec::new();
    if mode == Mode::Act {
        settings = decision.variables();
        details.settings = decision.job_wide;
    }
    settings.extend(setup.for_shim());

    let mut prepared = Prepared {
        mode,
        ..Prepared::default()
    };
    let preface = if mode == Mode::Observe {
        "observing only, so nothing is changed: "
    } else {
        ""
    };
    for notice in &decision.notices {
        let line = warning_line(&format!("{preface}{notice}"));
        let fingerprint = text::fingerprint(line.as_bytes());
        if !details.notices.contains(&fingerprint) {
            // What a hook says is printed only if no later decision takes its place.
            if start.caller != Caller::Hook {
                details.notices.push(fingerprint);
            }
            prepared.warnings += &line;
        }
    }
    prepared.warnings.extend(decision.failure);
    prepared.variables = start.outer.undo();
    prepared.variables.extend(settings.iter().map(Change::from));
    prepared
        .bookkeeping
        .push(details.mark(stage, launch, &start.env));
    prepared
        .bookkeeping
        .extend(outer::receipts(&settings, &start.env));
    prepared
}

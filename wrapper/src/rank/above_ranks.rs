//! Prepares a process that is no rank, but may start some: a launcher, a solver's launch script or
//! a batch script. It gets the shim and the options, for its ranks to inherit.

use super::outer;
use super::preloading::{self, Preloading};
use super::prepared::Prepared;
use super::start::Start;
use crate::config::options::Mode;
use crate::config::setup::Setup;
use crate::decide::outcome::Stop;
use crate::detect;
use crate::forward::{self, Forwarded, Rewritten};
use crate::output::warning_line;
use qpguard_host::change::Change;
use qpguard_host::preloads;
use qpguard_host::variables;
use qpguard_planner::env::Variable;

pub fn prepare(start: &Start, setup: &Setup) -> Result<Prepared, Stop> {
    log::debug!("no launcher's variables describe a job, so nothing is planned here");
    let program = detect::program(start.subject(), &start.env);
    let preloading = Preloading::for_program(&program, start, setup);

    let mut settings = setup.for_shim();
    if setup.options.spreads() && setup.mode() == Mode::Act {
        settings.push(Variable::new(variables::ROUTE, "spread"));
    }
    let mut prepared = Prepared {
        mode: setup.mode(),
        has_shim: preloading.has_shim,
        warnings: preloading.warning,
        variables: start.outer.undo(),
        bookkeeping: Vec::from_iter(outer::receipts(&settings, &start.env)),
    };
    prepared.variables.extend(settings.iter().map(Change::from));
    prepared.variables.extend(preloading.change);

    let words = options_for_ranks(start)?;
    if !words.is_empty() {
        prepared.bookkeeping.push(outer::write_options(&words));
    }
    let helper = if prepared.has_shim {
        preloading::name_helper()
    } else {
        None
    };
    if helper.is_none() && start.wraps_a_launcher() {
        prepared.warnings += &warning_line(
            "qpguard reaches a launcher's ranks only through its shim, and only if no other user \
             can replace its files. Put qpguard after the launcher instead",
        );
    }
    prepared.bookkeeping.extend(helper);
    Ok(prepared)
}

/// Without those that name a pipe, which we have read to its end.
fn options_for_ranks(start: &Start) -> Result<Vec<String>, Stop> {
    let mut words = start.options.portable_words();
    if start.options.can_be_read_again() {
        return Ok(words);
    }
    if start.wraps_a_launcher() {
        return Err(Stop::Usage(
            "the ranks cannot read a pipe of ours; name a file".into(),
        ));
    }
    words.retain(|word| !word.starts_with("--config=") && !word.starts_with("--devinfo="));
    Ok(words)
}

/// The launcher's command line, changed so that what was prepared reaches every rank.
pub fn forward_to_ranks(start: &Start, prepared: &Prepared) -> Rewritten {
    let changes = prepared.all_changes();
    let value_of = |name: &str| match changes.iter().rfind(|change| change.name == name) {
        Some(change) => Some(change.value.as_ref()?.to_string_lossy().into_owned()),
        None => start.env.get(name).map(str::to_owned),
    };
    let mut forwarded = Forwarded::default();
    if prepared.has_shim
        && let Some(list) = value_of(preloads::VARIABLE)
    {
        forwarded.shim = preloads::shim_in(list.as_ref());
        forwarded
            .variables
            .push(Variable::new(preloads::VARIABLE, list));
    }
    for name in variables::FOR_EVERY_RANK {
        if let Some(value) = value_of(name) {
            forwarded.variables.push(Variable::new(name, value));
        }
    }
    forward::rewrite(&start.command, forwarded, &start.env)
}

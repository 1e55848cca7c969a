//! Prepares a process that is no rank, but may start some: a launcher, a solver's launch script or
//! a batch script. It gets the shim and the options, for its ranks to inherit.

use super::changes::Change;
use super::outer;
use super::preloading::{self, Preloading};
use super::prepared::Prepared;
use super::start::Start;
use crate::config::options::Mode;
use crate::config::setup::Setup;
use crate::decide::outcome::Stop;
use crate::detect;
use crate::forward::{self, Cargo, Rewritten};
use crate::output::warning_line;
use qpguard_host::preloads;
use qpguard_host::variables;
use qpguard_planner::env::Variable;

pub fn prepare(start: &Start, setup: &Setup) -> Result<Prepared, Stop> {
    log::debug!("no launcher's variables describe a job, so nothing is planned here");
    let refuses_preload = detect::program(start.subject(), &start.env).refuses_preload;
    let preloading = if setup.options.no_preload == Some(true) || refuses_preload {
        Preloading::without_shim(start)
    } else {
        Preloading::with_shim(start)
    };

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

    let mut words = start.options.portable_words();
    if !start.options.can_be_read_again() {
        if start.wraps_a_launcher() {
            return Err(Stop::Usage(
                "the ranks cannot read a pipe of ours; name a file".into(),
            ));
        }
        words.retain(|word| !word.starts_with("--config=") && !word.starts_with("--devinfo="));
    }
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

/// The launcher's command line, changed so that what was prepared reaches every rank.
pub fn forward_to_ranks(start: &Start, prepared: &Prepared) -> Rewritten {
    let mut variables = Vec::new();
    let changes = prepared.all_changes();
    let value_of = |name: &str| match changes.iter().rfind(|change| change.name == name) {
        Some(change) => Some(change.value.as_ref()?.to_string_lossy().into_owned()),
        None => start.env.get(name).map(str::to_owned),
    };
    let preloads = if prepared.has_shim {
        value_of(preloads::VARIABLE)
    } else {
        None
    };
    variables.extend(
        preloads
            .iter()
            .map(|value| Variable::new(preloads::VARIABLE, value)),
    );
    for name in variables::FOR_EVERY_RANK {
        variables.extend(value_of(name).map(|value| Variable::new(name, value)));
    }
    let shim = preloads.and_then(|preloads| preloads::shim_in(preloads.as_ref()));
    forward::rewrite(&start.command, Cargo { variables, shim }, &start.env)
}

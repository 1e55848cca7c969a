//! Puts the shim into a rank, or takes it out, and tells it where its helper is.

use super::start::{Caller, Start};
use crate::config::options::Mode;
use crate::config::setup::Setup;
use crate::output::warning_line;
use crate::preload::shim_file::{self, Unusable};
use crate::preload::trust;
use qpguard_host::change::Change;
use qpguard_host::preloads;
use qpguard_host::{identity, variables};
use qpguard_planner::program::Program;

#[derive(Default)]
pub struct Preloading {
    /// To LD_PRELOAD.
    pub change: Option<Change>,
    /// Whether the program will start with the shim.
    pub has_shim: bool,
    /// A whole line, or nothing.
    pub warning: String,
}

impl Preloading {
    pub fn for_program(program: &Program, start: &Start, setup: &Setup) -> Self {
        if setup.options.no_preload == Some(true) || program.refuses_preload {
            return Self::without_shim(start);
        }
        Self::with_shim(start)
    }

    pub fn without_shim(start: &Start) -> Self {
        let mut preloading = Self::default();
        // Under QPGUARD_MODE=off the shim has taken itself out of our list, but not out of that of
        // the task which we export to.
        let may_have_left = start.jobs_mode.at_most() == Mode::Off
            && std::env::var_os(preloads::VARIABLE).is_some();
        if preloads::has_shim(&start.preloads) || may_have_left {
            let others = preloads::without_shim(&start.preloads);
            preloading.change = Some(Change {
                name: preloads::VARIABLE.into(),
                value: others,
            });
        }
        preloading
    }

    fn with_shim(start: &Start) -> Self {
        let has_shim =
            preloads::has_shim(&start.preloads) || matches!(start.caller, Caller::Shim(_));
        if has_shim || preloads::has_address_sanitizer(&start.preloads) {
            return Self {
                has_shim,
                ..Self::default()
            };
        }
        // Hydra copies a batch script's variables to every node, where a copy that we unpacked may
        // not exist.
        let found = if start.is_above_the_ranks() {
            shim_file::installed().map_err(|reason| vec![reason])
        } else {
            shim_file::installed_or_unpacked().map(Some)
        };
        let mut preloading = Self::default();
        match found {
            Ok(Some(shim)) => {
                preloading.change = Some(Change::set(
                    preloads::VARIABLE,
                    preloads::with_shim(&start.preloads, &shim),
                ));
                preloading.has_shim = true;
            }
            Ok(None) => log::debug!("no shim is installed"),
            Err(reasons) if start.reports_for_node() => {
                preloading.warning = no_shim_warning(&reasons)
            }
            Err(reasons) => log::debug!("the shim is not preloaded: {reasons:?}"),
        }
        preloading
    }
}

/// Names our own executable as the shim's helper. None if that is not safe.
pub fn name_helper() -> Option<Change> {
    match trust::check(&std::env::current_exe().ok()?) {
        Ok(path) => Some(Change::set(variables::EXECUTABLE, path)),
        Err(reason) => {
            log::debug!("the shim cannot run this executable: {reason}");
            None
        }
    }
}

fn no_shim_warning(reasons: &[Unusable]) -> String {
    let mut reasons: Vec<String> = reasons.iter().map(Unusable::to_string).collect();
    reasons.dedup();
    warning_line(&format!(
        "node {} has no safe place for the shim, so the job runs without it: {}. \
         Set XDG_CACHE_HOME to a folder of your own outside /tmp, or give --no-preload",
        identity::host_name(),
        reasons.join("; ")
    ))
}

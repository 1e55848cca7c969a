//! The wrapper.

use crate::cli::{Run, WRAPPER_FAILED};
use crate::exec;
use crate::options::Mode;
use crate::prepare::{Purpose, prepare_safely};
use qpguard_node::env::Env;
use qpguard_node::{pmi, sys, text};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub fn run(run: &Run, purpose: Purpose) -> u8 {
    let mut prepared = match prepare_safely(run, purpose) {
        Ok(prepared) => prepared,
        Err(stop) => {
            stop.tell(&Env::current());
            return WRAPPER_FAILED;
        }
    };
    sys::say(&prepared.speech);
    if run.dry_run {
        prepared.hydra.iter_mut().for_each(pmi::Proxy::finalize);
        let lines = prepared.variables.iter().filter_map(|(name, value)| {
            Some(format!(
                "{name}={}\n",
                text::printable(&value.as_ref()?.to_string_lossy())
            ))
        });
        return super::print(&lines.collect::<String>(), 0);
    }
    if prepared.mode == Mode::Act {
        let memlock = getrlimit(Resource::Memlock);
        let _ = setrlimit(
            Resource::Memlock,
            Rlimit {
                current: memlock.maximum,
                ..memlock
            },
        );
    }
    exec::exec(
        prepared.file.as_ref().unwrap_or(&run.command[0]),
        &run.command,
        &[prepared.variables, prepared.bookkeeping].concat(),
    )
}

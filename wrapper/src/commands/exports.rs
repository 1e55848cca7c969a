//! `qpguard exports`: what the wrapper would set, for a scheduler's hook or for preloading by hand.

use crate::cli::{ExportsArguments, Format};
use crate::config::options::Mode;
use crate::decide::commitment::Commitment;
use crate::decide::outcome::Stop;
use crate::rank::prepare;
use crate::rank::start::{Caller, Start};
use crate::{exit, output, quote};
use qpguard_host::change::Change;
use qpguard_host::slurm;
use qpguard_host::sys::stderr;

pub fn exports(arguments: &ExportsArguments) -> u8 {
    let format = arguments.format;
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_in_batch_job = is_set("SLURM_JOB_ID") || is_set("SGE_JOB_SPOOL_DIR");
    let start = Start::read(
        Caller::Exports { is_in_batch_job },
        &arguments.options,
        &arguments.command,
    );
    let mut prepared = match prepare::prepare_safely(&start, &Commitment::of_the_rank_itself()) {
        Ok(prepared) => prepared,
        Err(stop) => return report(&stop, format),
    };

    if is_in_batch_job && prepared.mode != Mode::Off {
        prepared.ask_for_record();
    }
    if format == Format::Slurm {
        prepared.leave_warnings_to_shim();
    }
    stderr::write(&prepared.warnings);
    let mut lines: String = prepared
        .all_changes()
        .iter()
        .filter_map(|change| line(change, format))
        .collect();
    if prepared.mode == Mode::Act {
        lines += &raise_memlock(format);
    }
    output::print(&lines, exit::SUCCESS)
}

fn report(stop: &Stop, format: Format) -> u8 {
    let message = stop.to_string();
    stderr::write(&message);
    let mut lines = String::new();
    if format == Format::Slurm {
        // Slurm shows a TaskProlog's `print` lines and drops its stderr.
        lines.extend(message.lines().map(|line| format!("print {line}\n")));
    }
    match stop {
        Stop::Strict { .. } | Stop::Lost(_) => output::print(&lines, exit::WRAPPER_FAILED),
        Stop::Usage(_) => output::print(&lines, exit::USAGE),
    }
}

/// The line that raises the soft limit on locked memory to the hard one.
fn raise_memlock(format: Format) -> String {
    match format {
        Format::Slurm => slurm::line(&slurm::raised_memlock()).unwrap_or_default(),
        Format::Sh => "ulimit -S -l \"$(ulimit -H -l)\" 2>/dev/null || :;\n".into(),
        Format::Csh => String::new(),
    }
}

/// None for a change that the reader could not take whole.
fn line(change: &Change, format: Format) -> Option<String> {
    let name = &change.name;
    if !name
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || character == '_')
    {
        return None;
    }
    match (format, &change.value) {
        (Format::Slurm, _) => slurm::line(change),
        (Format::Sh, None) => Some(format!("unset {name};\n")),
        (Format::Csh, None) => Some(format!("unsetenv {name};\n")),
        (Format::Sh, Some(value)) => {
            Some(format!("export {name}={};\n", quote::sh(value.to_str()?)))
        }
        (Format::Csh, Some(value)) => {
            let value = value.to_str()?;
            if value.contains(['\n', '\r']) {
                log::debug!("{name} is left out, since its value has several lines");
                return None;
            }
            Some(format!("setenv {name} {};\n", quote::csh(value)))
        }
    }
}

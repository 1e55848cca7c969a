//! `qpguard exports`: what the wrapper would set, for a scheduler's hook or for preloading by hand.

use crate::cli::{ExportsArguments, Format, Run, USAGE, WRAPPER_FAILED};
use crate::decision::Stop;
use crate::exec::Changes;
use crate::options::Mode;
use crate::prepare::{Purpose, prepare_safely};
use crate::{fork_agent, quote};
use qpguard_node::env::{Env, NOTICE, RECORD};
use rustix::process::{Resource, getrlimit};

pub fn exports(arguments: ExportsArguments) -> u8 {
    let ExportsArguments {
        format,
        options,
        command,
    } = arguments;
    let env = Env::current();
    let is_in_batch_job = env.has("SLURM_JOB_ID") || env.has("SGE_JOB_SPOOL_DIR");
    let run = Run {
        options,
        command,
        ..Run::default()
    };
    let prepared = match prepare_safely(&run, Purpose::Export { is_in_batch_job }) {
        Ok(prepared) => prepared,
        Err(Stop { message, is_strict }) => {
            // Slurm shows a TaskProlog's `print` lines and drops its stderr.
            let lines = message
                .lines()
                .filter(|_| format == Format::Slurm)
                .map(|line| format!("print {line}\n"));
            qpguard_node::sys::say(&message);
            return super::print(
                &lines.collect::<String>(),
                if is_strict { WRAPPER_FAILED } else { USAGE },
            );
        }
    };

    let mut changes = [prepared.variables, prepared.bookkeeping].concat();
    if is_in_batch_job && prepared.mode != Mode::Off {
        changes.push((RECORD.into(), Some("1".into())));
        if !prepared.has_own_fork_agent {
            changes.extend(fork_agent::add(&env));
        }
    }
    if format == Format::Slurm && prepared.has_shim && !prepared.speech.is_empty() {
        // A TaskProlog's stdout is the job's, so the shim says these on the task's stderr as it starts.
        changes.push((
            NOTICE.into(),
            Some(prepared.speech.replace('\n', "\t").into()),
        ));
    } else {
        qpguard_node::sys::say(&prepared.speech);
    }
    let mut output = lines(&changes, format);
    if prepared.mode == Mode::Act {
        output += &raise_memlock(format);
    }
    super::print(&output, 0)
}

/// The line that raises the soft limit on locked memory to the hard one.
fn raise_memlock(format: Format) -> String {
    match format {
        // Slurm sets the task's soft limit from this variable. The `U` makes it do so under any slurm.conf.
        Format::Slurm => {
            let hard = getrlimit(Resource::Memlock)
                .maximum
                .unwrap_or(libc::RLIM_INFINITY);
            format!("export SLURM_RLIMIT_MEMLOCK=U{hard}\n")
        }
        Format::Sh => "ulimit -S -l \"$(ulimit -H -l)\" 2>/dev/null || :;\n".into(),
        Format::Csh => String::new(),
    }
}

/// A value that the reader cannot take whole is left out.
fn lines(changes: &Changes, format: Format) -> String {
    let line = |(name, value): &(String, Option<std::ffi::OsString>)| {
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some(value) = value else {
            return is_name.then(|| {
                format!(
                    "{} {name}{}\n",
                    if format == Format::Csh {
                        "unsetenv"
                    } else {
                        "unset"
                    },
                    if format == Format::Slurm { "" } else { ";" }
                )
            });
        };
        let value = value
            .to_str()
            .filter(|value| is_name && (format == Format::Sh || !value.contains(['\n', '\r'])))?;
        Some(match format {
            Format::Sh => format!("export {name}={};\n", quote::sh(value)),
            Format::Csh => format!("setenv {name} {};\n", quote::csh(value)),
            Format::Slurm => format!("export {name}={value}\n"),
        })
    };
    changes.iter().filter_map(line).collect()
}

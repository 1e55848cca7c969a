//! `qpguard exports`: what the wrapper would set, for a scheduler's hook or for preloading by hand.

use super::run::{self, Prepared, Purpose};
use crate::cli::{ExportsArguments, Format, Run, USAGE, WRAPPER_FAILED};
use crate::decision::Stop;
use crate::exec::Changes;
use crate::options::Mode;
use crate::quote;
use clap::ValueEnum;
use qpguard_node::env::{Env, NOTICE, RECORD};
use std::path::PathBuf;

/// For Open MPI to 4.1, and for 5.
const FORK_AGENTS: [&str; 2] = ["OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"];

pub fn exports(arguments: ExportsArguments) -> u8 {
    let ExportsArguments { format, mut options, command } = arguments;
    let env = Env::current();
    // A job may opt out, but may not switch on what the site has switched off.
    let opt_out =
        env.get("QPGUARD_MODE").and_then(|mode| Mode::from_str(mode, true).ok()).filter(|mode| *mode != Mode::Act);
    options.mode_at_most = opt_out;
    let is_in_batch_job = env.has("SLURM_JOB_ID") || env.has("SGE_JOB_SPOOL_DIR");
    let run = Run { options, command, ..Run::default() };
    let mut prepared = match run::prepare_safely(&run, Purpose::Export { is_in_batch_job }) {
        Ok(prepared) => prepared,
        Err(Stop { message, is_strict }) => {
            // Slurm shows a TaskProlog's `print` lines and drops its stderr.
            let lines = message.lines().filter(|_| format == Format::Slurm).map(|line| format!("print {line}\n"));
            qpguard_node::sys::say(&message);
            return super::print(&lines.collect::<String>(), if is_strict { WRAPPER_FAILED } else { USAGE });
        }
    };

    let mut changes = [std::mem::take(&mut prepared.variables), std::mem::take(&mut prepared.bookkeeping)].concat();
    if is_in_batch_job && prepared.mode != Mode::Off {
        changes.push((RECORD.into(), Some("1".into())));
        if !prepared.has_own_fork_agent
            && let Some(agent) = fork_agent()
        {
            let unset = FORK_AGENTS.into_iter().filter(|name| !env.has(name));
            changes.extend(unset.map(|name| (name.into(), Some(agent.as_str().into()))));
        }
    }
    match format {
        // Its stdout is the job's, so the shim says these on the task's stderr as it starts.
        Format::Slurm if !prepared.speech.is_empty() => {
            changes.push((NOTICE.into(), Some(prepared.speech.replace('\n', "\t").into())))
        }
        _ => qpguard_node::sys::say(&prepared.speech),
    }
    super::print(&(lines(&changes, format) + memlock_line(&prepared, format)), 0)
}

fn memlock_line(prepared: &Prepared, format: Format) -> &'static str {
    match format {
        _ if prepared.mode != Mode::Act => "",
        // Without this variable, the task keeps slurmd's limit and not the one from where it was submitted.
        Format::Slurm => "unset SLURM_RLIMIT_MEMLOCK\n",
        Format::Sh => "ulimit -S -l \"$(ulimit -H -l)\" 2>/dev/null || :;\n",
        Format::Csh => "",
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
                    if format == Format::Csh { "unsetenv" } else { "unset" },
                    if format == Format::Slurm { "" } else { ";" }
                )
            });
        };
        let value =
            value.to_str().filter(|value| is_name && (format == Format::Sh || !value.contains(['\n', '\r'])))?;
        Some(match format {
            Format::Sh => format!("export {name}={};\n", quote::sh(value)),
            Format::Csh => format!("setenv {name} {};\n", quote::csh(value)),
            Format::Slurm => format!("export {name}={value}\n"),
        })
    };
    changes.iter().filter_map(line).collect()
}

/// None unless the agent is installed under a path that survives Open MPI's splitting and a remote shell.
fn fork_agent() -> Option<String> {
    let executable = std::env::current_exe().ok()?;
    let beside = |path| executable.parent()?.join(path).canonicalize().ok();
    let agent: PathBuf = beside("../share/qpguard/fork-agent").or_else(|| beside("../../scripts/fork-agent"))?;
    let plain = |path: &PathBuf| path.to_str().filter(|path| quote::sh(path) == *path).map(str::to_owned);
    Some(format!("/bin/bash -p {} {}", plain(&agent)?, plain(&executable)?))
        .filter(|_| std::path::Path::new("/bin/bash").exists())
}

//! Which job and rank this process is, and on which node.

use crate::sys::file;
use crate::{launch, process};
use qpguard_planner::env::Env;
use qpguard_planner::launcher::Launcher;
use qpguard_planner::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    /// The same in all of a job's ranks on a node, and fit for a file name.
    pub job: String,
    pub rank: Option<u32>,
    /// The scheduler's job number.
    pub batch_job: Option<u64>,
    /// Without a launcher the "job" is the process group, whose name the next command may share.
    pub is_launched: bool,
}

impl Identity {
    pub fn of(env: &Env) -> Self {
        let launcher = launch::launcher(env);
        let launch_name = launcher.and_then(|launcher| launch_name(launcher, env));
        let is_launched = launch_name.is_some();
        let mut job = launch_name.unwrap_or_else(|| format!("group-{}", process::group()));
        let batch_job = batch_job(env);
        if let Some(number) = batch_job {
            job = batch_job_prefix(number) + &job;
        }
        Self {
            job,
            rank: launcher.and_then(|launcher| launcher.rank(env)),
            batch_job,
            is_launched,
        }
    }
}

/// The scheduler's job number.
pub fn batch_job(env: &Env) -> Option<u64> {
    env.parse("SLURM_JOB_ID").or_else(|| env.parse("JOB_ID"))
}

/// How the names of all of a batch job's launches begin.
pub fn batch_job_prefix(batch_job: u64) -> String {
    format!("{batch_job}-")
}

fn launch_name(launcher: &Launcher, env: &Env) -> Option<String> {
    let id = match launcher.id(env) {
        Some(id) => id,
        None => process::daemon()?.id(),
    };
    Some(format!(
        "{}-{:016x}",
        launcher.name,
        text::fingerprint(id.as_bytes())
    ))
}

pub fn host_name() -> String {
    text::printable(&rustix::system::uname().nodename().to_string_lossy())
}

pub fn boot_id() -> Option<String> {
    file::read("/proc/sys/kernel/random/boot_id")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job_of(step: &str, rank: &str) -> String {
        let env = Env::from_iter([
            ("SLURM_STEP_NUM_TASKS", "2"),
            ("SLURM_JOB_ID", "../7"),
            ("SLURM_STEP_ID", step),
            ("SLURM_PROCID", rank),
        ]);
        Identity::of(&env).job
    }

    #[test]
    fn ranks_share_a_job_and_steps_do_not() {
        assert_eq!(job_of("0", "0"), job_of("0", "1"));
        assert_ne!(job_of("0", "0"), job_of("1", "0"));
        assert!(!job_of("0", "0").contains(['/', '.']));
    }
}

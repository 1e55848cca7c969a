//! The epilog of Slurm and of Grid Engine: delivers the records that the job could not, and removes
//! its files on this node.
#![forbid(unsafe_code)]

use qpguard_hooks::logged;
use qpguard_host::folder::own_uid;
use std::env::var;

fn main() {
    // Grid Engine runs it as the job's user, and Slurm as root.
    if let Ok(job) = var("JOB_ID") {
        clean_up(&job, &own_uid().to_string());
    } else if let (Ok(job), Ok(user)) = (var("SLURM_JOB_ID"), var("SLURM_JOB_UID")) {
        clean_up(&job, &user);
    }
}

fn clean_up(job: &str, user: &str) {
    logged::run(&["hook", "epilog", "--job", job, "--user", user]);
}

//! The fork agent: a command through which Open MPI's mpirun starts each rank. The schedulers'
//! hooks name ours.

use super::changes::Change;
use crate::preload::trust;
use crate::quote;
use qpguard_planner::env::Env;
use std::path::Path;

/// For Open MPI to 4.1, and for 5.
const VARIABLES: [&str; 2] = ["OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"];
const SHELL: &str = "/bin/bash";

/// Names our agent, except where the job has its own.
pub fn add(env: &Env) -> Vec<Change> {
    let Some(command) = command() else {
        return Vec::new();
    };
    let unset = VARIABLES.into_iter().filter(|name| !env.has(name));
    unset.map(|name| Change::set(name, &command)).collect()
}

/// Takes back an agent of ours that the job has inherited.
pub fn remove(env: &Env) -> Vec<Change> {
    let is_ours = |command: &str| command.contains("/fork-agent ") && command.ends_with("/qpguard");
    let ours = VARIABLES
        .into_iter()
        .filter(|name| env.get(name).is_some_and(is_ours));
    ours.map(Change::unset).collect()
}

fn command() -> Option<String> {
    let executable = std::env::current_exe().ok()?;
    let beside = executable.parent()?;
    let agent = word(&beside.join("../share/qpguard/fork-agent"))
        .or_else(|| word(&beside.join("../../scripts/fork-agent")))?;
    if !Path::new(SHELL).exists() {
        return None;
    }
    Some(format!("{SHELL} -p {agent} {}", word(&executable)?))
}

/// None unless the path is safe on every node, and survives Open MPI's splitting and a remote
/// shell.
fn word(path: &Path) -> Option<String> {
    let path = trust::check(path)
        .ok()?
        .into_os_string()
        .into_string()
        .ok()?;
    (quote::sh(&path) == path).then_some(path)
}

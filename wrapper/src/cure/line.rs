//! A cure as a command that its user can paste.

use super::trial::{FailedJob, Trial};
use crate::config::options::Mode;
use crate::quote;
use qpguard_planner::nccl::NcclPlan;
use qpguard_planner::text::plural;
use std::ffi::OsString;

pub fn for_mpi(job: &FailedJob, trial: &Trial) -> String {
    let launcher = job.launch.launcher;
    let mut words = vec![launcher.command(job.launch.job.ranks, trial.ranks_per_node)];
    if !trial.variables.is_empty() {
        words.push("env".into());
        words.extend(trial.variables.iter().map(ToString::to_string));
    }
    words.push("qpguard".into());
    words.extend(
        options(job, trial)
            .iter()
            .map(|word| quote::sh_argument(word)),
    );
    words.push(program(&job.start.command));
    let command = format!(
        "`{}`, keeping the launcher's other options",
        words.join(" ")
    );
    if let Some(ranks) = trial.ranks_per_node {
        return format!(
            "run at most {} on each node, with {command}",
            plural(ranks, "rank")
        );
    }
    if trial.may_fall_short {
        return format!(
            "run the job as {command}; if that is not enough, run fewer ranks on each node"
        );
    }
    format!("run the job as {command}")
}

/// None if all of NCCL's settings are at their lowest.
pub fn for_nccl(plan: &NcclPlan) -> Option<String> {
    let cut = plan.cuts.first()?;
    Some(format!(
        "set `{}` for every rank; it {}",
        cut.settings, cut.effect
    ))
}

/// The job's own, with the trial's in place of those of the same name.
fn options(job: &FailedJob, trial: &Trial) -> Vec<String> {
    let mut added = trial.options.clone();
    if let Some(setup) = job.setup(trial) {
        if setup.mode() != Mode::Act {
            added.insert(0, "--mode=act".into());
        }
        if setup.policy.peers.is_some() {
            added.push(format!("--peers={}", job.launch.job.ranks));
        }
    }
    let name = |word: &str| word.split('=').next().unwrap_or_default().to_owned();
    let mut all = Vec::new();
    for word in job.start.options.words.iter().rev() {
        let word = word.to_string_lossy().into_owned();
        // The last word for an option counts.
        if !all
            .iter()
            .chain(&added)
            .any(|later| name(later) == name(&word))
        {
            all.insert(0, word);
        }
    }
    all.extend(added);
    all
}

/// With its arguments, unless they would bury the rest.
fn program(command: &[OsString]) -> String {
    const LONGEST: usize = 200;
    let words: Vec<String> = command
        .iter()
        .map(|word| quote::sh_argument(&word.to_string_lossy()))
        .collect();
    let whole = words.join(" ");
    match words.first() {
        Some(name) if whole.len() > LONGEST => format!("{name} ..."),
        Some(_) => whole,
        None => "./app".into(),
    }
}

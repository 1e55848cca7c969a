//! Makes wrapping twice equal wrapping once, as when a site's hook and the user both put qpguard
//! in.
//!
//! The inner wrapper takes back what the outer one set and plans afresh, with the options of both.

use super::changes::Change;
use qpguard_host::variables::WRAPPED;
use qpguard_planner::env::{Env, SET_BY_US, Variable};
use qpguard_planner::launcher::Launch;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// What a wrapper leaves in the environment of the rank that it wrapped.
#[derive(Default, Deserialize, Serialize)]
pub struct Mark {
    /// A nested launch inherits the mark, and can tell by this that it is another rank's.
    rank: String,
    /// Whether the wrapper planned, and so has printed its notices already.
    pub has_planned: bool,
    options: Vec<String>,
}

impl Mark {
    pub fn new(launch: &Launch, has_planned: bool, options: &[OsString]) -> Self {
        let options = options
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        Self {
            rank: name_rank(launch),
            has_planned,
            options: options.collect(),
        }
    }

    /// None unless there is one for this very rank.
    fn read(env: &Env, launch: &Launch) -> Option<Self> {
        let mark: Self = serde_json::from_str(env.get(WRAPPED)?).ok()?;
        if mark.rank != name_rank(launch) {
            return None;
        }
        Some(mark)
    }

    pub fn options(&self) -> Vec<OsString> {
        self.options.iter().map(OsString::from).collect()
    }

    pub fn change(&self) -> Change {
        Change::set(WRAPPED, serde_json::json!(self).to_string())
    }
}

fn name_rank(launch: &Launch) -> String {
    format!(
        "{} {:?}/{}",
        launch.launcher.name, launch.placement.rank, launch.job.ranks
    )
}

/// What an earlier qpguard did to this environment.
pub struct Outer {
    /// Empty unless it wrapped this same rank.
    pub mark: Mark,
    pub variables: Vec<Variable>,
}

impl Outer {
    /// Also removes from `env` what the outer wrapper set.
    pub fn take(env: &mut Env, launch: Option<&Launch>) -> Self {
        let variables = env.set_by_us();
        for variable in &variables {
            env.remove(&variable.name);
        }
        let mark = launch.and_then(|launch| Mark::read(env, launch));
        Self {
            mark: mark.unwrap_or_default(),
            variables,
        }
    }

    /// The changes that take back what the outer wrapper set.
    pub fn undo(&self) -> Vec<Change> {
        self.variables
            .iter()
            .map(|variable| Change::unset(&variable.name))
            .collect()
    }
}

/// Records those of `variables` that `env` lacks, for an inner wrapper to take back.
pub fn receipts(variables: &[Variable], env: &Env) -> Option<Change> {
    let added = variables.iter().filter(|variable| !env.has(&variable.name));
    let receipts: Vec<String> = added.map(Variable::receipt).collect();
    if !receipts.is_empty() {
        return Some(Change::set(SET_BY_US, receipts.join(",")));
    }
    if env.has(SET_BY_US) {
        return Some(Change::unset(SET_BY_US));
    }
    None
}

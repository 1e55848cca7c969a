//! What `plan` finds, for people and for programs, and the pieces that its reports share.

use crate::cli::PlanArguments;
use crate::config::setup::SetupError;
use crate::quote;
use qpguard_planner::amounts::{Amounts, if_limited};
use qpguard_planner::env::Variable;
use qpguard_records::runs::Refusal;
use serde_json::{Value, json};
use std::ffi::OsString;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Fits,
    Changed,
    DoesNotFit,
    Unknown,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fits => "fits",
            Self::Changed => "changed",
            Self::DoesNotFit => "does-not-fit",
            Self::Unknown => "unknown",
        }
    }
}

pub struct Answer {
    pub verdict: Verdict,
    pub text: String,
    pub json: Value,
    /// What the wrapper would set.
    pub variables: Vec<Variable>,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    InUsersFile(SetupError),
    #[error("{0}; --config /dev/null does without the file")]
    InSitesFile(SetupError),
    #[error("--nodes is above --ranks")]
    MoreNodesThanRanks,
    #[error("give --nodes or --ranks-per-node")]
    NoLayout,
    #[error("{}: no such program", .0.to_string_lossy())]
    NoSuchProgram(OsString),
    #[error("give --stack NAME, or the program after `--`")]
    NoStack,
    #[error("{0}")]
    MissingTransport(String),
    #[error("no usable adapter here has hardware contexts: give --contexts N and --cores N")]
    NoContexts,
    #[error("give --cores N, the cores of a node")]
    NoCores,
    #[error("no record could be read")]
    UnreadableRecords,
    #[error("the runs did not use {0}; record some with --transport {0}")]
    OtherTransport(&'static str),
    #[error(transparent)]
    UnfitRecords(#[from] Refusal),
}

pub fn variables_as_json(variables: &[Variable]) -> Value {
    variables
        .iter()
        .map(|variable| (variable.name.as_str(), variable.value.as_str()))
        .collect()
}

pub fn limits_as_json(limits: Amounts) -> Value {
    let mut json = json!({"qps": limits.qps, "memory_bytes": if_limited(limits.memory)});
    if let Some(bytes) = if_limited(limits.locked) {
        json["memlock_bytes"] = bytes.into();
    }
    json
}

/// That of a node with `local_ranks`.
pub fn demand_as_json(
    qps: Option<u64>,
    memory: Option<u64>,
    uars: Option<u64>,
    local_ranks: u64,
) -> Value {
    json!({
        "qps_per_node": qps,
        "memory_bytes_per_node": memory,
        "memory_bytes_per_rank": memory.map(|bytes| bytes / local_ranks),
        "uars_per_node": uars,
    })
}

/// The wrapper with `options`, and the program if we know it.
pub fn line_to_paste(arguments: &PlanArguments, options: &[String]) -> String {
    let mut line = format!("mpirun -n {} qpguard", arguments.ranks);
    for option in options {
        line += &format!(" {}", quote::sh_argument(option));
    }
    for word in &arguments.command {
        line += &format!(" {}", quote::sh_argument(&word.to_string_lossy()));
    }
    if arguments.command.is_empty() {
        line += " ./app";
    }
    line
}

pub fn row(label: &str, content: &str) -> String {
    format!("  {label:<12}{content}\n")
}

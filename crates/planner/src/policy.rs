//! What the options ask of the planner, besides the limits.

use crate::program::Program;
use crate::stack::NamedStack;
use crate::transport::Transport;
use serde::{Deserialize, Serialize};

/// An option's value, and who gave it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Wanted<T> {
    pub value: T,
    /// Whether the user typed it. That outranks the user's other settings; the site file does not.
    pub is_explicit: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Policy {
    pub stack: Option<NamedStack>,
    /// Never `Auto`.
    pub transport: Option<Wanted<Transport>>,
    /// Whether the user typed `--max-memory`.
    pub memory_budget_is_explicit: bool,
    pub ranks_per_node: Option<u64>,
    /// The most other ranks that each talks to.
    pub peers: Option<u64>,
    pub ranks_per_context: Option<Wanted<u64>>,
    /// `--spawn`.
    pub spawns: bool,
}

impl Policy {
    /// The program as `--stack` describes it.
    pub fn applied_to(&self, program: Program) -> Program {
        match self.stack {
            Some(named) => named.applied_to(program),
            None => program,
        }
    }

    pub fn has_explicit_transport(&self) -> bool {
        self.transport.is_some_and(|wanted| wanted.is_explicit)
    }
}

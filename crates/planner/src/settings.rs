//! The two kinds of setting that qpguard makes. They have separate types, so that a fact about one
//! node cannot reach a job-wide choice by accident.

use crate::env::Variable;
use serde::{Deserialize, Serialize};

/// Variables that must be the same on every rank, such as a transport or openib's receive queues.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct JobSettings(Vec<Variable>);

impl JobSettings {
    /// Only this crate can add to them. The first value for a name stays.
    pub(crate) fn add(&mut self, variable: Variable) {
        if self.0.iter().all(|known| known.name != variable.name) {
            self.0.push(variable);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for variable in other.0 {
            self.add(variable);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn variables(&self) -> &[Variable] {
        &self.0
    }
}

/// Variables in which the nodes of one job may differ, such as their shares of PSM contexts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSettings(Vec<Variable>);

impl NodeSettings {
    /// The first value for a name stays.
    pub fn add(&mut self, variable: Variable) {
        if self.0.iter().all(|known| known.name != variable.name) {
            self.0.push(variable);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn variables(&self) -> &[Variable] {
        &self.0
    }
}

//! What a stack must declare.

use super::facts::JobFacts;
use super::offer::Offer;
use crate::env::Variable;
use crate::program::Mpi;

#[derive(Debug)]
pub struct Stack {
    /// Its name for `--stack`.
    pub name: &'static str,
    /// The MPIs that can run over it.
    pub mpis: &'static [Mpi],
    /// Whether the job may use this stack.
    pub may_be_used: fn(&JobFacts) -> bool,
    /// How it will run, and how else it could.
    pub offer: fn(&JobFacts) -> Offer,
    /// How the names of the variables that those two read begin.
    pub setting_prefixes: &'static [&'static str],
    /// The variables with which a user chooses adapters. `--route spread` sets the first.
    pub device_variables: &'static [&'static str],
    /// Whether the first of them takes `adapter:port`, and not the adapter alone.
    pub device_includes_port: bool,
    /// For a stack that pins each rank to a core: the spellings of the switch that stops it.
    pub affinity_variables: &'static [&'static str],
    /// Whether it reaches Omni-Path through libfabric, and there takes contexts in place of QPs.
    pub is_over_libfabric: bool,
}

impl Stack {
    /// The variable that holds a rank to one adapter and port.
    pub fn select_device(&self, adapter: &str, port: u32) -> Option<Variable> {
        let name = self.device_variables.first()?;
        if self.device_includes_port {
            return Some(Variable::new(name, format!("{adapter}:{port}")));
        }
        Some(Variable::new(name, adapter))
    }
}

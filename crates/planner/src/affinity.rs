//! MVAPICH pins each rank to a core, and cannot start once ranks outnumber them. This is the
//! node-local choice to switch that off.

use crate::env::Variable;
use crate::plan::Request;
use crate::settings::NodeSettings;
use crate::stack::Stack;

/// Whether any of the job's stacks pins ranks. If none does, the CPUs need not be counted.
pub fn matters(request: Request) -> bool {
    request
        .stacks()
        .iter()
        .any(|stack| !stack.affinity_variables.is_empty())
}

/// What a node of `cpus` needs in order to start the job. `local_ranks` is its own count, if known.
pub fn unpin(request: Request, stack: &Stack, cpus: u64, local_ranks: Option<u64>) -> NodeSettings {
    let fullest_node = request.layout().surely_on_a_node(request.job.ranks);
    let is_oversubscribed = fullest_node.max(local_ranks.unwrap_or(0)) > cpus;
    let mut settings = NodeSettings::default();
    if let Some(switch) = stack.affinity_variables.first()
        && is_oversubscribed
        && !request.settings().has_any(stack.affinity_variables)
    {
        settings.add(Variable::new(switch, 0));
    }
    settings
}

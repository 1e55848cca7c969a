//! Flux. It gives no local count.

use super::{Job, Launcher, by_node_count, count};
use qpguard_node::env::Env;

pub fn read(env: &Env) -> Option<Job> {
    let ranks = count(env, "FLUX_JOB_SIZE")?;
    let is_on_one_node = count(env, "FLUX_JOB_NNODES") == Some(1);
    Some(Job {
        layout: by_node_count(env, "FLUX_JOB_NNODES", ranks),
        local_ranks: is_on_one_node.then_some(ranks),
        ..Job::new(Launcher::Flux, ranks)
    })
}

//! Flux. It gives no local count, so we know that only for a job of one node.

use super::declaration::{Launcher, Starts, by_node_count, count};
use crate::env::Env;
use crate::job::Job;

pub const LAUNCHER: Launcher = Launcher {
    name: "flux",
    command: "flux run -n",
    per_node_option: None,
    starts: Starts::AnyMpi,
    daemons: &["flux-shell"],
    id_variables: &["FLUX_JOB_ID", "FLUX_URI"],
    rank_variables: &["FLUX_TASK_RANK"],
    local_rank_variable: Some("FLUX_TASK_LOCAL_ID"),
    searches_current_folder: false,
    starts_daemons: false,
    has_set_its_variables: |env| env.has(SIZE),
    read_job,
    read_local_ranks,
};

const SIZE: &str = "FLUX_JOB_SIZE";
const NODES: &str = "FLUX_JOB_NNODES";

fn read_job(env: &Env) -> Option<Job> {
    let ranks = count(env, SIZE)?;
    Some(Job::new(ranks, by_node_count(env, NODES, ranks)))
}

fn read_local_ranks(env: &Env) -> Option<u64> {
    if count(env, NODES)? > 1 {
        return None;
    }
    count(env, SIZE)
}

//! PyTorch's torchrun. Its workers use NCCL, and one that starts MPI is a job of its own there.

use super::declaration::{Launcher, Starts, by_node_count, count};
use crate::env::Env;
use crate::job::Job;

pub const LAUNCHER: Launcher = Launcher {
    name: "torchrun",
    command: "torchrun --nproc-per-node",
    per_node_option: None,
    starts: Starts::NoMpi,
    daemons: &["torchrun", "pt_elastic"],
    // The first is `none` unless the user has chosen it.
    id_variables: &[RUN_ID, "MASTER_ADDR", "MASTER_PORT"],
    rank_variables: &["RANK"],
    local_rank_variable: Some("LOCAL_RANK"),
    searches_current_folder: false,
    starts_daemons: false,
    has_set_its_variables: |env| env.has(RUN_ID) && env.has(SIZE) && env.has(NODES),
    read_job,
    read_local_ranks: |env| count(env, "LOCAL_WORLD_SIZE"),
};

const RUN_ID: &str = "TORCHELASTIC_RUN_ID";
const SIZE: &str = "WORLD_SIZE";
const NODES: &str = "GROUP_WORLD_SIZE";

fn read_job(env: &Env) -> Option<Job> {
    let ranks = count(env, SIZE)?;
    Some(Job::new(ranks, by_node_count(env, NODES, ranks)))
}

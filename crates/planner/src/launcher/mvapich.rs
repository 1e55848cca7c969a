//! MVAPICH's mpirun_rsh, and the Hydra of MVAPICH2, which sets the same variables.

use super::declaration::{Launcher, Starts, by_node_count, count};
use super::hydra;
use crate::env::Env;
use crate::job::{Job, Unreached};
use crate::layout::Layout;
use crate::program::Mpi;

pub const VERSION_1: Launcher = Launcher {
    name: "mvapich",
    command: "mpirun_rsh -np",
    per_node_option: None,
    starts: Starts::Only(&[Mpi::Mvapich1]),
    daemons: &["mpispawn"],
    id_variables: &["MPIRUN_ID", "MPIRUN_HOST"],
    rank_variables: &["MPIRUN_RANK"],
    local_rank_variable: None,
    searches_current_folder: false,
    starts_daemons: false,
    has_set_its_variables: |env| env.has("MPIRUN_NPROCS"),
    read_job: |env| Some(Job::new(count(env, "MPIRUN_NPROCS")?, Layout::Unknown)),
    read_local_ranks: |env| count(env, "MPISPAWN_LOCAL_NPROCS"),
};

pub const VERSION_2: Launcher = Launcher {
    name: "mvapich2",
    command: "mpirun_rsh -np",
    per_node_option: None,
    starts: Starts::Only(&[Mpi::Mvapich2]),
    daemons: &["mpispawn", hydra::PROXY],
    id_variables: &["MPDMAN_KVS_TEMPLATE"],
    rank_variables: &["MV2_COMM_WORLD_RANK", "PMI_RANK"],
    local_rank_variable: Some("MV2_COMM_WORLD_LOCAL_RANK"),
    searches_current_folder: false,
    starts_daemons: false,
    has_set_its_variables: |env| env.has("MV2_COMM_WORLD_SIZE"),
    read_job: |env| read_job(env, "MV2_COMM_WORLD_SIZE", "MV2_NUM_NODES_IN_JOB"),
    read_local_ranks: |env| count(env, "MV2_COMM_WORLD_LOCAL_SIZE"),
};

/// MVAPICH 3.0 renamed the variables, and became a relative of today's MPICH.
pub const VERSION_3: Launcher = Launcher {
    starts: Starts::Only(&[Mpi::Mvapich2, Mpi::Mpich]),
    rank_variables: &["MVP_COMM_WORLD_RANK", "PMI_RANK"],
    local_rank_variable: Some("MVP_COMM_WORLD_LOCAL_RANK"),
    has_set_its_variables: |env| env.has("MVP_COMM_WORLD_SIZE"),
    read_job: |env| read_job(env, "MVP_COMM_WORLD_SIZE", "MVP_NUM_NODES_IN_JOB"),
    read_local_ranks: |env| count(env, "MVP_COMM_WORLD_LOCAL_SIZE"),
    ..VERSION_2
};

fn read_job(env: &Env, size_variable: &str, nodes_variable: &str) -> Option<Job> {
    let ranks = count(env, size_variable)?;
    let mut job = Job::new(ranks, by_node_count(env, nodes_variable, ranks));
    if hydra::is_spawned(env) || env.has("PARENT_ROOT_PORT_NAME") {
        job.unreached = Some(Unreached::Spawned);
    }
    Some(job)
}

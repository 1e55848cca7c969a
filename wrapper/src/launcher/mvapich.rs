//! MVAPICH's mpirun_rsh, and the Hydra of MVAPICH2, which sets the same variables.

use super::{Job, Launcher, SPAWNED, by_node_count, count};
use qpguard_node::env::Env;

/// MVAPICH 3.0 renamed the prefix.
pub fn read_2(env: &Env) -> Option<Job> {
    let prefix = if env.has("MV2_COMM_WORLD_SIZE") {
        "MV2"
    } else {
        "MVP"
    };
    let ranks = count(env, &format!("{prefix}_COMM_WORLD_SIZE"))?;
    Some(Job {
        layout: by_node_count(env, &format!("{prefix}_NUM_NODES_IN_JOB"), ranks),
        partial: (env.number("PMI_SPAWNED") == Some(1) || env.has("PARENT_ROOT_PORT_NAME"))
            .then_some(SPAWNED),
        local_ranks: count(env, &format!("{prefix}_COMM_WORLD_LOCAL_SIZE")),
        ..Job::new(Launcher::Mvapich2, ranks)
    })
}

pub fn read_1(env: &Env) -> Option<Job> {
    Some(Job {
        local_ranks: count(env, "MPISPAWN_LOCAL_NPROCS"),
        ..Job::new(Launcher::Mvapich1, count(env, "MPIRUN_NPROCS")?)
    })
}

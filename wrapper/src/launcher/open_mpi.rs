//! Open MPI's mpirun, 1.x to 5. Version 5 gives no node count.

use super::{Job, Launcher, SPAWNED, by_node_count, count};
use qpguard_node::env::Env;

pub fn read(env: &Env) -> Option<Job> {
    let ranks = count(env, "OMPI_COMM_WORLD_SIZE")?;
    let has_several_programs = count(env, "OMPI_NUM_APP_CTX").is_some_and(|programs| programs > 1);
    Some(Job {
        layout: by_node_count(env, "OMPI_MCA_orte_num_nodes", ranks),
        partial: env
            .has("OMPI_PARENT_PORT")
            .then_some(SPAWNED)
            .or(has_several_programs.then_some("this job has several programs")),
        local_ranks: count(env, "OMPI_COMM_WORLD_LOCAL_SIZE"),
        ..Job::new(Launcher::OpenMpi, ranks)
    })
}

//! Open MPI's mpirun, 1.x to 5. Version 5 gives no node count.

use super::declaration::{Launcher, Starts, by_node_count, count};
use crate::env::Env;
use crate::job::{Job, Unreached};
use crate::program::Mpi;

pub const LAUNCHER: Launcher = Launcher {
    name: "ompi",
    command: "mpirun -n",
    per_node_option: Some("--map-by ppr:#:node"),
    starts: Starts::Only(&[Mpi::OpenMpi]),
    daemons: &["orted", "orterun", "prted", "prterun", "mpirun"],
    id_variables: &[
        "OMPI_MCA_orte_precondition_transports",
        "PMIX_NAMESPACE",
        "OMPI_MCA_ess_base_jobid",
    ],
    rank_variables: &["OMPI_COMM_WORLD_RANK"],
    local_rank_variable: Some("OMPI_COMM_WORLD_LOCAL_RANK"),
    searches_current_folder: true,
    starts_daemons: false,
    has_set_its_variables: |env| env.has(SIZE),
    read_job,
    read_local_ranks: |env| count(env, "OMPI_COMM_WORLD_LOCAL_SIZE"),
};

const SIZE: &str = "OMPI_COMM_WORLD_SIZE";

fn read_job(env: &Env) -> Option<Job> {
    let ranks = count(env, SIZE)?;
    let mut job = Job::new(ranks, by_node_count(env, "OMPI_MCA_orte_num_nodes", ranks));
    if env.has("OMPI_PARENT_PORT") {
        job.unreached = Some(Unreached::Spawned);
    }
    Some(job)
}

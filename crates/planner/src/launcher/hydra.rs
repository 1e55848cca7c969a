//! Hydra, the mpirun of MPICH and its relatives. Its variables give no layout.

use super::declaration::{Launcher, Starts, count};
use crate::env::Env;
use crate::job::{Job, Unreached};
use crate::layout::Layout;
use crate::program::Mpi;

pub const LAUNCHER: Launcher = Launcher {
    name: "hydra",
    command: "mpirun -n",
    per_node_option: Some("-ppn #"),
    starts: Starts::Only(&[Mpi::Mpich, Mpi::Intel]),
    daemons: &[PROXY],
    id_variables: &["I_MPI_HYDRA_UUID"],
    rank_variables: &["PMI_RANK", "PMI_ID"],
    local_rank_variable: Some("MPI_LOCALRANKID"),
    searches_current_folder: false,
    starts_daemons: false,
    has_set_its_variables,
    read_job,
    read_local_ranks: |env| count(env, LOCAL_SIZE),
};

pub const PROXY: &str = "hydra_pmi_proxy";
const LOCAL_SIZE: &str = "MPI_LOCALNRANKS";

/// `srun --mpi=pmi2` and Flux speak PMI too, but they name their job and give no local count.
fn has_set_its_variables(env: &Env) -> bool {
    if !env.has("PMI_SIZE") && !env.has("PMI_PORT") {
        return false;
    }
    let local_size_is_ours = env
        .set_by_us()
        .iter()
        .any(|variable| variable.name == LOCAL_SIZE);
    if env.has(LOCAL_SIZE) && !local_size_is_ours {
        return true;
    }
    let names_of_other_jobs = ["PMI_JOBID", "FLUX_JOB_ID", "SLURM_STEP_NUM_TASKS"];
    !names_of_other_jobs.iter().any(|name| env.has(name))
}

fn read_job(env: &Env) -> Option<Job> {
    let mut job = Job::new(count(env, "PMI_SIZE")?, Layout::Unknown);
    if is_spawned(env) {
        job.unreached = Some(Unreached::Spawned);
    }
    Some(job)
}

pub(super) fn is_spawned(env: &Env) -> bool {
    env.parse("PMI_SPAWNED") == Some(1)
}

/// What tells one launch from another, from the arguments of its proxy. Only Intel's Hydra puts
/// such a thing in the environment.
pub fn id_from_proxy(arguments: &[&str]) -> Option<String> {
    let value_of = |option| arguments.iter().skip_while(|word| **word != option).nth(1);
    let group = value_of("--pgid").unwrap_or(&"0");
    Some(format!("{}/{group}", value_of("--control-port")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_control_port_and_the_process_group() {
        let id = |line: &str| id_from_proxy(&line.split(' ').collect::<Vec<_>>());
        let line = "hydra_pmi_proxy --control-port head:4711 --rmk user --pgid 2 --proxy-id 7";
        assert_eq!(id(line).unwrap(), "head:4711/2");
        assert_eq!(id("hydra_pmi_proxy --usize -1 --auto-cleanup 1"), None);
    }
}

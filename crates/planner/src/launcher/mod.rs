//! The launchers, such as mpirun and srun. Each is declared in a file here, and listed in [`ALL`].

mod declaration;
mod flux;
pub mod hydra;
mod mvapich;
mod open_mpi;
pub mod srun;
mod torchrun;

pub use declaration::{Launch, Launcher, Starts};

use crate::env::Env;

/// Where the daemon cannot be seen, the order decides: under mpirun, Slurm's variables describe
/// mpirun's daemons, and not the ranks.
pub const ALL: &[&Launcher] = &[
    &torchrun::LAUNCHER,
    &open_mpi::LAUNCHER,
    &mvapich::VERSION_2,
    &mvapich::VERSION_3,
    &hydra::LAUNCHER,
    &mvapich::VERSION_1,
    &flux::LAUNCHER,
    &srun::LAUNCHER,
];

/// The launcher that started the process with these variables.
///
/// One launcher may run inside another, whose variables it passes on. `nearest_daemon` gives the
/// name of the process's nearest ancestor that is a launcher's daemon, and is called only then.
pub fn innermost(
    env: &Env,
    nearest_daemon: impl FnOnce() -> Option<String>,
) -> Option<&'static Launcher> {
    let mut candidates = ALL.to_vec();
    candidates.retain(|launcher| (launcher.has_set_its_variables)(env));
    // As `python -m torch.distributed.run`, torchrun has no name by which to know it.
    let is_torchrun = candidates.first().is_some_and(|first| !first.starts_mpi());
    if candidates.len() > 1
        && !is_torchrun
        && let Some(daemon) = nearest_daemon()
        && let Some(launcher) = candidates
            .iter()
            .find(|launcher| launcher.has_daemon(&daemon))
    {
        return Some(launcher);
    }
    candidates.first().copied()
}

/// Whether a process of this name starts a node's ranks for some launcher.
pub fn is_daemon(process_name: &str) -> bool {
    ALL.iter().any(|launcher| launcher.has_daemon(process_name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::{SET_BY_US, Variable};

    fn launcher(names: &[&str]) -> Option<&'static str> {
        let env = names.iter().map(|name| (*name, "4")).collect();
        Some(innermost(&env, || None)?.name)
    }

    #[test]
    fn mpirun_outranks_the_slurm_step_of_its_daemons() {
        assert_eq!(
            launcher(&["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"]),
            Some("ompi")
        );
        assert_eq!(
            launcher(&["SLURM_STEP_NUM_TASKS", "PMI_SIZE", "MPI_LOCALNRANKS"]),
            Some("hydra")
        );
    }

    #[test]
    fn the_nearest_daemon_tells_which_launcher_is_inside_which() {
        let env = Env::from_iter([("OMPI_COMM_WORLD_SIZE", "2"), ("SLURM_STEP_NUM_TASKS", "4")]);
        let under = |daemon: &str| innermost(&env, || Some(daemon.into())).unwrap().name;
        assert_eq!([under("slurmstepd"), under("orted")], ["srun", "ompi"]);
    }

    #[test]
    fn srun_with_pmi2_is_not_hydra_even_with_a_local_count_of_ours() {
        assert_eq!(
            launcher(&["SLURM_STEP_NUM_TASKS", "PMI_SIZE", "PMI_JOBID"]),
            Some("srun")
        );
        let receipt = Variable::new("MPI_LOCALNRANKS", 2).receipt();
        let env = Env::from_iter([
            ("SLURM_STEP_NUM_TASKS", "4"),
            ("PMI_SIZE", "4"),
            ("MPI_LOCALNRANKS", "2"),
            (SET_BY_US, &receipt),
        ]);
        assert_eq!(innermost(&env, || None).unwrap().name, "srun");
    }

    #[test]
    fn a_batch_script_has_no_launcher() {
        assert_eq!(launcher(&["SLURM_JOB_ID", "SLURM_NTASKS"]), None);
    }
}

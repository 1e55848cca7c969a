//! The launchers, such as mpirun and srun. Each is declared in a file here, and listed in [`ALL`].

mod declaration;
mod flux;
pub mod hydra;
mod mvapich;
mod open_mpi;
pub mod srun;

pub use declaration::{Launch, Launcher};

use crate::env::Env;

/// The order matters: under mpirun, Slurm's variables describe mpirun's daemons, not the ranks.
pub const ALL: &[&Launcher] = &[
    &open_mpi::LAUNCHER,
    &mvapich::VERSION_2,
    &mvapich::VERSION_3,
    &hydra::LAUNCHER,
    &mvapich::VERSION_1,
    &flux::LAUNCHER,
    &srun::LAUNCHER,
];

/// The launcher that started the process with these variables.
pub fn detect(env: &Env) -> Option<&'static Launcher> {
    ALL.iter()
        .copied()
        .find(|launcher| (launcher.has_set_its_variables)(env))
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
        Some(detect(&env)?.name)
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
        assert_eq!(detect(&env).unwrap().name, "srun");
    }

    #[test]
    fn a_batch_script_has_no_launcher() {
        assert_eq!(launcher(&["SLURM_JOB_ID", "SLURM_NTASKS"]), None);
    }
}

//! Which launcher started this process, and which job and rank it is.

use crate::env::Env;
use crate::process::{self, Process};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launcher {
    OpenMpi,
    Hydra,
    Srun,
    Mvapich1,
    Mvapich2,
    Flux,
}

impl Launcher {
    /// The order matters: under mpirun, Slurm's variables describe mpirun's daemons, not the ranks.
    pub fn of(env: &Env) -> Option<Self> {
        if env.has("OMPI_COMM_WORLD_SIZE") {
            Some(Self::OpenMpi)
        } else if env.has("MV2_COMM_WORLD_SIZE") || env.has("MVP_COMM_WORLD_SIZE") {
            Some(Self::Mvapich2)
        } else if is_hydra(env) {
            Some(Self::Hydra)
        } else if env.has("MPIRUN_NPROCS") {
            Some(Self::Mvapich1)
        } else if env.has("FLUX_JOB_SIZE") {
            Some(Self::Flux)
        } else if env.has("SLURM_STEP_NUM_TASKS") {
            Some(Self::Srun)
        } else {
            None
        }
    }

    /// A name for files, the variables that together name one launch, and those that hold the rank.
    fn variables(
        self,
    ) -> (
        &'static str,
        &'static [&'static str],
        &'static [&'static str],
    ) {
        match self {
            Self::OpenMpi => (
                "ompi",
                &[
                    "OMPI_MCA_orte_precondition_transports",
                    "PMIX_NAMESPACE",
                    "OMPI_MCA_ess_base_jobid",
                ],
                &["OMPI_COMM_WORLD_RANK"],
            ),
            Self::Hydra => ("hydra", &["I_MPI_HYDRA_UUID"], &["PMI_RANK", "PMI_ID"]),
            Self::Mvapich1 => ("mvapich", &["MPIRUN_ID", "MPIRUN_HOST"], &["MPIRUN_RANK"]),
            Self::Mvapich2 => (
                "mvapich2",
                &["MPDMAN_KVS_TEMPLATE"],
                &["MV2_COMM_WORLD_RANK", "MVP_COMM_WORLD_RANK", "PMI_RANK"],
            ),
            Self::Flux => ("flux", &["FLUX_JOB_ID", "FLUX_URI"], &["FLUX_TASK_RANK"]),
            Self::Srun => (
                "srun",
                &["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"],
                &["SLURM_PROCID"],
            ),
        }
    }

    pub fn local_rank(self, env: &Env) -> Option<u64> {
        env.number(match self {
            Self::OpenMpi => "OMPI_COMM_WORLD_LOCAL_RANK",
            Self::Hydra => "MPI_LOCALRANKID",
            Self::Srun => "SLURM_LOCALID",
            Self::Mvapich1 => return None,
            Self::Mvapich2 if env.has("MV2_COMM_WORLD_SIZE") => "MV2_COMM_WORLD_LOCAL_RANK",
            Self::Mvapich2 => "MVP_COMM_WORLD_LOCAL_RANK",
            Self::Flux => "FLUX_TASK_LOCAL_ID",
        })
    }

    pub fn rank(self, env: &Env) -> Option<u32> {
        self.variables().2.iter().find_map(|name| env.number(name))
    }
}

/// `srun --mpi=pmi2` and Flux speak PMI too, but they name their job and give no local count.
fn is_hydra(env: &Env) -> bool {
    let counts_local_ranks =
        env.has("MPI_LOCALNRANKS") && !env.set_by_us().any(|name| name == "MPI_LOCALNRANKS");
    let names_its_job =
        env.has("PMI_JOBID") || env.has("FLUX_JOB_ID") || env.has("SLURM_STEP_NUM_TASKS");
    (env.has("PMI_SIZE") || env.has("PMI_PORT")) && (counts_local_ranks || !names_its_job)
}

/// The process that started this node's ranks, even if a script stands in between.
pub fn daemon() -> Option<Process> {
    const NAMES: [&str; 9] = [
        "orted",
        "orterun",
        "prted",
        "prterun",
        "mpirun",
        "hydra_pmi_proxy",
        "slurmstepd",
        "mpispawn",
        "flux-shell",
    ];
    let is_daemon = |process: &Process| NAMES.iter().any(|name| process.name.starts_with(name));
    process::ancestors()
        .find(is_daemon)
        .or_else(|| process::ancestors().next())
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    /// The same in all of a job's ranks on a node, and fit for a file name.
    pub job: String,
    pub rank: Option<u32>,
    /// The scheduler's job number.
    pub batch_job: Option<u64>,
    /// Whether to keep a record of the batch job for its epilog.
    pub is_recorded: bool,
    /// Without a launcher the "job" is the process group, whose name the next command may share.
    pub launched: bool,
}

impl Identity {
    pub fn of(env: &Env) -> Self {
        let launcher = Launcher::of(env);
        let job = match launcher {
            Some(launcher) => {
                let (name, identifiers, _) = launcher.variables();
                let mut id = identifiers
                    .iter()
                    .filter_map(|name| env.get(name))
                    .collect::<Vec<_>>()
                    .join("/");
                if id.is_empty() {
                    id = daemon()
                        .map(|daemon| format!("{}/{}", daemon.pid, daemon.started))
                        .unwrap_or_default();
                }
                (!id.is_empty())
                    .then(|| format!("{name}-{:016x}", text::fingerprint(id.as_bytes())))
            }
            None => None,
        };
        let batch_job = env.number("SLURM_JOB_ID").or_else(|| env.number("JOB_ID"));
        let prefix = batch_job
            .map(|number| format!("{number}-"))
            .unwrap_or_default();
        Self {
            is_recorded: env.has(crate::env::RECORD),
            launched: job.is_some(),
            job: prefix + &job.unwrap_or_else(|| format!("group-{}", crate::sys::process_group())),
            rank: launcher.and_then(|launcher| launcher.rank(env)),
            batch_job,
        }
    }
}

pub fn host_name() -> String {
    text::printable(&rustix::system::uname().nodename().to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launcher(names: &[&str]) -> Option<Launcher> {
        Launcher::of(&names.iter().map(|name| (*name, "4")).collect())
    }

    #[test]
    fn mpirun_outranks_the_slurm_step_of_its_daemons() {
        assert_eq!(
            launcher(&["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"]),
            Some(Launcher::OpenMpi)
        );
        assert_eq!(
            launcher(&["SLURM_STEP_NUM_TASKS", "PMI_SIZE", "MPI_LOCALNRANKS"]),
            Some(Launcher::Hydra)
        );
    }

    #[test]
    fn srun_with_pmi2_is_not_hydra_even_with_a_local_count_of_ours() {
        assert_eq!(
            launcher(&["SLURM_STEP_NUM_TASKS", "PMI_SIZE", "PMI_JOBID"]),
            Some(Launcher::Srun)
        );
        let receipt = crate::env::receipt("MPI_LOCALNRANKS", "2");
        let env = [
            ("SLURM_STEP_NUM_TASKS", "4"),
            ("PMI_SIZE", "4"),
            ("MPI_LOCALNRANKS", "2"),
            ("QPGUARD_SET", &receipt),
        ];
        assert_eq!(
            Launcher::of(&env.into_iter().collect()),
            Some(Launcher::Srun)
        );
    }

    #[test]
    fn a_batch_script_has_no_launcher() {
        assert_eq!(launcher(&["SLURM_JOB_ID", "SLURM_NTASKS"]), None);
    }

    #[test]
    fn ranks_share_a_job_and_steps_do_not() {
        let of = |step, rank| {
            let env = [
                ("SLURM_STEP_NUM_TASKS", "2"),
                ("SLURM_JOB_ID", "../7"),
                ("SLURM_STEP_ID", step),
                ("SLURM_PROCID", rank),
            ];
            Identity::of(&env.into_iter().collect())
        };
        assert_eq!(of("0", "0").job, of("0", "1").job);
        assert_ne!(of("0", "0").job, of("1", "0").job);
        assert!(!of("0", "0").job.contains(['/', '.']));
    }
}

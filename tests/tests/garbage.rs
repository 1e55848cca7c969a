//! Garbage in a launcher's variables or in sysfs never stops the program.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use qpguard_tests::BUILT;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

const VARIABLES: &str = "
    OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_SIZE OMPI_COMM_WORLD_LOCAL_RANK
    OMPI_COMM_WORLD_RANK OMPI_MCA_orte_num_nodes OMPI_NUM_APP_CTX PMIX_NAMESPACE PMI_SIZE
    PMI_RANK PMI_FD PMI_PORT MPI_LOCALNRANKS MPI_LOCALRANKID SLURM_STEP_NUM_TASKS
    SLURM_STEP_TASKS_PER_NODE SLURM_STEP_NUM_NODES SLURM_NODEID SLURM_LOCALID SLURM_PROCID
    SLURM_JOB_ID SLURM_HET_SIZE OMPI_MCA_btl_openib_receive_queues OMPI_MCA_btl UCX_TLS
    UCX_NUM_EPS UCX_IB_NUM_PATHS QPGUARD_SET QPGUARD_WRAPPED SLURM_CPUS_ON_NODE
    SLURM_JOB_CPUS_PER_NODE NSLOTS PE_HOSTFILE OMP_NUM_THREADS PSM2_MAX_CONTEXTS_PER_JOB
    PSM2_RANKS_PER_CONTEXT PSM2_MULTIRAIL PSM2_MULTIRAIL_MAP HFI_UNIT MV2_COMM_WORLD_SIZE
    MV2_NUM_NODES_IN_JOB MV2_HYBRID_MAX_RC_CONN MPIRUN_NPROCS FLUX_JOB_SIZE FLUX_JOB_NNODES
    I_MPI_HYDRA_UUID FI_OFI_RXM_BUFFER_SIZE FI_OFI_RXM_MSG_RX_SIZE PSM3_RDMA
    FI_OPX_ENDPOINTS_PER_HFI_CONTEXT";
const FILES: &str = "
    class/infiniband/mlx5_0/ports/1/state class/infiniband/mlx5_0/ports/1/link_layer
    class/infiniband/mlx5_0/ports/x class/infiniband/mlx5_1/ports class/infiniband/mlx5_2
    class/infiniband_verbs/uverbs0/ibdev fs/cgroup/rdma.max fs/cgroup/rdma/rdma.max
    class/infiniband/hfi1_0/nctxts class/infiniband/hfi1_0/nfreectxts
    class/infiniband/hfi1_1/nctxts class/infiniband/qib0/nctxts devices/system/cpu/online
    devices/system/cpu/cpu0/topology/thread_siblings_list";

fn garbage() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        4 => "[0-9]{1,4}".prop_map(String::into_bytes),
        2 => "-?[0-9]{1,22}".prop_map(String::into_bytes),
        2 => "([0-9]{1,10}(\\(x[0-9]{0,10}\\)?)?,?){1,4}".prop_map(String::into_bytes),
        2 => "([PSX](,-?[0-9]{0,10}){1,7}:?){1,4}".prop_map(String::into_bytes),
        1 => "(4: ACTIVE|Ethernet|mlx5_0 hca_object=-?[0-9]{0,21})".prop_map(String::into_bytes),
        2 => proptest::collection::vec(1..=255u8, 0..40),
    ]
}

fn assignments(
    names: &'static str,
    most: usize,
) -> impl Strategy<Value = Vec<(&'static str, Vec<u8>)>> {
    proptest::collection::vec(
        (
            proptest::sample::select(names.split_whitespace().collect::<Vec<_>>()),
            garbage(),
        ),
        0..most,
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_program_runs_and_nothing_panics(variables in assignments(VARIABLES, 60), files in assignments(FILES, 14)) {
        let sysfs = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = sysfs.path().join(name);
            let _ = std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, content));
        }
        let done = std::process::Command::new(BUILT.join("release/qpguard"))
            .args(["/bin/echo", "ran"])
            .env_clear()
            .env("SYSFS_PATH", sysfs.path())
            .envs(variables.into_iter().map(|(name, value)| (name, OsString::from_vec(value))))
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&done.stderr);
        prop_assert!(done.status.success() && done.stdout == b"ran\n", "{stderr}");
        prop_assert!(stderr.lines().all(|line| (line.starts_with("qpguard: ") || line.starts_with("  ")) && !line.contains("internal fault")), "{stderr}");
    }
}

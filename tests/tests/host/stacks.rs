//! MVAPICH, libfabric, Intel MPI and PSM3, by their models, and the launchers that the lab lacks.

use crate::plan::plan;
use qpguard_tests::host;
use serde_json::json;

const CASE_B: &str =
    "--nodes 6 --cores 48 --devinfo <(echo '> hca_id: mlx4_0 > max_qp: 261056 > device_cap_flags: 0x007c9c76')";

#[test]
fn case_b() {
    let eager =
        |ranks, more| plan("VIADEV_USE_BLOCKING=1", &format!("--ranks {ranks} --stack mvapich1 {CASE_B} {more}"));
    let (runs, dies) = (eager(1200, ""), eager(1250, ""));
    assert_eq!((&runs["verdict"], &runs["before"]["qps_per_node"]), (&"fits".into(), &239_800.into()));
    assert_eq!((&dies["verdict"], &dies["before"]["qps_per_node"]), (&"does-not-fit".into(), &261_041.into()));
    assert_eq!(dies["env"], json!({"VIADEV_USE_AFFINITY": "0"}));
    assert_eq!(eager(1250, "--transport xrc")["env"]["VIADEV_USE_XRC"], "1");
    assert_eq!(eager(1250, "--transport rc")["after"]["qps_per_node"], 217_778);
    host(&format!("VIADEV_USE_BLOCKING=1 qpguard plan --ranks 1250 --stack mvapich1 {CASE_B}"))
        .exits(1)
        .has("not memlock")
        .has("--transport xrc");
    host("echo 'QP failed: Cannot allocate memory\nError creating QP' | qpguard explain")
        .has("[qp-limit] likely")
        .lacks("[memlock]");

    let newer = |more| plan("MV2_ON_DEMAND_THRESHOLD=2000", &format!("--ranks 1250 --stack mvapich2 {CASE_B} {more}"));
    assert_eq!(newer("")["env"], json!({"MV2_HYBRID_ENABLE_THRESHOLD": "1", "MV2_ENABLE_AFFINITY": "0"}));
    assert_eq!(newer("--transport ud")["env"]["MV2_USE_ONLY_UD"], "1");
}

/// The kernel's counts for MVAPICH2 2.3.7 on Soft-RoCE, at two nodes of two ranks.
#[test]
fn mvapich2s_model_gives_the_measured_counts() {
    let hybrid = "MV2_HYBRID_ENABLE_THRESHOLD=1 MV2_HYBRID_MAX_RC_CONN=0";
    for (settings, for_the_job) in [
        ("", 16),
        ("MV2_ON_DEMAND_THRESHOLD=1", 12),
        ("MV2_USE_ONLY_UD=1", 264),
        ("MV2_USE_ONLY_UD=1 MV2_USE_UD_ZCOPY=0", 4),
        (hybrid, 268),
        (&format!("{hybrid} MV2_USE_UD_ZCOPY=0"), 8),
    ] {
        assert_eq!(
            plan(settings, "--ranks 4 --nodes 2 --stack mvapich2@2.3.7")["before"]["qps_per_node"],
            for_the_job / 2,
            "{settings}"
        );
    }
}

#[test]
fn libfabric_runs_out_of_memory_first() {
    let job = "--ranks 3584 --nodes 128 --stack libfabric";
    let shared = plan("", job);
    assert_eq!(
        (shared["before"]["memory_bytes_per_node"].as_u64().unwrap() >> 30, &shared["env"]),
        (196, &json!({"FI_OFI_RXM_USE_SRX": "1"}))
    );
    assert_eq!(
        plan("", &format!("{job} --transport ud"))["env"],
        json!({"FI_PROVIDER": "verbs;ofi_rxd", "FI_OFI_RXD_MAX_PEERS": "3584"})
    );
    let files = host(
        "for job in a a b; do PMIX_NAMESPACE=$job as_rank 4 2 qpguard --stack libfabric --transport xrc printenv FI_VERBS_XRCD_FILENAME; done | uniq",
    );
    files.shows(2, "/dev/shm/qpguard-0/");
}

#[test]
fn intel_mpi_goes_by_its_provider() {
    let job = "--ranks 8192 --nodes 128 --stack intelmpi";
    assert_eq!(plan("", job)["env"], json!({"UCX_NUM_EPS": "257", "FI_MLX_TLS": "all"}));
    assert_eq!(plan("FI_MLX_TLS=ud,sm,self", job)["verdict"], "fits");
    assert_eq!(plan("I_MPI_OFI_PROVIDER=psm3", job)["before"]["qps_per_node"], 64);
    assert_eq!(plan("FI_PROVIDER=psm3 PSM3_RDMA=3", job)["verdict"], "does-not-fit");
    assert_eq!(plan("", &format!("{job}@2018 --transport ud"))["env"], json!({"I_MPI_DAPL_UD": "1"}));
}

#[test]
fn a_script_gets_the_settings_of_its_launchers_mpi() {
    let set = |launcher: &str| host(&format!("{launcher} qpguard --dry-run --no-preload --max-qps 400 --cores 16 sh"));
    let rsh = "MV2_COMM_WORLD_SIZE=64 MV2_NUM_NODES_IN_JOB=2 MV2_COMM_WORLD_LOCAL_SIZE=32";
    set(rsh)
        .prints("MV2_HYBRID_ENABLE_THRESHOLD=1\nMV2_HYBRID_MAX_RC_CONN=0\nMV2_USE_UD_ZCOPY=0\nMV2_ENABLE_AFFINITY=0");
    set(&format!("put ./.mvapich2.conf 'MV2_USE_UD_HYBRID = 0\nMV2_ENABLE_AFFINITY = 1'; {rsh}"))
        .prints("")
        .has(".mvapich2.conf");
    set("MPIRUN_NPROCS=30 MPISPAWN_LOCAL_NPROCS=20").prints("VIADEV_ON_DEMAND_THRESHOLD=1\nVIADEV_USE_AFFINITY=0");
    set("FLUX_JOB_SIZE=64 FLUX_JOB_NNODES=8 FLUX_JOB_ID=f1 PMI_SIZE=64").has("UCX_NUM_EPS=257").has("receive_queues");
    set("PMI_SIZE=64 MPI_LOCALNRANKS=8 I_MPI_HYDRA_UUID=1").prints("UCX_NUM_EPS=257\nFI_MLX_TLS=all");
}

#[test]
fn mvapich_is_told_by_its_library() {
    let linked_to = |source: &str| {
        let build = format!(
            "echo '{source} int f() {{ return 0; }}' | cc -shared -fPIC -xc - -o libmpi.so.12 -Wl,-soname,libmpi.so.12
            echo 'int f(); int main() {{ return f(); }}' | cc -xc - -o app -L. -l:libmpi.so.12 -Wl,-rpath,$HOME;"
        );
        plan(&build, "--ranks 600 --nodes 20 -- ./app")["stacks"][0].clone()
    };
    let mrail = r#"const char MPIR_Version_string[] = "2.3.7", MPIR_Version_device[] = "ch3:mrail";"#;
    assert_eq!(linked_to(mrail)["before"]["transport"], "rc");
    assert_eq!(
        linked_to(&format!(r#"{mrail} const char m[] = "Error in creating ZCOPY Rndv QP";"#))["before"]["transport"],
        "hybrid"
    );
    assert_eq!(linked_to(r#"const char m[] = "VIADEV_ON_DEMAND_THRESHOLD";"#)["stack"], "mvapich1");
}

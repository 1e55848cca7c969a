//! `qpguard doctor` and `qpguard explain`, as commands.

use qpguard_tests::host;

/// Root's CAP_IPC_LOCK would hide the memlock limit.
const AS_A_USER: &str = "setpriv --bounding-set -ipc_lock";

#[test]
fn doctor_under_srun_names_slurmd_as_the_source_of_a_low_limit() {
    let script = format!("pretend_adapter mlx5_0; ulimit -l 64; start_slurm 1 1; srun {AS_A_USER} qpguard doctor");
    host(&script)
        .exits(2)
        .has("fault   memlock       locked memory is 64 KiB")
        .has("LimitMEMLOCK=infinity in slurmd.service");
}

#[test]
fn doctor_as_a_health_check_reads_the_daemons_limit() {
    host("pretend_adapter mlx5_0; (ulimit -l 64; start_slurm 1 1); qpguard doctor")
        .exits(2)
        .has("locked memory is 64 KiB for slurmd");
}

#[test]
fn doctor_grades_what_it_finds() {
    let down = "psm_node qib 4 4; put /sys/class/infiniband/qib0/ports/1/state '1: DOWN'";
    let report = host(&format!("{down}; qpguard doctor --json")).exits(2).json();
    assert_eq!((&report["checks"][0]["id"], &report["checks"][0]["status"]), (&"link-down".into(), &"fault".into()));
    host("psm_node qib 4 2; hold 2 ranks 2 hinted $OPEN; qpguard doctor; qpguard status")
        .has("warning psm-contexts")
        .has("0 of 2 contexts free");
    host("site_file 'mod = 1'; SYSFS_PATH=$HOME qpguard doctor")
        .exits(1)
        .has("no RDMA adapter")
        .has("the nearest is `mode`");
    host("qpguard doctor --bogus").exits(3);
}

#[test]
fn explain_reads_the_real_librarys_log() {
    let log = "psm_node qib 4 2; hold 2 ranks 2 hinted $OPEN >/dev/null; ranks 2 hinted $OPEN 2>log";
    host(&format!("{log}; qpguard explain log"))
        .ok()
        .has("[psm-contexts] possible")
        .has("[link-down] possible")
        .has("nfreectxts is 0")
        .has("2 lines like it");
    let wide = host("echo 'QP: RLIMIT_MEMLOCK too small' | iconv -t UTF-16 | qpguard explain --json").json();
    assert_eq!((&wide["causes"][0]["id"], &wide["causes"][0]["confidence"]), (&"memlock".into(), &"certain".into()));
    host("qpguard explain absent").exits(2);
}

#[test]
fn explain_streams_in_constant_memory() {
    let script = "ulimit -v 32768; (head -c 1G /dev/zero; echo 'No free InfiniPath contexts') | qpguard explain";
    host(script).ok().has("[psm-contexts] certain");
}

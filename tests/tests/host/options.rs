//! The wrapper's modes, and the site file.

use crate::{QUEUES, TWO_QUEUES};
use qpguard_tests::{Output, host};

fn case_a(setup: &str, options: &str) -> Output {
    host(&format!(
        "{setup}\nas_rank 3584 128 qpguard --stack openib {options} sh -c 'echo ran; printenv {QUEUES} LD_PRELOAD; true'"
    ))
}

#[test]
fn observe_says_and_off_does_nothing() {
    case_a("", "--max-qps 262144 --mode observe").ok().shows(0, TWO_QUEUES).has("observing only").has("libqpguard");
    case_a("", "--max-qps 262144 --mode off").ok().prints("ran").lacks("qpguard");
}

#[test]
fn only_strict_stops_a_job_on_an_estimate() {
    case_a("", "--max-qps 1000").ok().has("may still not fit");
    case_a("", "--max-qps 1000 --strict").exits(125).shows(0, "ran").has("--strict stops this job");
    case_a("", "--max-qps 262144 --strict").ok().shows(1, TWO_QUEUES);
    host("openmpi a:3,b:3 qpguard --stack openib --max-qps 2 --strict echo ran")
        .dies()
        .has("--strict stops")
        .shows(0, "ran");
    host("psm_node qib 96 16; ranks 65 qpguard --strict true").exits(125).times(1, "[psm-contexts]");
}

#[test]
fn a_dry_run_prints_and_runs_nothing() {
    case_a("", "--max-qps 262144 --dry-run --no-preload").ok().prints(&format!("{QUEUES}={TWO_QUEUES}"));
    host("mpich a:2,b:2 qpguard --dry-run --max-qps 8 settings.mpich").ok().shows(4, "UCX_NUM_EPS=257\n");
}

#[test]
fn faults_in_the_users_settings_are_named_before_the_job_starts() {
    case_a(&format!("export {QUEUES}=S,64k,256"), "--max-qps 1000000")
        .ok()
        .has("is invalid: in `S,64k,256`, `64k` is not a plain number");
    host(&format!("{QUEUES}=X,65536,256 openmpi a:1 $WITH_OPENIB qpguard --max-qps 99 settings.openmpi"))
        .ok()
        .has("built without it");
    host("UCX_TLS=rc,sm,self as_rank 16384 128 qpguard --stack ucx --max-qps 262144 true")
        .ok()
        .has("your UCX_TLS=rc,sm,self is kept");
    case_a("", "--transport dc").exits(125).has("openib has no dc; it has rc, ud");
}

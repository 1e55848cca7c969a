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

#[test]
fn an_explicit_transport_outranks_the_users_settings_and_the_sites_does_not() {
    let tls = |option| {
        host(&format!(
            "put ./site.toml 'transport = \"ud\"'; UCX_TLS=rc,self as_rank 4 2 qpguard --stack ucx {option} printenv UCX_TLS"
        ))
    };
    tls("--transport ud").prints("ud,self");
    tls("--config site.toml").prints("rc,self");
}

fn with_site_file(content: &str) -> String {
    format!("site_file '{content}'; pretend_adapter mlx5_0")
}

#[test]
fn the_site_file_has_overrides_and_yields_to_the_command_line() {
    let site = with_site_file("max-qps = 262144\n[partition.big]\nmax-qps = 500_000\n[queue.all.q]\nmode = \"off\"");
    case_a(&site, "").ok().shows(1, TWO_QUEUES);
    case_a(&format!("{site}; export SLURM_JOB_PARTITION=big"), "").ok().lacks("S,").has("libqpguard");
    case_a(&format!("{site}; export QUEUE=all.q"), "").ok().prints("ran");
    case_a(&site, "--max-qps 500000").ok().lacks("S,");
    host(&format!("{site}; qpguard plan --ranks 3584 --nodes 128 --stack openib --partition big")).ok().has("500,000");
}

#[test]
fn a_broken_site_file_warns_and_a_broken_config_stops() {
    let broken = with_site_file("max-qps = 262144\nstirct = true");
    let fault = "qpguard.toml, line 2: unknown key `stirct`; the nearest is `strict`";
    case_a(&broken, "").ok().shows(1, TWO_QUEUES).times(1, fault);
    case_a(&broken, "--config /etc/qpguard.toml").exits(125).has(fault);
    case_a("", "--config absent.toml").exits(125).has("absent.toml: No such file");
    case_a(&with_site_file("devinfo = \"gone.txt\""), "").ok().has("/etc/gone.txt: No such file");
}

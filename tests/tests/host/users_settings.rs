//! The user's settings win, wherever the library would read them from.

use crate::QUEUES;
use qpguard_tests::{Output, host};

fn over_openib(setup: &str, flags: &str) -> Output {
    host(&format!("{setup}\nopenmpi a:2,b:2 $WITH_OPENIB {flags} qpguard --max-qps 10 settings.openmpi {QUEUES}"))
}

fn over_ucx(setup: &str) -> Output {
    host(&format!("{setup}\nmpich a:2,b:2 qpguard --max-qps 8 settings.mpich UCX_NUM_EPS"))
}

#[test]
fn receive_queues_are_kept() {
    let line = "btl_openib_receive_queues = P,128,256:S,65536,256";
    over_openib("", "--mca btl_openib_receive_queues P,128,256:S,65536,256")
        .ok()
        .shows(4, "=P,128,256:S,65536,256")
        .has("is kept");
    for (setup, flags, file) in [
        (format!("put .openmpi/mca-params.conf '{line}'"), "", ".openmpi/mca-params.conf"),
        (format!("put .openmpi/mca-params.conf $'\\xef\\xbb\\xbf{line}\\r'"), "", ".openmpi/mca-params.conf"),
        (format!("put ./mine '{line}'"), "--mca mca_base_param_files $HOME/mine", "mine"),
        (
            format!("mount -t tmpfs tmpfs /etc/openmpi; put /etc/openmpi/openmpi-mca-params.conf '{line}'"),
            "",
            "/etc/openmpi/",
        ),
    ] {
        over_openib(&setup, flags).ok().times(4, "=unset").has("is kept").has(file);
    }
}

#[test]
fn ucx_settings_are_kept() {
    over_ucx("").ok().lacks("unset");
    over_ucx("export UCX_NUM_EPS=4").ok().lacks("257").has("your UCX_NUM_EPS=4 is kept");
    for setup in [
        "put ./ucx.conf UCX_NUM_EPS=4",
        "put conf/ucx.conf 'UCX_NUM_EPS = 4'; export UCX_CONFIG_DIR=$HOME/conf",
        "put ./ucx.conf UCX_TLS=rc,sm,self",
        "export UCX_RC_VERBS_MAX_NUM_EPS=inf",
    ] {
        over_ucx(setup).ok().times(4, "=unset").has("is kept");
    }
}

#[test]
fn a_file_written_after_one_job_counts_for_the_next() {
    let job = "mpich a:2,b:2 qpguard --max-qps 8 settings.mpich UCX_NUM_EPS";
    over_ucx(&format!("{job}; put ./ucx.conf UCX_NUM_EPS=4")).ok().times(4, "=unset").shows(4, "=257");
}

#[test]
fn a_script_keeps_the_settings_of_the_installation_on_its_path() {
    let setup = "mount -t tmpfs tmpfs /etc/openmpi; put /etc/openmpi/openmpi-mca-params.conf btl_openib_receive_queues=P,128,9:S,65536,9";
    host(&format!("{setup}; as_rank 4 2 qpguard --max-qps 10 sh -c 'settings.openmpi {QUEUES}'"))
        .ok()
        .has("=unset")
        .has("is kept");
}

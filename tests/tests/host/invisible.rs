//! Under the wrapper, a program sees what it sees under `env`.

use crate::{QUEUES, TWO_QUEUES};
use qpguard_tests::host;

#[test]
fn arguments_descriptors_signals_and_status_are_those_under_env() {
    for state in ["env", "env --ignore-signal=PIPE,CHLD --block-signal=USR1", "env --block-signal=CHLD,PIPE,XFSZ"] {
        let seen = |wrapper: &str| {
            let output = host(&format!(
                r#"pretend_adapter mlx5_0; umask 027
                   as_rank 3584 128 {state} {wrapper} observe '' --max-qps -- $'\xff\n' 'a b' <&- 9</dev/null"#
            ));
            output.exits(7).has("descriptor 9").lacks("descriptor 0");
            output.stdout
        };
        assert_eq!(seen("qpguard"), seen("env"));
        assert_eq!(seen("qpguard --max-qps 262144 --"), seen("env"));
    }
}

#[test]
fn the_pid_is_kept_and_a_fatal_signal_is_the_programs() {
    let output =
        host("bash -c 'echo pid $$; exec qpguard sh -c \"echo pid \\$\\$; kill -TERM \\$\\$\"'; echo status $?");
    let pids = output.has("status 143").numbers("pid");
    assert_eq!(pids[0], pids[1]);
}

#[test]
fn a_program_that_cannot_run_gives_the_status_of_env() {
    host("qpguard ./absent").exits(127).has("qpguard: ./absent: No such file");
    host("touch plain; qpguard ./plain").exits(126);
    host("echo 'echo no hash-bang' >script; chmod +x script; qpguard ./script").ok().prints("no hash-bang");
    host("qpguard --max-qps 0 true").exits(125).has("--max-qps");
    host("qpguard --max-qp 9 true").exits(125).has("--max-qps");
    host("qpguard").exits(125);
}

#[test]
fn with_no_adapter_or_no_launcher_only_the_shim_is_added() {
    for start in ["as_rank 100000 1000", "pretend_adapter mlx5_0;"] {
        let output = host(&format!("{start} qpguard sh -c 'env; grep -c libqpguard /proc/$$/maps'"));
        output.ok().has("LD_PRELOAD=").lacks(QUEUES).lacks("UCX_").lacks("qpguard: ");
    }
    host("qpguard --no-preload env").ok().lacks("LD_PRELOAD");
}

#[test]
fn a_bare_name_that_mpirun_would_find_here_still_starts() {
    host("cp /bin/echo hello; openmpi a:1 hello bare; openmpi a:1 qpguard hello wrapped; qpguard hello alone")
        .exits(127)
        .prints("bare\nwrapped");
}

#[test]
fn other_preloads_are_kept() {
    host("LD_PRELOAD=libm.so.6 qpguard printenv LD_PRELOAD").ok().has("libqpguard.so:libm.so.6");
}

#[test]
fn address_sanitizer_programs_run_directly_and_behind_a_script() {
    host("LD_PRELOAD=libm.so.6 observe.asan").exits(1).has("does not come first");
    host("qpguard observe.asan").exits(7);
    host("qpguard sh -c observe.asan").exits(7);
}

#[test]
fn a_soft_memlock_limit_is_raised_to_the_hard_one() {
    host("ulimit -l 2048; ulimit -S -l 64; qpguard bash -c 'ulimit -S -l'").prints("2048");
}

#[test]
fn wrapping_twice_equals_wrapping_once() {
    let options = "--stack openib --max-qps 262144";
    let through_script = "sh -c 'exec \"$@\"' sh";
    for wrappers in [
        format!("qpguard {options} qpguard"),
        format!("qpguard qpguard {options}"),
        format!("qpguard {options} {through_script} qpguard"),
        format!("qpguard {options} {through_script} qpguard {options}"),
    ] {
        let output = host(&format!("pretend_adapter mlx5_0; as_rank 3584 128 {wrappers} printenv {QUEUES} LD_PRELOAD"));
        output.ok().times(1, "qpguard: ").times(1, "libqpguard").shows(1, TWO_QUEUES);
    }
}

#[test]
fn a_full_read_only_or_foreign_dev_shm_costs_nothing_but_time() {
    for fault in [
        "mount -o remount,size=4k /dev/shm; head -c 4096 /dev/zero >/dev/shm/filler",
        "mount -o remount,ro /dev/shm",
        "mount -o remount,noexec /dev/shm",
        "mkdir -m 777 /dev/shm/qpguard-0",
    ] {
        let output = host(&format!(
            "cp $TARGET/qpguard .; {fault}; pretend_adapter mlx5_0
             as_rank 3584 128 ./qpguard --max-qps 262144 sh -c 'printenv {QUEUES}; grep libqpguard /proc/$$/maps'"
        ));
        output.ok().shows(1, TWO_QUEUES).has("/libqpguard-").lacks("ld.so");
    }
    host("cp $TARGET/qpguard .; ulimit -f 0; ./qpguard echo ran").ok().prints("ran");
}

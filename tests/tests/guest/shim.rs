//! The shim on the real kernel and libraries: what it counts, and what it blames.

use crate::finish;
use qpguard_tests::{Guest, Output, tool};

const SHIM: &str = "LD_PRELOAD=$TARGET/libqpguard.so";

/// The failure is named once, and the program sees the errnos that it sees without the shim.
#[track_caller]
fn names(guest: &mut Guest, setup: &str, steps: &str, cause: &str) -> Output {
    let mut run = |preload| guest.run(&format!("as() {{ \"$@\"; }}; {setup}; as env {preload} $LAB/verbs {steps}"));
    let (bare, watched) = (run(""), run(SHIM));
    bare.ok().has("errno ");
    watched.ok().prints(bare.stdout.trim()).times(1, "qpguard: [").has(&format!("qpguard: [{cause}]"));
    watched
}

#[test]
fn the_real_kernels_refusals_are_named() {
    let guest = &mut Guest::fresh();
    let as_nobody = "cp $LAB/verbs $TARGET/libqpguard.so /tmp; LAB=/tmp TARGET=/tmp; chmod 666 /dev/infiniband/*
        as() { setpriv --reuid 65534 \"$@\"; }";
    let memlock = names(
        guest,
        &format!("{as_nobody}; ulimit -l 64"),
        "register 32768 register 1048576 register 1048576",
        "memlock",
    );
    memlock.has("of this process's 64 KiB, and 1 MiB more").has("limits.conf").lacks("locked memory is");
    guest.run(&format!("ulimit -l 64; {SHIM} verbs register 1048576")).ok().lacks("errno").lacks("qpguard");

    let in_cgroup = "limit_nodes 5; echo $$ >/sys/fs/cgroup/lab/n1/job/cgroup.procs";
    for steps in ["rc 5", "rc 3 cq 8", "rc 3 srq 8", "rc 3 register 64", "extended 5", "dlvsym 5"] {
        names(guest, in_cgroup, steps, "cgroup-limit").has("5 of 5 verbs objects").has("errno 11");
    }
    let few_maps = "echo 500 >/proc/sys/vm/max_map_count; trap 'echo 65530 >/proc/sys/vm/max_map_count' EXIT";
    names(guest, few_maps, "use_maps 0 use_heap 16 rc 2", "map-count").has("of the 500 that");
    names(guest, "ulimit -n 64", "use_files 0 open 1", "open-files").has("all of this process's 64");
    names(guest, ":", "rc 1 send_wr 2000000 send_wr 2000000", "bad-attribute")
        .has("max_send_wr is 2,000,000, and the adapter's max_qp_wr is 1,048,576");
    names(guest, ":", "cq 40000", "bad-attribute").has("max_cqe is 32,767");
    names(guest, ":", "inline 9000", "bad-attribute").has("max_inline_data is 9,000");
    guest.run(&format!("{SHIM} verbs send_wr 2000000 rc 1")).has("errno 22").lacks("qpguard");

    names(guest, "small_adapter 20", "rc 22", "qp-limit")
        .has("alone holds 20")
        .times(1, "nearly out of queue pairs on rxe0: 18 of 20");
    guest
        .run(&format!("verbs rc 15 run '{SHIM} verbs rc 6'"))
        .has("20 of 20: this job 5, other jobs and the kernel 15")
        .has("others hold most");
}

#[track_caller]
fn ledger_equals_kernel(output: &Output, expected: &[u64]) {
    output
        .ok()
        .lacks("qpguard:")
        .check(output.numbers("ledger") == output.numbers("kernel"), "the ledger to equal the kernel");
    output.check(output.numbers("kernel") == expected, &format!("counts of {expected:?}"));
}

#[test]
fn every_path_counts_once_on_debians_and_on_the_newest_rdma_core() {
    let newest = tool("fetch-tool", &["rdma-core"]);
    let mut guest = Guest::fresh();
    for libraries in ["", &format!("{newest}/lib")] {
        let steps = "rc 1 ud 2 extended 4 dlvsym 8 register 8192 run compare destroy 9 run compare close 0 run compare";
        let output = guest.run(&format!(
            "LD_LIBRARY_PATH={libraries} {SHIM} verbs run 'grep libibverbs.so /proc/$PPID/maps' {steps}"
        ));
        ledger_equals_kernel(output.has(&format!("{libraries}/libibverbs.so")), &[15, 6, 6]);
        let refused =
            guest.run(&format!("LD_LIBRARY_PATH={libraries} {SHIM} verbs register 8192 run 'qpguard status' cq 40000"));
        refused.has("8 KiB").has("[bad-attribute]");
    }
    ledger_equals_kernel(&guest.run(&format!("{SHIM} $TARGET/../debug/qpguard-verbs-client compare")), &[3]);
}

#[test]
fn the_ledger_equals_the_kernel_under_mpi() {
    let mut guest = Guest::fresh();
    let over_libfabric = "-x FI_UNIVERSE_SIZE=16 --mca pml cm --mca mtl ofi --mca btl self --mca mtl_ofi_provider_include 'verbs;ofi_rxm'";
    for (launcher, flags, expected) in
        [("openmpi_openib", "", 18), ("openmpi_ucx", "", 6), ("openmpi", over_libfabric, 6)]
    {
        let job = format!("{launcher} n1:1,n2:1 {flags} -x WHILE_CONNECTED=compare qpguard alltoall.openmpi");
        ledger_equals_kernel(&finish(&mut guest, &job), &[expected]);
    }
}

#[test]
fn rdma_cores_programs_and_perftest_are_counted_and_undisturbed() {
    let mut guest = Guest::fresh();
    let pair = |program: &str, server: &str, client: &str| {
        format!(
            "{program} {server} >server 2>&1 & until ss -ltn | grep -q 18515 || rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done; {program} {client}"
        )
    };
    for (endless, expected) in [
        (pair("rping", "-s -a 192.0.2.1", "-c -a 192.0.2.1"), 2),
        (pair("ib_write_bw -x 1 -q 3 -s 64 -D 99", "", "192.0.2.1"), 6),
    ] {
        let connected =
            format!("until (($(rdma resource show qp | grep -c 'RC state RT') == {expected})); do sleep 0.2; done");
        let script = format!(
            "export {SHIM}; {endless} & {connected}; kill -STOP $(jobs -p); compare; kill -KILL $(jobs -p); wait; cat server"
        );
        ledger_equals_kernel(&guest.run(&script), &[expected]);
    }
    let finite = [
        "ibv_devinfo -v".to_owned(),
        "fi_info -p verbs".to_owned(),
        pair("rping -C 3 -v -V -a 192.0.2.1", "-s", "-c"),
        pair("ibv_rc_pingpong -g 1 -n 20 -c", "", "192.0.2.1"),
        pair("ibv_ud_pingpong -g 1 -n 20", "", "192.0.2.1"),
        pair("ibv_srq_pingpong -g 1 -q 2 -n 20", "", "192.0.2.1"),
        pair("ib_send_bw -x 1 -n 20 -s 64 -F", "", "192.0.2.1"),
    ];
    for program in finite {
        // Timings, QP numbers and addresses differ from run to run.
        let run = |guest: &mut Guest, preload| {
            guest.run(&format!("set -o pipefail; (export {preload}; {program} && wait) 2>&1 | sed -E 's/0x[0-9a-f]+|[0-9]*[.][0-9]+/N/g; s/[ \t]+/ /g' | grep -v -e DISCONNECT -e Conflicting"))
        };
        let bare = run(&mut guest, "LD_PRELOAD=");
        run(&mut guest, SHIM).ok().prints(bare.ok().stdout.trim());
    }
}

#[test]
fn hazards() {
    let mut guest = Guest::fresh();
    for (program, expected) in [
        ("hazard-threads", &[16][..]),
        ("hazard-fork", &[1]),
        ("hazard-constructor", &[1]),
        ("hazard-plugin $LAB/plugin.so", &[1, 1]),
    ] {
        ledger_equals_kernel(&guest.run(&format!("{SHIM} {program} compare")), expected);
    }
    for order in ["$LAB/other-preload.so:$TARGET/libqpguard.so", "$TARGET/libqpguard.so:$LAB/other-preload.so"] {
        ledger_equals_kernel(guest.run(&format!("LD_PRELOAD={order} verbs rc 2 run compare")).times(2, "traced"), &[2]);
    }
}

#[test]
fn doctor_and_status_see_the_real_adapter() {
    let mut guest = Guest::fresh();
    guest.run("qpguard doctor").ok().has("1 of 1,048,560 queue pairs are in use on rxe0");
    let full = guest.run("small_adapter 10; qpguard verbs rc 9 run 'qpguard status; qpguard doctor; test $? = 1'");
    full.ok().has("rxe0: 9 of 10 queue pairs").has("warning qp-limit").times(2, "alone holds 9");
}

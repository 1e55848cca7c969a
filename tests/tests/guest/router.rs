//! The pool, the quota, waiting and routing, on the real adapter.

use crate::finish;
use qpguard_tests::Guest;

#[test]
fn a_random_walk_sees_the_same_with_and_without_the_pool() {
    let mut guest = Guest::fresh();
    for seed in [1, 2] {
        let bare = guest.run(&format!("shuffle {seed} compare"));
        let pooled = guest.run(&format!("qpguard --pool 24 --summary shuffle {seed} compare"));
        pooled.ok().prints(bare.ok().shows(4, "digest").has("kernel 0").stdout.trim());
        let hits: u64 =
            pooled.stderr.split("pool: ").nth(1).unwrap().split(' ').next().unwrap().replace(',', "").parse().unwrap();
        pooled.check(hits > 300, "the pool to be used");
    }
}

#[test]
fn a_connected_qp_is_reused_only_after_its_quarantine() {
    let mut guest = Guest::fresh();
    guest.run("qpguard --pool 8 --summary churn 20 20").ok().has("pool: 0 hits, 60 missed");
    guest.run("qpguard --pool 64 --summary churn 100 8").ok().has("hits").lacks("pool: 0 hits");
    guest
        .run("qpguard --pool 8 --summary verbs ud 2 extended 2 destroy 4 run compare")
        .ok()
        .has("kernel 0")
        .lacks("pool:");
}

#[test]
fn parked_qps_stay_within_the_margin_and_go_back_under_pressure() {
    let mut guest = Guest::fresh();
    let idle_rank = "small_adapter 100; qpguard --pool 50 verbs rc 50 destroy 50 run";
    guest
        .run(&format!("{idle_rank} 'qpguard status; verbs rc 95'"))
        .ok()
        .has("5 parked")
        .has("made 95")
        .lacks("errno 12");
    // A refusal, and a create on a node that others have filled.
    guest.run(&format!("{idle_rank} true ud 100")).ok().has("made 100").lacks("errno 12");
    let neighbour =
        "env -u QPGUARD_POOL setsid -f verbs rc 80 run \"touch full; sleep 3\"; until [ -e full ]; do sleep 0.3; done";
    guest.run(&format!("{idle_rank} '{neighbour}' rc 1 run compare")).ok().has("kernel 81");
}

#[test]
fn sixteen_racers_get_exactly_the_quota_and_a_killed_ones_share_returns() {
    let script = "export LD_PRELOAD=$TARGET/libqpguard.so QPGUARD_QUOTA=100 PMIX_NAMESPACE=job OMPI_COMM_WORLD_SIZE=16
        paths=(rc extended dlvsym ud)
        for n in {0..15}; do verbs signal 19 ${paths[n % 4]} 20 signal 19 >$n.log 2>&1 & pids+=($!); done
        all_stopped() { until (($(ps -o state= -p ${pids[*]} | grep -c T) == 16)); do sleep 0.2; done; }
        all_stopped; kill -CONT ${pids[*]}; all_stopped; compare; cat *.log | grep -v errno
        victim=$(grep -c errno *.log | sort -t: -k2n | head -1); echo share $((20 - ${victim#*:}))
        kill -KILL ${pids[${victim%%.*}]}; wait ${pids[${victim%%.*}]}; verbs rc 100 | tail -1; kill -KILL ${pids[*]} 2>/dev/null; wait";
    let output = Guest::fresh().run(script);
    output
        .has("ledger 100 kernel 100")
        .times(1, "qpguard: [quota]")
        .check(output.number("made") == output.number("share"), "the share back");
}

#[test]
fn a_wrapped_job_adapts_to_its_quota() {
    let mut guest = Guest::fresh();
    guest
        .run("PRELOAD=$TARGET/libqpguard.so openmpi_openib n1:1,n2:1 -x QPGUARD_QUOTA=6 alltoall.openmpi")
        .dies()
        .has("[quota]");
    finish(&mut guest, "reset_lab; openmpi_openib n1:1,n2:1 qpguard --quota 6 alltoall.openmpi")
        .has("rc=8 ")
        .lacks("[quota]");
}

#[test]
fn a_job_waits_for_its_neighbour() {
    let mut guest = Guest::fresh();
    let neighbour = "reset_lab; small_adapter 20; node-ssh n1 \"verbs rc 18 run 'touch full; until grep -qs waits /tmp/job.log; do sleep 0.5; done'\" &>/dev/null &
        rm -f /tmp/job.log; until [[ -e full ]]; do sleep 0.2; done";
    guest.run(&format!("{neighbour}; mpich_ucx n1:1,n2:1 alltoall.mpich")).dies().has("failed to create RC QP");
    finish(&mut guest, &format!("{neighbour}; mpich_ucx n1:1,n2:1 qpguard --wait 60 alltoall.mpich"))
        .times(1, "waits up to 60 s")
        .lacks("[qp-limit]");

    let alone = guest.run("reset_lab; small_adapter 4; timeout 20 qpguard --wait 60 verbs rc 5");
    alone.ok().has("[qp-limit]").lacks("waits");
    guest
        .run("verbs rc 3 run 'qpguard --wait 1 verbs extended 4'")
        .ok()
        .times(1, "waits up to 1 s")
        .times(1, "[qp-limit]")
        .shows(3, "errno 12");
}

#[test]
fn a_job_that_overflows_one_adapter_is_spread_over_two() {
    let mut guest = Guest::fresh();
    let counts = "-x WHILE_CONNECTED='rdma resource'";
    for (launcher, limit, each) in [("openmpi_openib", 15, 27), ("openmpi_ucx", 7, 11)] {
        let setup = format!("reset_lab; add_adapter 1; small_adapter {limit}");
        guest.run(&format!("{setup}; {launcher} n1:2,n2:2 alltoall.openmpi")).dies().has("failed to create");
        let spread = format!(
            "{setup}; {launcher} n1:2,n2:2 {counts} qpguard --route spread --adapters 2 --ranks-per-node 2 alltoall.openmpi"
        );
        let output = finish(&mut guest, &spread);
        // Two ranks' QPs, and the kernel's own one.
        output.lacks("qpguard: over").check(output.numbers(" qp") == [each, each], "half of the QPs on each adapter");
    }
    let plain = "reset_lab; add_adapter 1; for n in 1 2 3 4; do QPGUARD_ROUTE=spread LD_PRELOAD=$TARGET/libqpguard.so verbs name 0; done";
    guest.run(plain).shows(2, "rxe0").shows(2, "rxe1");
}

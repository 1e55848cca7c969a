//! Routing over pretend adapters, and the quota on the paths that only the stand-in has.

use crate::plan::plan;
use crate::shim::on_stand_in;
use qpguard_tests::{Output, host};

/// Four adapters on one fabric: two beside CPU 0, and two on another socket.
const FOUR_ADAPTERS: &str = "for n in 0 1 2 3; do
        pretend_adapter mlx5_$n; a=sys/class/infiniband/mlx5_$n
        put $a/ports/1/gids/0 fe80:0000:0000:0000:0002:c903:0000:000$n; put $a/ports/1/sm_lid 0x1; put $a/device/numa_node $((n / 2))
    done
    put sys/devices/system/node/node0/cpulist 0-999; put sys/devices/system/node/node1/cpulist 1000; a=sys/class/infiniband";

fn devices(change: &str) -> Output {
    host(&format!(
        "{FOUR_ADAPTERS}; {change}; ranks 6 qpguard --route spread sh -c 'exec qpguard printenv UCX_NET_DEVICES'"
    ))
}

#[test]
fn ranks_fill_the_nearest_adapters_evenly_and_skip_those_that_are_down() {
    devices(":").shows(3, "mlx5_0:1").shows(3, "mlx5_1:1");
    devices("put $a/mlx5_0/ports/1/state '1: DOWN'").shows(6, "mlx5_1:1");
    devices("put $a/mlx5_0/ports/1/state '1: DOWN'; put sys/devices/system/node/node1/cpulist 0-999")
        .shows(2, "mlx5_1")
        .shows(2, "mlx5_3");
}

#[test]
fn separate_fabrics_and_the_users_choice_change_nothing() {
    devices("put $a/mlx5_3/ports/1/sm_lid 0x7").prints("").times(1, "mlx5_0 and mlx5_3 may be on separate fabrics");
    devices("export UCX_NET_DEVICES=mlx5_2:1").shows(6, "mlx5_2:1").times(1, "your UCX_NET_DEVICES=mlx5_2:1 is kept");
}

#[test]
fn plan_shows_the_effect_of_spreading_and_of_a_quota() {
    let case_a = "--ranks 3584 --nodes 128 --stack openib --max-qps 262144";
    let spread = plan("", &format!("{case_a} --route spread --adapters 2"));
    assert_eq!((&spread["verdict"], &spread["before"]["qps_per_node"]), (&"fits".into(), &(398_412 / 2).into()));
    assert_eq!(plan("", &format!("{case_a} --quota 110000"))["after"]["qps_per_node"], 99_624);
}

#[test]
fn the_quota_holds_on_provider_paths() {
    on_stand_in("QPGUARD_QUOTA=3 verbs dc 1 efa 1 devx 0x050000 devx 0x071000 xrc 1 opened 1 destroy 1 devx 0x050000")
        .shows(2, "errno 12")
        .times(1, "[quota]");
}

//! What ranks under the real launchers are given, for programs linked to the real libraries.

use crate::{QUEUES, TWO_QUEUES};
use qpguard_tests::host;

#[test]
fn a_short_last_node_gets_what_the_full_ones_get() {
    // Alone, the last node's one rank would fit with four queues.
    host(&format!("openmpi a:3,b:3,c:1 $WITH_OPENIB qpguard --max-qps 40 settings.openmpi {QUEUES} UCX_NUM_EPS"))
        .ok()
        .times(7, &format!("{QUEUES}={TWO_QUEUES} UCX_NUM_EPS=unset"))
        .times(1, "qpguard: ");
}

#[test]
fn one_open_mpi_can_hold_both_stacks() {
    let both = "--mca pml ob1,ucx --mca btl self,openib --mca btl_openib_allow_ib 1";
    host(&format!("openmpi a:2,b:2 {both} qpguard --max-qps 12 settings.openmpi {QUEUES} UCX_NUM_EPS"))
        .ok()
        .lacks("unset");
}

#[test]
fn components_that_the_installation_switches_off_are_not_planned_for() {
    host(&format!("openmpi a:2,b:2 qpguard --max-qps 4 settings.openmpi {QUEUES} UCX_NUM_EPS"))
        .ok()
        .times(8, "unset")
        .lacks("qpguard: ");
}

#[test]
fn a_script_gets_the_mild_settings_of_every_stack_that_its_launcher_allows() {
    let script = format!("qpguard --max-qps 12 sh -c 'settings.mpich {QUEUES} UCX_NUM_EPS'");
    host(&format!("openmpi a:2,b:2 {script}")).ok().lacks("unset").has("if this job uses openib");
    host(&format!("mpich a:2,b:2 {script}")).ok().times(4, &format!("{QUEUES}=unset UCX_NUM_EPS=257"));
}

#[test]
fn hydras_process_map_is_used_and_a_program_that_never_starts_mpi_still_exits_cleanly() {
    // Two ranks on a node need 14 QPs; all six on one would need 42.
    host("mpich a:2,b:2,c:2 qpguard --max-qps 20 settings.mpich UCX_NUM_EPS")
        .ok()
        .times(6, "=unset")
        .lacks("qpguard: ");
    host("mpich a:1,b:4,c:1 qpguard --max-qps 20 settings.mpich UCX_NUM_EPS").ok().shows(6, "=257").lacks("unset");
}

#[test]
fn mpi_init_works_after_the_question_to_hydra() {
    host("UCX_TLS=self,sm,rc mpich a:4 qpguard --max-qps 5 alltoall.mpich")
        .ok()
        .has("alltoall ok ranks=4")
        .has("is kept");
}

#[test]
fn nothing_job_wide_changes_where_some_ranks_may_be_unwrapped() {
    let wrapped = format!("qpguard --max-qps 12 settings.openmpi {QUEUES}");
    host(&format!("openmpi a:2,b:2 $WITH_OPENIB -n 2 {wrapped} : -n 2 -H b:2 true"))
        .ok()
        .times(2, "=unset")
        .has("several programs");
    host(&format!("openmpi a:2,b:2 $WITH_OPENIB qpguard --max-qps 12 spawner.openmpi {QUEUES}"))
        .ok()
        .times(4, "=unset")
        .has("can spawn");
}

#[test]
fn a_node_with_less_than_the_stated_limit_warns_and_still_agrees() {
    let script = format!(
        "pretend_adapter mlx5_0; put sys/fs/cgroup/rdma.max 'mlx5_0 hca_handle=max hca_object=100'
         put sys/fs/cgroup/rdma/rdma.max 'mlx5_0 hca_handle=max hca_object=100'
         openmpi a:2,b:2 $WITH_OPENIB qpguard --max-qps 1000 settings.openmpi {QUEUES}"
    );
    host(&script).ok().times(4, "=unset").times(2, "and allows 100");
}

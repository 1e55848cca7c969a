//! Real MPI jobs that die bare and finish wrapped.

use crate::finish;
use qpguard_tests::Guest;

struct Stack {
    launcher: &'static str,
    program: &'static str,
    /// How the library reports a refusal.
    complaint: &'static str,
}

const OPENIB: Stack =
    Stack { launcher: "openmpi_openib", program: "alltoall.openmpi", complaint: "failed to create a queue pair" };
const OPEN_MPI_UCX: Stack =
    Stack { launcher: "openmpi_ucx", program: "alltoall.openmpi", complaint: "failed to create RC QP" };
const MPICH_UCX: Stack =
    Stack { launcher: "mpich_ucx", program: "alltoall.mpich", complaint: "failed to create RC QP" };

fn rescue(Stack { launcher, program, complaint }: Stack, hosts: &str, limit: &str, counts: &str) {
    let mut guest = Guest::fresh();
    guest.run(&format!("{limit}; {launcher} {hosts} {program}")).dies().has(complaint);
    finish(&mut guest, &format!("reset_lab; {limit}; {launcher} {hosts} qpguard {program}"))
        .has(counts)
        .times(1, "qpguard: over");
}

#[test]
fn openib_under_a_cgroup() {
    rescue(OPENIB, "n1:3,n2:3", "limit_nodes 170", "rc=24 ud=6");
}

#[test]
fn openib_on_a_small_adapter_with_a_short_last_node() {
    rescue(OPENIB, "n1:2,n2:2,n3:1", "small_adapter 20", "rc=42 ud=5");
}

#[test]
fn open_mpi_over_ucx_under_a_cgroup_with_a_short_last_node() {
    rescue(OPEN_MPI_UCX, "n1:2,n2:2,n3:1", "limit_nodes 29", "rc=0 ud=5");
}

#[test]
fn open_mpi_over_ucx_on_a_small_adapter() {
    rescue(OPEN_MPI_UCX, "n1:2,n2:2", "small_adapter 8", "rc=0 ud=4");
}

#[test]
fn mpich_under_a_cgroup() {
    rescue(MPICH_UCX, "n1:2,n2:2", "limit_nodes 28", "rc=0 ud=4");
}

#[test]
fn mpich_on_a_small_adapter_with_a_short_last_node() {
    rescue(MPICH_UCX, "n1:2,n2:1", "small_adapter 6", "rc=0 ud=3");
}

#[test]
fn with_room_to_spare_nothing_changes_and_nothing_is_said() {
    let mut guest = Guest::fresh();
    guest.run("small_adapter 20").ok();
    for Stack { launcher, program, .. } in [OPENIB, OPEN_MPI_UCX, MPICH_UCX] {
        let bare = finish(&mut guest, &format!("{launcher} n1:1,n2:1 {program}"));
        let wrapped = finish(&mut guest, &format!("{launcher} n1:1,n2:1 qpguard {program}"));
        assert!(bare.number("rc=") > 0);
        assert_eq!((wrapped.number("rc="), wrapped.number("ud=")), (bare.number("rc="), bare.number("ud=")));
        wrapped.lacks("qpguard");
    }
}

#[test]
fn the_libraries_go_by_the_users_files() {
    let mut guest = Guest::fresh();
    let queues =
        "mkdir .openmpi; echo 'btl_openib_receive_queues = S,2048,64:S,12288,64:S,65536,64' >.openmpi/mca-params.conf";
    finish(&mut guest, &format!("{queues}; openmpi_openib n1:1,n2:1 qpguard --max-qps 4 alltoall.openmpi"))
        .has("rc=12 ")
        .has("is kept");
    finish(&mut guest, "echo UCX_NUM_EPS=2 >ucx.conf; mpich_ucx n1:1,n2:1 qpguard --max-qps 2 alltoall.mpich")
        .has("rc=4 ")
        .has("is kept");
}

#[test]
fn the_shim_alone_names_the_cause_once_for_each_node() {
    let mut guest = Guest::fresh();
    let output = guest.run("small_adapter 12; PRELOAD=$TARGET/libqpguard.so openmpi_openib n1:2,n2:1 alltoall.openmpi");
    output
        .dies()
        .times(1, "qpguard: [qp-limit] node n1 is out of queue pairs on rxe0")
        .has("12 of 12: this job 12")
        .has("is unlimited");
    let output = guest
        .run("reset_lab; limit_nodes 26; mpich_ucx n1:2,n2:1 -genv LD_PRELOAD $TARGET/libqpguard.so alltoall.mpich");
    output.dies().times(1, "qpguard: [cgroup-limit] node n1 ").has("/sys/fs/cgroup/lab/n1/rdma.max");
}

#[test]
fn the_adapter_is_queried_once_and_nothing_stays_open() {
    let launch = "QPGUARD_LOG=debug mpich_ucx n1:6 qpguard sh -c 'ls -l /proc/$$/fd; rdma resource'";
    Guest::fresh()
        .run(&format!("{launch}; {launch}"))
        .ok()
        .times(1, "querying the adapters")
        .lacks("uverbs")
        .times(12, "ctx 0");
}

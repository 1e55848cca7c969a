//! The planner's figures against the kernel's.

use crate::finish;
use qpguard_tests::Guest;

/// Plans the job for its program and for `--stack` alone, then runs it. Nodes are even, so a node has its share.
pub fn check(guest: &mut Guest, launch: &str, planning: &str, stack: &str, program: &str, (nodes, local): (u64, u64)) {
    let hosts: Vec<_> = (1..=nodes).map(|node| format!("n{node}:{local}")).collect();
    let plan = |guest: &mut Guest, what: &str| {
        let plan = guest.run(&format!(
            "{planning} qpguard plan --json --max-qps 1000 --ranks {} --nodes {nodes} {what}",
            nodes * local
        ));
        plan.json()["before"]["qps_per_node"].as_u64().unwrap()
    };
    let (for_program, for_stack) = (plan(guest, &format!("-- {program}")), plan(guest, &format!("--stack {stack}")));
    let output = finish(guest, &format!("{} {program}", launch.replace("HOSTS", &hosts.join(","))));
    let real = (output.number("rc=") + output.number("ud=")) / nodes;
    println!("{stack}, {program}, {nodes} x {local}: kernel {real}, planned {for_program}, with --stack {for_stack}");
    output.check(
        real <= for_program && for_program * 10 <= real * 11,
        &format!("up to 10% under the planned {for_program} a node"),
    );
    output.check(real <= for_stack, &format!("at most the {for_stack} planned for the stack"));
}

#[test]
fn openib_qps() {
    let mut guest = Guest::fresh();
    let planning = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,openib OMPI_MCA_btl_openib_allow_ib=1";
    let queues = "OMPI_MCA_btl_openib_receive_queues=P,128,32:S,65536,64";
    check(&mut guest, "openmpi_openib HOSTS", planning, "openib", "alltoall.openmpi", (2, 2));
    check(&mut guest, "openmpi_openib HOSTS", planning, "openib", "alltoall.openmpi", (2, 1));
    check(
        &mut guest,
        &format!("{queues} openmpi_openib HOSTS"),
        &format!("{queues} {planning}"),
        "openib",
        "alltoall.openmpi",
        (3, 1),
    );
}

#[test]
fn ucx_qps() {
    let mut guest = Guest::fresh();
    check(&mut guest, "openmpi_ucx HOSTS", "OMPI_MCA_pml=ucx", "ucx", "alltoall.openmpi", (2, 2));
    check(&mut guest, "mpich_ucx HOSTS", "", "ucx", "alltoall.mpich", (3, 1));
    check(&mut guest, "UCX_NUM_EPS=257 mpich_ucx HOSTS", "UCX_NUM_EPS=257", "ucx", "alltoall.mpich", (2, 2));
}

#[test]
fn an_explicit_transport_is_what_the_kernel_sees() {
    finish(&mut Guest::fresh(), "UCX_TLS=rc,sm,self mpich_ucx n1:1,n2:1 qpguard --transport ud alltoall.mpich")
        .has("rc=0 ud=2");
}

#[test]
fn openib_memory() {
    let mut guest = Guest::fresh();
    for queues in ["", "P,128,256,192,128:P,65536,64"] {
        // The plan is for full shared queues, which these are from the start when they cannot grow.
        let settings = format!(
            "export OMPI_MCA_btl_openib_enable_srq_resize=0; [[ -z '{queues}' ]] || export OMPI_MCA_btl_openib_receive_queues={queues}"
        );
        let plan = guest.run(&format!("{settings}; qpguard plan --json --ranks 3 --nodes 3 --stack openib")).json();
        let planned = plan["before"]["memory_bytes_per_node"].as_u64().unwrap() >> 10;
        let real = finish(&mut guest, &format!("{settings}; openmpi_openib n1:1,n2:1,n3:1 gather.openmpi 10 8"))
            .number("pinned_kib=");
        println!("queues `{queues}`: {real} KiB registered, {planned} planned");
        assert!(planned.abs_diff(real) * 4 <= real);
    }
}

#[test]
fn case_c_in_small() {
    let mut guest = Guest::fresh();
    let mut pinned = |wrapper| {
        finish(&mut guest, &format!("openmpi_openib n1:1,n2:1,n3:1 {wrapper} gather.openmpi 2000 8000"))
            .number("pinned_kib=")
    };
    let (bare, wrapped) = (pinned(""), pinned("qpguard --ranks-per-node 1 --max-memory 16M"));
    println!("{bare} KiB bare, {wrapped} KiB wrapped");
    assert!(wrapped * 2 <= bare && wrapped <= 16 << 10);
}

/// Every rank floods every other with far more sends than it has buffers: eager ones, then RDMA ones.
#[test]
fn the_bound_on_queued_sends_does_not_deadlock() {
    let mut guest = Guest::fresh();
    for messages in ["150 100", "60 300000"] {
        let job = format!(
            "openmpi_openib n1:1,n2:1,n3:1 --mca btl_openib_use_eager_rdma 1 qpguard --ranks-per-node 1 --max-memory 10M gather.openmpi {messages} 3"
        );
        finish(&mut guest, &job).has("free_list_max=64");
    }
}

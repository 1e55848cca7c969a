//! Tests on the real kernel, adapter and libraries in the lab's guest.

mod current_releases;
mod packages;
mod planned;
mod rescue;
mod router;
mod shim;

use qpguard_tests::{Guest, Output};

/// Runs an MPI job that must finish with right data, having sent it through the adapter.
#[track_caller]
fn finish(guest: &mut Guest, job: &str) -> Output {
    let output = guest.run(&format!("before=$(sent_packets); {job} && echo packets $(($(sent_packets) - before))"));
    output.ok().has(" ok ranks=");
    output.check(output.number("packets") > 0, "data on RDMA");
    output
}

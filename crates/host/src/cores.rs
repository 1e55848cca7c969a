//! Reads the node's cores, and what the scheduler's files say of the job's part of them.

use crate::sys::file;
use crate::sysfs::{Sysfs, read_cpu_list};
use crate::{cgroup, identity};
use qpguard_planner::env::Env;
use qpguard_planner::psm::cores::{Allocation, Cores};

/// `stated` is the value of `--cores`.
pub fn read(sysfs: &Sysfs, stated: Option<u64>) -> Option<Cores> {
    if let Some(all) = stated {
        return Some(Cores::stated(all));
    }
    let folder = sysfs.path("devices/system/cpu");
    let cpus = read_cpu_list(&folder.join("online"))?.len() as u64;
    let siblings = read_cpu_list(&folder.join("cpu0/topology/thread_siblings_list"));
    let threads_each = siblings.map_or(1, |siblings| siblings.len() as u64);
    Some(Cores {
        all: cpus.div_ceil(threads_each),
        threads_each,
    })
}

pub fn allocation(env: &Env, sysfs: &Sysfs) -> Allocation {
    let mut allocation = Allocation::default();
    if env.has("SLURM_CPUS_ON_NODE") {
        allocation.cpuset_threads = threads_in_slurms_cpuset(sysfs);
    }
    if let Some(host_file) = env.get("PE_HOSTFILE").and_then(file::read) {
        allocation.listed_slots = slots_of(&identity::host_name(), &host_file);
    }
    allocation
}

fn threads_in_slurms_cpuset(sysfs: &Sysfs) -> Option<u64> {
    for level in cgroup::levels(sysfs, "cpuset") {
        let name = level.file_name().unwrap_or_default();
        if name.as_encoded_bytes().starts_with(b"job_") {
            return Some(read_cpu_list(&level.join("cpuset.cpus"))?.len() as u64);
        }
    }
    None
}

/// Grid Engine's host file has a line such as `node1.example 8 all.q` for each queue on a host.
fn slots_of(host: &str, host_file: &str) -> Option<u64> {
    let mut slots = 0;
    for line in host_file.lines() {
        let mut fields = line.split_whitespace();
        let (Some(listed_host), Some(count)) = (fields.next(), fields.next()) else {
            continue;
        };
        if listed_host.split('.').next() == host.split('.').next() {
            slots += u64::from(count.parse::<u32>().unwrap_or(0));
        }
    }
    if slots == 0 {
        return None;
    }
    Some(slots)
}

//! What can be read on the node at the moment a verb fails.

use crate::env::Env;
use crate::ledger::Report;
use crate::sysfs::Sysfs;
use crate::verbs::{DeviceAttr, QpCap};
use crate::{cgroup, netlink, text};
use rustix::process::{Resource, getrlimit};

/// What the program asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    /// The capacities are unknown on some paths.
    Qp(Option<QpCap>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub verb: &'static str,
    pub errno: i32,
    pub request: Request,
    pub adapter: String,
    pub device: Option<DeviceAttr>,
}

/// None stands for "could not be read", never for zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub program: String,
    /// Whether the wrapper planned this job.
    pub wrapped: bool,
    pub usage: Vec<netlink::Usage>,
    pub job: Option<Report>,
    pub cgroup: Vec<cgroup::Limit>,
    pub memlock_unlimited: bool,
    pub free_memory: Option<u64>,
}

/// Set by the wrapper, to the job that it planned.
pub const WRAPPED: &str = "QPGUARD_WRAPPED";

impl Evidence {
    pub fn gather(env: &Env, job: Option<Report>) -> Self {
        // Counts first: they fall as soon as the job's other ranks start to die.
        let usage = netlink::usage();
        let cgroup = cgroup::limits(&Sysfs::of(env));
        let command = text::read("/proc/self/cmdline").unwrap_or_default();
        Self {
            program: text::printable(command.split('\0').next().filter(|name| !name.is_empty()).unwrap_or("./app")),
            wrapped: env.has(WRAPPED),
            usage,
            job,
            cgroup,
            memlock_unlimited: getrlimit(Resource::Memlock).current.is_none(),
            free_memory: text::read("/proc/meminfo").and_then(|meminfo| kibibytes(&meminfo, "MemAvailable:")),
        }
    }
}

/// A line such as `MemAvailable: 1024 kB`, in bytes.
fn kibibytes(content: &str, key: &str) -> Option<u64> {
    let value = content.lines().find_map(|line| line.strip_prefix(key))?;
    value.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
}

//! What can be read on the node at the moment a verb fails.

use crate::env::Env;
use crate::ledger::{self, Report};
use crate::limits::Limits;
use crate::sysfs::Sysfs;
use crate::verbs::{DeviceAttr, QpCap};
use crate::{cgroup, netlink, text};

/// What the program asked for. Sizes are unknown on some paths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Qp(Option<QpCap>),
    Cq {
        entries: Option<u32>,
    },
    /// (work requests, scatter entries)
    Srq(Option<(u32, u32)>),
    Memory {
        bytes: u64,
    },
    Device,
    /// A doorbell page.
    Uar,
    Other,
}

/// Why mlx5's firmware refused a DEVX command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Firmware {
    pub status: u8,
    pub syndrome: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub verb: &'static str,
    pub errno: i32,
    pub request: Request,
    pub firmware: Option<Firmware>,
    pub adapter: String,
    pub device: Option<DeviceAttr>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub program: String,
    /// Whether the wrapper planned this job.
    pub wrapped: bool,
    pub usage: Vec<netlink::Usage>,
    pub job: Option<Report>,
    /// The other jobs whose ledgers we may read.
    pub neighbours: Vec<Report>,
    pub cgroup: Vec<cgroup::Limit>,
    pub limits: Limits,
}

/// Set by the wrapper.
pub const WRAPPED: &str = "QPGUARD_WRAPPED";

impl Evidence {
    pub fn gather(env: &Env, job: impl FnOnce() -> Option<Report>) -> Self {
        // Counts first: they fall as soon as the job's other ranks start to die.
        let (usage, sysfs) = (netlink::usage(), Sysfs::of(env));
        let (cgroup, job) = (cgroup::limits(&sysfs), job());
        let is_neighbour = |report: &Report| job.as_ref().is_none_or(|job| job.job != report.job);
        let command = text::read("/proc/self/cmdline").unwrap_or_default();
        Self {
            program: text::printable(
                command
                    .split('\0')
                    .next()
                    .filter(|name| !name.is_empty())
                    .unwrap_or("./app"),
            ),
            wrapped: env.has(WRAPPED),
            limits: Limits::read(env, &sysfs),
            neighbours: ledger::survey()
                .into_iter()
                .flat_map(|user| user.jobs)
                .filter(is_neighbour)
                .collect(),
            usage,
            job,
            cgroup,
        }
    }

    pub fn usage_of(&self, adapter: &str) -> Option<&netlink::Usage> {
        self.usage.iter().find(|usage| usage.adapter == adapter)
    }
}

//! The memory that this node has, and that this process's cgroups leave it.

use crate::cgroup;
use crate::sys::file;
use crate::sysfs::Sysfs;
use std::path::Path;

/// In bytes.
#[derive(Clone, Copy)]
pub struct NodeMemory {
    pub total: u64,
    /// Kernels before 3.14 do not tell.
    available: Option<u64>,
}

impl NodeMemory {
    pub fn read() -> Option<Self> {
        let table = file::read("/proc/meminfo")?;
        Some(Self {
            total: kibibytes(&table, "MemTotal:")?,
            available: kibibytes(&table, "MemAvailable:"),
        })
    }
}

/// The most that this process and the others in its cgroups may use.
pub fn usable(node: Option<NodeMemory>, sysfs: &Sysfs) -> Option<u64> {
    let levels = cgroup::levels(sysfs, "memory");
    let limits = levels.iter().filter_map(|level| limit_of(level));
    limits.chain(node.map(|node| node.total)).min()
}

/// How much of that is left.
pub fn free(node: Option<NodeMemory>, sysfs: &Sysfs) -> Option<u64> {
    let levels = cgroup::levels(sysfs, "memory");
    let rooms = levels.iter().filter_map(|level| room_in(level));
    rooms.chain(node.and_then(|node| node.available)).min()
}

/// A line such as `MemAvailable: 1024 kB`, in bytes.
pub fn kibibytes(table: &str, key: &str) -> Option<u64> {
    file::field(table, key)?
        .parse::<u64>()
        .ok()?
        .checked_mul(1024)
}

fn in_v2_or_v1(level: &Path, v2: &str, v1: &str) -> Option<u64> {
    file::read_value(level.join(v2)).or_else(|| file::read_value(level.join(v1)))
}

fn limit_of(level: &Path) -> Option<u64> {
    in_v2_or_v1(level, "memory.max", "memory.limit_in_bytes")
}

/// The memory left in one cgroup. Cached files do not count: the kernel drops them before it
/// refuses.
fn room_in(level: &Path) -> Option<u64> {
    let most = limit_of(level)?;
    let used = in_v2_or_v1(level, "memory.current", "memory.usage_in_bytes")?;
    let statistics = file::read(level.join("memory.stat"))?;
    let cached = file::field(&statistics, "file ").or(file::field(&statistics, "total_cache "))?;
    Some(most.saturating_sub(used.saturating_sub(cached.parse().ok()?)))
}

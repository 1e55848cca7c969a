//! The limits on this process and node, other than the adapter's own. None stands for "could not be read".

use crate::env::Env;
use crate::sysfs::Sysfs;
use crate::{cgroup, process, text};
use rustix::process::{Resource, getrlimit};
use std::io::Read;
use std::path::Path;

/// None is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rlimit {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Used {
    pub used: u64,
    pub of: u64,
}

/// What started this process, and so gave it its rlimits. limits.conf reaches only a login.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Origin {
    Slurm,
    GridEngine,
    Pbs,
    Container,
    Systemd,
    #[default]
    Login,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub memlock: Rlimit,
    pub pinned: Option<u64>,
    /// CAP_IPC_LOCK, which lifts the memlock limit.
    pub may_lock_any: bool,
    pub open_files: Rlimit,
    pub maps: Option<Used>,
    pub total_memory: Option<u64>,
    /// On the node or under the memory cgroup, whichever has less.
    pub free_memory: Option<u64>,
    /// The memory that mlx4's translation table covers, where the site has fixed its size.
    pub mtt_bytes: Option<u64>,
    pub origin: Origin,
}

impl Origin {
    pub fn of_daemon(name: &str) -> Option<Self> {
        let daemons = [
            ("slurm", Self::Slurm),
            ("sge_", Self::GridEngine),
            ("pbs_mom", Self::Pbs),
            ("containerd", Self::Container),
            ("conmon", Self::Container),
        ];
        daemons
            .into_iter()
            .find(|daemon| name.starts_with(daemon.0))
            .map(|daemon| daemon.1)
    }

    fn read(env: &Env) -> Self {
        let ancestors: Vec<_> = process::ancestors().collect();
        let is_container = env.has("KUBERNETES_SERVICE_HOST")
            || ["/.dockerenv", "/run/.containerenv"]
                .iter()
                .any(|file| Path::new(file).exists());
        let is_service = env.has("INVOCATION_ID")
            && !ancestors
                .iter()
                .any(|process| process.name.starts_with("sshd"));
        let by_daemon = ancestors
            .iter()
            .find_map(|process| Self::of_daemon(&process.name));
        by_daemon
            .or(is_container.then_some(Self::Container))
            .or(is_service.then_some(Self::Systemd))
            .unwrap_or_default()
    }
}

impl Limits {
    pub fn read(env: &Env, sysfs: &Sysfs) -> Self {
        const CAP_IPC_LOCK: u64 = 1 << 14;
        let rlimit = |resource| {
            let limit = getrlimit(resource);
            Rlimit {
                soft: limit.current,
                hard: limit.maximum,
            }
        };
        let (status, meminfo) = (
            text::read("/proc/self/status").unwrap_or_default(),
            text::read("/proc/meminfo").unwrap_or_default(),
        );
        let capabilities = field(&status, "CapEff:")
            .and_then(|bits| u64::from_str_radix(bits, 16).ok())
            .unwrap_or(0);
        // The capability counts only in the first user namespace, not for a container's own root.
        let is_real_root = text::read("/proc/self/uid_map")
            .is_none_or(|map| map.split_whitespace().eq(["0", "0", "4294967295"]));
        let parameter = |name| {
            text::read(sysfs.path("module/mlx4_core/parameters").join(name))?
                .parse::<u8>()
                .ok()
        };
        let entries = parameter("log_num_mtt")
            .filter(|log| *log > 0)
            .zip(parameter("log_mtts_per_seg"));
        Self {
            memlock: rlimit(Resource::Memlock),
            // Kernels before 3.2 count it as locked.
            pinned: kibibytes(&status, "VmPin:").or(kibibytes(&status, "VmLck:")),
            may_lock_any: capabilities & CAP_IPC_LOCK != 0 && is_real_root,
            open_files: rlimit(Resource::Nofile),
            maps: count_maps()
                .zip(text::read("/proc/sys/vm/max_map_count").and_then(|most| most.parse().ok()))
                .map(|(used, of)| Used { used, of }),
            total_memory: kibibytes(&meminfo, "MemTotal:"),
            free_memory: kibibytes(&meminfo, "MemAvailable:")
                .into_iter()
                .chain(cgroup_memory_room(sysfs))
                .min(),
            mtt_bytes: entries.and_then(|(segments, each)| {
                2u64.checked_pow(u32::from(segments) + u32::from(each))?
                    .checked_mul(rustix::param::page_size() as u64)
            }),
            origin: Origin::read(env),
        }
    }

    /// The memlock limit, if one binds.
    pub fn lockable(&self) -> Option<u64> {
        self.memlock.soft.filter(|_| !self.may_lock_any)
    }
}

fn field<'a>(content: &'a str, key: &str) -> Option<&'a str> {
    content
        .lines()
        .find_map(|line| line.strip_prefix(key))?
        .split_whitespace()
        .next()
}

/// A line such as `MemAvailable: 1024 kB`, in bytes.
fn kibibytes(content: &str, key: &str) -> Option<u64> {
    field(content, key)?.parse::<u64>().ok()?.checked_mul(1024)
}

/// Without allocating: at this limit, malloc fails too.
fn count_maps() -> Option<u64> {
    let (mut file, mut block, mut lines) =
        (std::fs::File::open("/proc/self/maps").ok()?, [0; 2048], 0);
    loop {
        match file.read(&mut block).ok()? {
            0 => return Some(lines),
            length => {
                lines += block
                    .iter()
                    .take(length)
                    .filter(|byte| **byte == b'\n')
                    .count() as u64
            }
        }
    }
}

/// Cached files do not count: the kernel drops them before it refuses.
fn cgroup_memory_room(sysfs: &Sysfs) -> Option<u64> {
    let room = |level: &std::path::PathBuf| {
        let number = |names: [&str; 2]| {
            names
                .iter()
                .find_map(|name| text::read(level.join(name))?.parse::<u64>().ok())
        };
        let (most, used) = (
            number(["memory.max", "memory.limit_in_bytes"])?,
            number(["memory.current", "memory.usage_in_bytes"])?,
        );
        let statistics = text::read(level.join("memory.stat"))?;
        let cached = field(&statistics, "file ")
            .or(field(&statistics, "total_cache "))?
            .parse()
            .ok()?;
        Some(most.saturating_sub(used.saturating_sub(cached)))
    };
    cgroup::levels(sysfs, "memory")
        .iter()
        .filter_map(room)
        .min()
}

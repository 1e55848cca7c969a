//! The limits on this process and node, other than the adapter's own.

use crate::memory::{self, NodeMemory, kibibytes};
use crate::process;
use crate::sys::{self, file};
use crate::sysfs::Sysfs;
use qpguard_planner::env::Env;
use rustix::process::{Resource, getrlimit, setrlimit};
use std::io::Read;
use std::path::Path;

/// None is unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rlimit {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

impl Rlimit {
    fn read(resource: Resource) -> Self {
        let limit = getrlimit(resource);
        Self {
            soft: limit.current,
            hard: limit.maximum,
        }
    }

    /// Whether a process could raise the limit by itself.
    pub fn is_below_hard(self) -> bool {
        self.soft
            .is_some_and(|soft| self.hard.is_none_or(|hard| soft < hard))
    }
}

pub fn memlock() -> Rlimit {
    Rlimit::read(Resource::Memlock)
}

/// The most that this process can pin once its soft limit is raised. None if nothing binds it.
pub fn hard_memlock() -> Option<u64> {
    memlock().hard.filter(|_| !may_lock_any())
}

/// The most that it can pin now.
pub fn soft_memlock() -> Option<u64> {
    memlock().soft.filter(|_| !may_lock_any())
}

fn may_lock_any() -> bool {
    has_ipc_lock(&file::read("/proc/self/status").unwrap_or_default())
}

/// Raises this process's soft limit on locked memory to the hard one.
pub fn raise_memlock() {
    let mut limit = getrlimit(Resource::Memlock);
    limit.current = limit.maximum;
    if let Err(error) = setrlimit(Resource::Memlock, limit) {
        log::debug!("the limit on locked memory stays as it is: {error}");
    }
}

/// This process's memory mappings, and the most that it may have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mappings {
    pub used: u64,
    pub most: u64,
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

/// None stands for "could not be read".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub memlock: Rlimit,
    /// The bytes that this process has pinned.
    pub pinned: Option<u64>,
    /// CAP_IPC_LOCK, which lifts the memlock limit.
    pub may_lock_any: bool,
    pub open_files: Rlimit,
    pub mappings: Option<Mappings>,
    pub total_memory: Option<u64>,
    /// On the node or under the memory cgroup, whichever has less.
    pub free_memory: Option<u64>,
    /// The memory that mlx4's translation table covers, where the site has fixed its size.
    pub mtt_bytes: Option<u64>,
    pub origin: Origin,
}

impl Origin {
    fn of_daemon(name: &str) -> Option<Self> {
        let daemons = [
            ("slurm", Self::Slurm),
            ("sge_", Self::GridEngine),
            ("pbs_mom", Self::Pbs),
            ("containerd", Self::Container),
            ("conmon", Self::Container),
        ];
        let (_, origin) = daemons
            .into_iter()
            .find(|(start, _)| name.starts_with(start))?;
        Some(origin)
    }

    pub fn read(env: &Env) -> Self {
        let mut is_under_sshd = false;
        for ancestor in process::ancestors() {
            if let Some(origin) = Self::of_daemon(&ancestor.name) {
                return origin;
            }
            is_under_sshd |= ancestor.name.starts_with("sshd");
        }
        let has_container_file =
            Path::new("/.dockerenv").exists() || Path::new("/run/.containerenv").exists();
        if env.has("KUBERNETES_SERVICE_HOST") || has_container_file {
            Self::Container
        } else if env.has("INVOCATION_ID") && !is_under_sshd {
            Self::Systemd
        } else {
            Self::Login
        }
    }
}

impl Limits {
    pub fn read(env: &Env, sysfs: &Sysfs) -> Self {
        let status = file::read("/proc/self/status").unwrap_or_default();
        let memory = NodeMemory::read();
        Self {
            memlock: memlock(),
            // Kernels before 3.2 count it as locked.
            pinned: kibibytes(&status, "VmPin:").or(kibibytes(&status, "VmLck:")),
            may_lock_any: has_ipc_lock(&status),
            open_files: Rlimit::read(Resource::Nofile),
            mappings: mappings(),
            total_memory: memory.map(|memory| memory.total),
            free_memory: memory::free(memory, sysfs),
            mtt_bytes: mtt_bytes(sysfs),
            origin: Origin::read(env),
        }
    }

    /// The memlock limit, if one binds.
    pub fn lockable(&self) -> Option<u64> {
        if self.may_lock_any {
            return None;
        }
        self.memlock.soft
    }
}

/// The hard memlock limit of a scheduler's daemon, which its jobs inherit.
pub struct DaemonLimit {
    pub daemon: String,
    pub origin: Origin,
    pub memlock: Rlimit,
}

pub fn of_scheduler_daemon() -> Option<DaemonLimit> {
    let mut processes = process::all_pids()
        .into_iter()
        .filter_map(process::Process::read);
    let daemon = processes.find(|process| process.name == "slurmd" || process.name == "pbs_mom")?;
    let table = file::read(format!("/proc/{}/limits", daemon.pid))?;
    let soft_and_hard = table
        .lines()
        .find_map(|line| line.strip_prefix("Max locked memory"))?;
    // What is not a number is `unlimited`.
    let hard = soft_and_hard.split_whitespace().nth(1)?.parse().ok();
    Some(DaemonLimit {
        origin: Origin::of_daemon(&daemon.name)?,
        daemon: daemon.name,
        memlock: Rlimit { soft: hard, hard },
    })
}

fn has_ipc_lock(status: &str) -> bool {
    const CAP_IPC_LOCK: u64 = 1 << 14;
    let bits = file::field(status, "CapEff:").unwrap_or_default();
    let capabilities = u64::from_str_radix(bits, 16).unwrap_or(0);
    // The capability counts only in the first user namespace, not for a container's own root.
    let uid_map = file::read("/proc/self/uid_map");
    let is_first_namespace =
        uid_map.is_none_or(|map| map.split_whitespace().eq(["0", "0", "4294967295"]));
    capabilities & CAP_IPC_LOCK != 0 && is_first_namespace
}

/// Counts without allocating: at this limit, malloc fails too.
fn mappings() -> Option<Mappings> {
    let mut maps = std::fs::File::open("/proc/self/maps").ok()?;
    let mut block = [0; 2048];
    let mut used = 0;
    loop {
        let length = maps.read(&mut block).ok()?;
        if length == 0 {
            break;
        }
        used += block
            .iter()
            .take(length)
            .filter(|byte| **byte == b'\n')
            .count() as u64;
    }
    drop(maps);
    Some(Mappings {
        used,
        most: file::read_value("/proc/sys/vm/max_map_count")?,
    })
}

fn mtt_bytes(sysfs: &Sysfs) -> Option<u64> {
    let parameters = sysfs.path("module/mlx4_core/parameters");
    let log_segments: u8 = file::read_value(parameters.join("log_num_mtt"))?;
    let log_pages_each: u8 = file::read_value(parameters.join("log_mtts_per_seg"))?;
    // 0 stands for the driver's own choice.
    if log_segments == 0 {
        return None;
    }
    let pages = 2u64.checked_pow(u32::from(log_segments) + u32::from(log_pages_each))?;
    pages.checked_mul(sys::page_size())
}

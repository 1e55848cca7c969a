//! Limits that a process inherits: locked memory and open files.

use crate::cause::{Cause, Confidence};
use crate::evidence::Evidence;
use crate::failure::{Attempt, Failure};
use crate::finding::Finding;
use qpguard_host::limits::{Origin, Rlimit};
use qpguard_host::sys;
use qpguard_planner::text::{bytes, count};

/// One limit, as each tool spells it.
pub struct Spelling {
    ulimit: char,
    systemd: &'static str,
    grid_engine: &'static str,
    docker: &'static str,
    /// The value that lifts it.
    value: &'static str,
}

pub const MEMLOCK: Spelling = Spelling {
    ulimit: 'l',
    systemd: "MEMLOCK",
    grid_engine: "H_MEMORYLOCKED",
    docker: "memlock=-1:-1",
    value: "infinity",
};
pub const OPEN_FILES: Spelling = Spelling {
    ulimit: 'n',
    systemd: "NOFILE",
    grid_engine: "H_DESCRIPTORS",
    docker: "nofile=1048576",
    value: "1048576",
};

impl Spelling {
    /// Where the limit came from, and the exact setting that lifts it there.
    pub fn fix(&self, limit: Rlimit, origin: Origin) -> String {
        let at_origin = self.fix_at(origin);
        if !limit.is_below_hard() {
            return at_origin;
        }
        let letter = self.ulimit;
        format!(
            "only the soft limit is low, so run `ulimit -S -{letter} hard` in each rank; \
             {at_origin}"
        )
    }

    pub fn fix_at(&self, origin: Origin) -> String {
        let Self {
            systemd,
            grid_engine,
            docker,
            value,
            ..
        } = self;
        let in_unit =
            |unit| format!("Limit{systemd}={value} in {unit} (systemctl edit, then restart)");
        match origin {
            Origin::Slurm => format!(
                "it comes from slurmd: set {}, \
                 and PropagateResourceLimitsExcept={systemd} in slurm.conf",
                in_unit("slurmd.service")
            ),
            Origin::GridEngine => format!(
                "it comes from sge_execd: add {grid_engine}={value} to execd_params (qconf -mconf)"
            ),
            Origin::Pbs => format!("it comes from pbs_mom: set {}", in_unit("its service")),
            Origin::Container => format!(
                "it comes from the container runtime: run with --ulimit {docker}, or set {}",
                in_unit("containerd.service")
            ),
            Origin::Systemd => format!(
                "it comes from systemd: set {}",
                in_unit("the service that started this")
            ),
            Origin::Login => format!(
                "it comes from your login: add `* - {} {value}` to /etc/security/limits.conf",
                systemd.to_ascii_lowercase()
            ),
        }
    }
}

pub fn memlock(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let limits = &evidence.limits;
    if !evidence.is_memlock_known {
        return Some(Finding::possible(Cause::Memlock));
    }
    let limit = limits.lockable()?;
    if failure.errno == Some(libc::EPERM) && limit > 0 {
        return None;
    }
    if !evidence.is_live {
        return Some(by_stated_limit(limit));
    }
    let room = limit.saturating_sub(limits.pinned.unwrap_or(0));
    let confidence = confidence_that_it_needs_more(failure.attempt, room)?;
    let mut finding = Finding::new(
        Cause::Memlock,
        confidence,
        "has reached the limit on locked memory",
    );

    let pinned = limits.pinned.map_or("an unknown amount".into(), bytes);
    let mut in_use = format!("{pinned} of this process's {}", bytes(limit));
    if let Some(requested) = failure.requested_bytes() {
        in_use += &format!(", and {} more was asked for", bytes(requested));
    }
    finding.add("in use", in_use);

    let lift = MEMLOCK.fix(limits.memlock, limits.origin);
    finding.fix = if limits.memlock.is_below_hard() {
        format!("run it under qpguard in act mode, which raises the limit. Or: {lift}")
    } else {
        format!("ask an administrator to lift the limit; {lift}")
    };
    Some(finding)
}

/// A log does not tell how much was pinned. Jobs seldom reach a limit that is a share of the node's
/// memory.
pub fn by_stated_limit(limit: u64) -> Finding {
    const LOW: u64 = 1 << 30;
    let mut finding = Finding::possible(Cause::Memlock);
    if limit <= LOW {
        finding.confidence = Confidence::Likely;
    }
    finding
}

fn confidence_that_it_needs_more(attempt: Attempt, room: u64) -> Option<Confidence> {
    /// A queue's ring is pinned too. Its size is the provider's secret, but seldom above this.
    const LARGE_RING: u64 = 1 << 20;
    const COMPLETION_SIZE: u64 = 64;
    let (most_pinned, confidence) = match attempt {
        // An unaligned region takes up to two pages more.
        Attempt::Memory { bytes } => (
            bytes.saturating_add(2 * sys::page_size()),
            Confidence::Certain,
        ),
        Attempt::Cq {
            entries: Some(entries),
        } => (
            LARGE_RING.max(u64::from(entries) * COMPLETION_SIZE),
            Confidence::Likely,
        ),
        Attempt::Uar => return None,
        _ => (LARGE_RING, Confidence::Likely),
    };
    if most_pinned <= room {
        return None;
    }
    Some(confidence)
}

pub fn open_files(failure: &Failure, evidence: &Evidence) -> Finding {
    let limits = &evidence.limits;
    let mut finding = Finding::new(
        Cause::OpenFiles,
        Confidence::Possible,
        "is out of file descriptors",
    );
    if failure.errno == Some(libc::ENFILE) {
        finding.add("in use", "all that the node allows");
        finding.fix = "ask an administrator to raise the sysctl fs.file-max".into();
    } else if let Some(most) = limits.open_files.soft {
        finding.add("in use", format!("all of this process's {}", count(most)));
        finding.fix = OPEN_FILES.fix(limits.open_files, limits.origin);
    }
    finding
}

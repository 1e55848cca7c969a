//! Limits that a process inherits: locked memory and open files.

use super::{Cause, Confidence, Finding};
use crate::evidence::{Evidence, Failure, Request};
use crate::limits::{Origin, Rlimit};
use crate::text::{bytes, count};

/// One limit, as each tool spells it.
pub struct Spelling {
    ulimit: char,
    systemd: &'static str,
    value: &'static str,
    grid_engine: &'static str,
    docker: &'static str,
}

pub const MEMLOCK: Spelling = Spelling {
    ulimit: 'l',
    systemd: "MEMLOCK",
    value: "infinity",
    grid_engine: "H_MEMORYLOCKED",
    docker: "memlock=-1:-1",
};
pub const OPEN_FILES: Spelling = Spelling {
    ulimit: 'n',
    systemd: "NOFILE",
    value: "1048576",
    grid_engine: "H_DESCRIPTORS",
    docker: "nofile=1048576",
};

impl Spelling {
    /// Where the limit came from, and the exact setting that lifts it there.
    pub fn fix(&self, limit: Rlimit, origin: Origin) -> String {
        let Self {
            ulimit,
            systemd,
            value,
            grid_engine,
            docker,
        } = self;
        let unit =
            |name| format!("Limit{systemd}={value} in {name} (systemctl edit, then restart)");
        let inherited = match origin {
            Origin::Slurm => format!(
                "it comes from slurmd: set {}, and PropagateResourceLimitsExcept={systemd} in slurm.conf",
                unit("slurmd.service")
            ),
            Origin::GridEngine => {
                format!(
                    "it comes from sge_execd: add {grid_engine}={value} to execd_params (qconf -mconf)"
                )
            }
            Origin::Pbs => format!("it comes from pbs_mom: set {}", unit("its service")),
            Origin::Container => format!(
                "it comes from the container runtime: run with --ulimit {docker}, or set {}",
                unit("containerd.service")
            ),
            Origin::Systemd => format!(
                "it comes from systemd: set {}",
                unit("the service that started this")
            ),
            Origin::Login => format!(
                "it comes from your login: add `* - {} {value}` to /etc/security/limits.conf",
                systemd.to_lowercase()
            ),
        };
        match limit.soft.is_some() && limit.hard.is_none_or(|hard| Some(hard) > limit.soft) {
            true => format!(
                "only the soft limit is low, so run `ulimit -S -{ulimit} hard` in each rank; {inherited}"
            ),
            false => inherited,
        }
    }
}

pub fn memlock(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    /// A queue's ring is pinned too. Its size is the provider's secret, but seldom above this.
    const LARGE_RING: u64 = 1 << 20;
    let limits = &evidence.limits;
    let limit = limits.lockable().filter(|limit| {
        failure.errno == libc::ENOMEM || (failure.errno == libc::EPERM && *limit == 0)
    })?;
    let room = limit.saturating_sub(limits.pinned.unwrap_or(0));
    let (confidence, wanted) = match failure.request {
        // An unaligned region takes up to two pages more.
        Request::Memory { bytes: wanted }
            if wanted.saturating_add(2 * rustix::param::page_size() as u64) > room =>
        {
            (
                Confidence::Certain,
                format!(", and {} more was asked for", bytes(wanted)),
            )
        }
        Request::Memory { .. } | Request::Uar => return None,
        Request::Cq {
            entries: Some(entries),
        } if u64::from(entries) * 64 > room => (Confidence::Likely, String::new()),
        _ if room < LARGE_RING => (Confidence::Likely, String::new()),
        _ => return None,
    };
    let used = limits.pinned.map_or("an unknown amount".into(), bytes);
    let evidence = vec![(
        "in use",
        format!("{used} of this process's {}{wanted}", bytes(limit)),
    )];
    let by_us = if limits.memlock.hard == limits.memlock.soft {
        ""
    } else {
        "run it under qpguard, which raises the limit. Or: "
    };
    let fix = format!("{by_us}{}", MEMLOCK.fix(limits.memlock, limits.origin));
    Some(Finding {
        cause: Cause::Memlock,
        confidence,
        headline: "has reached the limit on locked memory".into(),
        evidence,
        fix,
    })
}

pub fn open_files(failure: &Failure, evidence: &Evidence) -> Option<Finding> {
    let limits = &evidence.limits;
    let (used, fix) = match failure.errno {
        libc::EMFILE => (
            format!("all of this process's {}", count(limits.open_files.soft?)),
            OPEN_FILES.fix(limits.open_files, limits.origin),
        ),
        libc::ENFILE => (
            "all that the node allows".into(),
            "have the sysctl fs.file-max raised".into(),
        ),
        _ => return None,
    };
    Some(Finding {
        cause: Cause::OpenFiles,
        confidence: Confidence::Certain,
        headline: "is out of file descriptors".into(),
        evidence: vec![("in use", used)],
        fix,
    })
}

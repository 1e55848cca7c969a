//! `--wait`: when to try again for QPs that a neighbouring job holds.

use super::member::Member;
use qpguard_diagnosis::cause::Cause;
use qpguard_diagnosis::evidence::Evidence;
use qpguard_diagnosis::failure::Failure;
use qpguard_diagnosis::rules::{self, qp_limit::QpUsage};
use qpguard_host::identity;
use qpguard_host::ledger::Account;
use qpguard_host::sys::stderr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The waiting of one create.
pub struct Wait {
    deadline: Instant,
    next_pause: Duration,
}

/// What a process remembers from one create's waiting to the next.
pub struct Waiter {
    timeout: Option<Duration>,
    /// A library that retries by itself must not multiply the wait.
    has_timed_out: AtomicBool,
    has_announced: AtomicBool,
}

impl Waiter {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self {
            timeout,
            has_timed_out: AtomicBool::new(false),
            has_announced: AtomicBool::new(false),
        }
    }

    pub fn qp_created(&self) {
        if self.has_timed_out.load(Relaxed) {
            self.has_timed_out.store(false, Relaxed);
        }
    }

    pub fn is_willing(&self) -> bool {
        self.timeout.is_some() && !self.has_timed_out.load(Relaxed)
    }

    /// None unless waiting can help. If it can, this says once what we wait for.
    pub fn begin(
        &self,
        member: &Member,
        account: Option<&Account>,
        failure: &Failure,
    ) -> Option<Wait> {
        let timeout = self.timeout?;
        let deadline = Instant::now().checked_add(timeout)?;
        let evidence = Evidence::gather(&member.env, account);
        let finding = rules::diagnose(failure, &evidence);
        let is_held_by_others = match finding.cause {
            Cause::QpLimit => QpUsage::of(failure, &evidence)?.has_neighbours(),
            Cause::CgroupLimit => true,
            _ => false,
        };
        if !is_held_by_others {
            return None;
        }
        let has_announced = self.has_announced.swap(true, Relaxed);
        if !has_announced && member.is_first("waiting-for-qps") {
            let (host, seconds, adapter) =
                (identity::host_name(), timeout.as_secs(), &failure.adapter);
            let in_use = &finding.details.first()?.text;
            stderr::write(&format!(
                "qpguard: node {host} waits up to {seconds} s for queue pairs on {adapter}; \
                 in use: {in_use}\n"
            ));
        }
        Some(Wait {
            deadline,
            next_pause: FIRST_PAUSE,
        })
    }

    /// How long to sleep before the next try. None to give up.
    pub fn next_pause(&self, wait: &mut Wait) -> Option<Duration> {
        let Some(time_left) = wait.deadline.checked_duration_since(Instant::now()) else {
            self.has_timed_out.store(true, Relaxed);
            return None;
        };
        let pause = wait.next_pause;
        wait.next_pause = (pause * 2).min(LONGEST_PAUSE);
        Some(pause.min(time_left))
    }
}

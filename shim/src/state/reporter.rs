//! Says why a verb failed, at the failure: ranks then die without running any handler.

use super::holdings::Holdings;
use super::member::Member;
use crate::device::OpenDevice;
use crate::ffi::ffi_guard;
use crate::startup::{cure, recorder};
use qpguard_diagnosis::cause::{Cause, Confidence};
use qpguard_diagnosis::evidence::Evidence;
use qpguard_diagnosis::failure::Failure;
use qpguard_diagnosis::finding::Finding;
use qpguard_diagnosis::rules::{self, bad_attribute, qp_limit, suspects};
use qpguard_host::counters::Counter;
use qpguard_host::helper::Event;
use qpguard_host::ledger::Account;
use qpguard_host::ledger::remarks::Remark;
use qpguard_host::sys::stderr;
use qpguard_host::{helper, identity, netlink};
use qpguard_planner::text::count;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Reporter {
    failures: AtomicU64,
    /// A bit for each cause that this process has dealt with.
    causes_seen: AtomicU64,
    has_warned: AtomicBool,
    has_made_a_qp: AtomicBool,
    /// Libraries find an adapter's limits by failing, so a `bad-attribute` message waits for exit.
    deferred_message: Mutex<String>,
    /// Whether no create has succeeded since that message.
    is_deferring: AtomicBool,
}

impl Reporter {
    /// A create that succeeds shows that an earlier refusal was a library's probe.
    pub fn queue_created(&self) {
        // Threads that only read a flag do not take its cache line from each other.
        if self.is_deferring.load(Relaxed) {
            self.is_deferring.store(false, Relaxed);
        }
    }

    pub fn qp_created(&self) {
        self.queue_created();
        if !self.has_made_a_qp.load(Relaxed) {
            self.has_made_a_qp.store(true, Relaxed);
        }
    }

    /// Names the cause of a failed verb, if it may be a shortage. A bad attribute needs no look at
    /// the node, and waits until exit, since libraries find an adapter's limits by failing.
    pub fn failed(&self, member: &Member, holdings: &Holdings, failure: &Failure) {
        log::debug!("{}", failure.circumstance(member.identity.rank));
        if let Some(finding) = bad_attribute::in_request(failure) {
            // A search for the inline limit starts with a size that works, and may end with one
            // that does not.
            if finding.confidence == Confidence::Certain || !self.has_made_a_qp.load(Relaxed) {
                self.defer(message(member, failure, &finding));
            }
            return;
        }
        if !suspects::may_be_shortage(failure) || !self.is_worth_a_look() {
            return;
        }
        let evidence = Evidence::gather(&member.env, holdings.account());
        let mut finding = rules::diagnose(failure, &evidence);
        if finding.cause == Cause::Unknown && !failure.is_surely_exhaustion() {
            return;
        }
        self.print_once(member, holdings, finding.cause, || {
            add_cure(&mut finding, member, holdings, failure, &evidence);
            message(member, failure, &finding)
        });
    }

    pub fn over_quota(&self, member: &Member, holdings: &Holdings, failure: &Failure, quota: u32) {
        let finding = qp_limit::over_quota(quota);
        self.print_once(member, holdings, finding.cause, || {
            message(member, failure, &finding)
        });
    }

    /// Libraries retry in tight loops, and evidence is slow to gather, so later failures are
    /// sampled.
    fn is_worth_a_look(&self) -> bool {
        const ALWAYS: u64 = 16;
        let earlier = self.failures.fetch_add(1, Relaxed);
        earlier < ALWAYS || earlier.is_power_of_two()
    }

    fn defer(&self, mut message: String) {
        // Swapped, so that the old message is freed after the lock is released.
        if let Ok(mut deferred) = self.deferred_message.try_lock() {
            std::mem::swap(&mut *deferred, &mut message);
        }
        self.is_deferring.store(true, Relaxed);
    }

    pub fn print_deferred(&self, member: &Member, holdings: &Holdings) {
        let Ok(message) = self
            .deferred_message
            .try_lock()
            .map(|mut text| std::mem::take(&mut *text))
        else {
            return;
        };
        if self.is_deferring.load(Relaxed) {
            self.print_once(member, holdings, Cause::BadAttribute, || message);
        }
    }

    /// Once for each job, node and cause.
    fn print_once(
        &self,
        member: &Member,
        holdings: &Holdings,
        cause: Cause,
        write_message: impl FnOnce() -> String,
    ) {
        const {
            assert!(
                Cause::ALL.len() <= 64,
                "each cause has a bit in `causes_seen`"
            )
        };
        let bit = 1 << cause as u32;
        let seen_before = self.causes_seen.fetch_or(bit, Relaxed);
        if seen_before & bit != 0 {
            return;
        }
        // A job that is dying of a known cause frees what it held, so later failures look
        // unexplained.
        if cause == Cause::Unknown && (seen_before != 0 || job_has_named_a_cause(member)) {
            return;
        }
        let said = format!("{}-said", cause.id());
        if !member.is_first(cause.id()) {
            return wait_for_note(member, &said);
        }
        let message = write_message();
        stderr::write(&message);
        if let Some(folder) = &member.folder {
            Counter::Failures(cause.id()).add_one(folder);
        }
        if let Some(account) = holdings.account() {
            record(account, cause, &message);
        }
        member.is_first(&said);
    }

    /// Warns once when an adapter is 90% full. `peak` is the job's new peak on this node.
    pub fn at_new_peak(
        &self,
        member: &Member,
        account: &Account,
        device: OpenDevice,
        peak: u32,
        max_qp: u32,
    ) {
        /// How often the kernel is asked for the adapter's count in a job's life.
        const MOST_LOOKS: u32 = 200;
        if max_qp == 0 || self.has_warned.load(Relaxed) {
            return;
        }
        if peak != 1 && !peak.is_multiple_of(max_qp.div_ceil(MOST_LOOKS)) {
            return;
        }
        ffi_guard(|| self.warn_if_nearly_full(member, account, device, max_qp));
    }

    #[cold]
    fn warn_if_nearly_full(
        &self,
        member: &Member,
        account: &Account,
        device: OpenDevice,
        max_qp: u32,
    ) {
        let adapter = device.name();
        let job = account.report();
        let this_job = job.qps_on(&adapter);
        let all = qp_limit::in_use(netlink::qps_on(&adapter), &[&job], &adapter).unwrap_or(0);
        if all * 10 < u64::from(max_qp) * 9 {
            return;
        }
        let has_warned = self.has_warned.swap(true, Relaxed);
        if !has_warned && member.is_first("nearly-full") {
            let (host, all, most, this_job) = (
                identity::host_name(),
                count(all),
                count(max_qp.into()),
                count(this_job),
            );
            stderr::write(&format!(
                "qpguard: node {host} is nearly out of queue pairs on {adapter}: \
                 {all} of {most} are in use, {this_job} by this job\n"
            ));
        }
    }
}

/// The job may be killed at any moment now, so its record cannot wait for its end.
fn record(account: &Account, cause: Cause, message: &str) {
    if !recorder::is_wanted() {
        return;
    }
    let first_line = message.lines().next().unwrap_or_default();
    let failure = Remark::Failure {
        cause: cause.id().into(),
        headline: first_line.trim_start_matches("qpguard: ").into(),
    };
    failure.add_to(account.path());
    recorder::tell(Event::Failure, account.path());
}

fn add_cure(
    finding: &mut Finding,
    member: &Member,
    holdings: &Holdings,
    failure: &Failure,
    evidence: &Evidence,
) {
    if !finding.cause.has_planned_cure() {
        return;
    }
    let job = evidence.job.as_ref();
    let held = match finding.cause {
        Cause::MrLimit => Some(holdings.handles.count() as u64),
        Cause::NodeMemory => job.map(|job| job.registered.current),
        _ => job.map(|job| job.most_qps_on(&failure.adapter)),
    };
    let is_outnumbered =
        qp_limit::QpUsage::of(failure, evidence).is_some_and(|qps| qps.is_outnumbered());
    let ask = || {
        cure::ask(
            &member.env,
            finding.cause,
            held.unwrap_or(0),
            is_outnumbered,
        )
    };
    if let Some(line) = evidence.undecided().or_else(ask) {
        finding.cure_with(line);
    }
}

/// If this rank went on to die, its launcher would kill the one that is still writing the message.
fn wait_for_note(member: &Member, topic: &str) {
    let Some(notes) = member.notes() else {
        return;
    };
    let (start, longest) = (
        Instant::now(),
        helper::LONGEST_SEARCH + Duration::from_secs(1),
    );
    while notes.read(topic).is_none() && start.elapsed() < longest {
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn message(member: &Member, failure: &Failure, finding: &Finding) -> String {
    finding.message(
        &identity::host_name(),
        &failure.circumstance(member.identity.rank),
    )
}

fn job_has_named_a_cause(member: &Member) -> bool {
    let Some(notes) = member.notes() else {
        return false;
    };
    Cause::ALL
        .iter()
        .any(|cause| notes.read(cause.id()).is_some())
}

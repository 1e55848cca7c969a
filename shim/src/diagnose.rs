//! Says why a verb failed, at the failure: ranks then die without running any handler.

use crate::rank::Rank;
use qpguard_node::causes::{self, Cause, bad_attribute};
use qpguard_node::evidence::{Evidence, Failure};
use qpguard_node::ledger::Account;
use qpguard_node::text::count;
use qpguard_node::{identity, netlink, sys};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct Reporter {
    failures: AtomicU64,
    /// A bit for each cause that this process has dealt with.
    said: AtomicU32,
    has_warned: AtomicBool,
    has_made_a_qp: AtomicBool,
    /// A `bad-attribute` message, and whether no create has succeeded since.
    held_back: Mutex<String>,
    is_holding: AtomicBool,
}

impl Reporter {
    /// Libraries retry in tight loops, and evidence is slow to gather, so later failures are only sampled.
    fn is_worth_a_look(&self) -> bool {
        const ALWAYS: u64 = 16;
        let earlier = self.failures.fetch_add(1, Relaxed);
        earlier < ALWAYS || earlier.is_power_of_two()
    }

    /// A create that succeeds shows that an earlier refusal was a library's probe.
    pub fn created(&self, is_qp: bool) {
        self.is_holding.store(false, Relaxed);
        if is_qp {
            self.has_made_a_qp.store(true, Relaxed);
        }
    }
}

fn message(rank: &Rank, failure: &Failure, finding: &causes::Finding) -> String {
    finding.message(
        &identity::host_name(),
        &failure.circumstance(rank.identity.rank),
    )
}

pub fn failed(rank: &Rank, failure: &Failure) {
    log::debug!("{}", failure.circumstance(rank.identity.rank));
    let reporter = &rank.reporter;
    if let Some(finding) = bad_attribute::find(failure, &Evidence::default()) {
        // A search for the inline limit starts with a size that works, and may end with one that does not.
        if bad_attribute::excess(failure).is_some() || !reporter.has_made_a_qp.load(Relaxed) {
            let mut text = message(rank, failure, &finding);
            let _ = reporter
                .held_back
                .try_lock()
                .map(|mut held| std::mem::swap(&mut *held, &mut text));
            reporter.is_holding.store(true, Relaxed);
        }
    } else if failure.is_exhaustion() && reporter.is_worth_a_look() {
        let evidence = Evidence::gather(&rank.env, || rank.account().map(Account::report));
        let is_news = |finding: &&causes::Finding| {
            finding.cause != Cause::Unknown || failure.errno != libc::EPERM
        };
        if let Some(finding) = causes::causes(failure, &evidence).first().filter(is_news) {
            say_once(rank, finding.cause, &message(rank, failure, finding));
        }
    }
}

pub fn over_quota(rank: &Rank, failure: &Failure) {
    say_once(
        rank,
        Cause::Quota,
        &message(
            rank,
            failure,
            &causes::qp_limit::over_quota(rank.options.quota.unwrap_or(0)),
        ),
    );
}

pub fn at_exit(rank: &Rank) {
    let held_back = rank
        .reporter
        .held_back
        .try_lock()
        .map(|mut held| std::mem::take(&mut *held));
    if let Some(message) = held_back
        .ok()
        .filter(|_| rank.reporter.is_holding.load(Relaxed))
    {
        say_once(rank, Cause::BadAttribute, &message);
    }
}

/// Whether we are the job's first process on this node to get to a topic. With nowhere to note it, we are.
pub fn is_first(rank: &Rank, topic: &str) -> bool {
    let folder = rank.folder.as_ref().filter(|_| rank.identity.launched);
    folder.is_none_or(|folder| folder.is_first(&rank.identity.job, topic))
}

/// Once for each job, node and cause.
pub fn say_once(rank: &Rank, cause: Cause, message: &str) {
    let bit = 1 << cause as u32;
    let said = rank.reporter.said.fetch_or(bit, Relaxed);
    let folder = rank.folder.as_ref();
    let was_said = |cause: &Cause| {
        folder.is_some_and(|folder| folder.note(&rank.identity.job, cause.id()).is_some())
    };
    // A job that is dying of a known cause frees what it held, so its later failures look unexplained.
    let is_aftermath = cause == Cause::Unknown && (said != 0 || Cause::ALL.iter().any(was_said));
    if said & bit == 0 && !is_aftermath && is_first(rank, cause.id()) {
        sys::say(message);
        folder.inspect(|folder| folder.count_failure(&rank.identity, cause, message));
    }
}

/// Warns once when an adapter is 90% full. `peak` is the job's new peak on this node. The kernel is asked for
/// the adapter's count at most 200 times in a job's life.
pub fn at_new_peak(rank: &Rank, peak: u32, max_qp: u32, adapter: impl FnOnce() -> String) {
    if max_qp == 0
        || (peak != 1 && !peak.is_multiple_of(max_qp.div_ceil(200)))
        || rank.reporter.has_warned.load(Relaxed)
    {
        return;
    }
    let adapter = adapter();
    let kernel = netlink::qps_on(&adapter).unwrap_or(0);
    let job = rank
        .account()
        .map_or(0, |account| account.job_qps_on(&adapter));
    let all = kernel.max(job);
    if all * 10 >= u64::from(max_qp) * 9
        && !rank.reporter.has_warned.swap(true, Relaxed)
        && is_first(rank, "nearly-full")
    {
        let (host, all, most, job) = (
            identity::host_name(),
            count(all),
            count(max_qp.into()),
            count(job),
        );
        sys::say(&format!(
            "qpguard: node {host} is nearly out of queue pairs on {adapter}: {all} of {most} are in use, {job} by this job\n"
        ));
    }
}

//! The parts of a process's state, and the few events that concern several of them.

use super::headroom::Budget;
use super::holdings::Holdings;
use super::member::Member;
use super::options::ShimOptions;
use super::pool::Pool;
use super::reporter::Reporter;
use super::waiting::Waiter;
use crate::device::OpenDevice;
use crate::startup::recorder;
use once_cell::race::OnceBox;
use qpguard_diagnosis::rules::qp_limit;
use qpguard_host::helper::Event;
use qpguard_host::ledger::QpKind;
use qpguard_host::sys::stderr;
use qpguard_host::sysfs::Sysfs;
use qpguard_host::{identity, netlink, route, variables};

pub struct Rank {
    pub member: Member,
    pub options: ShimOptions,
    pub holdings: Holdings,
    pub reporter: Reporter,
    pub waiter: Waiter,
    pub pool: Option<Pool>,
    chosen_adapter: OnceBox<Option<String>>,
    pid: u32,
}

impl Rank {
    pub fn new() -> Self {
        let env = variables::current();
        crate::logger::start(&env);
        let options = ShimOptions::read(&env);
        let member = Member::new(env);
        Self {
            holdings: Holdings::new(&member),
            reporter: Reporter::default(),
            waiter: Waiter::new(options.wait),
            pool: options.pool_depth.map(Pool::new),
            chosen_adapter: OnceBox::new(),
            pid: std::process::id(),
            member,
            options,
        }
    }

    /// Returns whether the ledger has it.
    pub fn qp_created(&self, device: OpenDevice, kind: QpKind) -> bool {
        self.reporter.qp_created();
        self.waiter.qp_created();
        let (Some(account), Some(counts)) =
            (self.holdings.account(), self.holdings.counts_on(device))
        else {
            return false;
        };
        counts.add_qp(kind);
        if let Some(peak) = account.add_qp(counts.adapter_index(), kind) {
            self.reporter
                .at_new_peak(&self.member, account, device, peak, counts.max_qp());
        }
        true
    }

    /// How many QPs the whole job may have parked on this node.
    pub fn parking_places(&self, device: OpenDevice) -> u64 {
        let (Some(account), Some(counts)) =
            (self.holdings.account(), self.holdings.counts_on(device))
        else {
            return 0;
        };
        let job_qps = account.job_qps();
        counts.headroom.parking_places(job_qps, || {
            let sysfs = Sysfs::of(&self.member.env);
            let adapter = device.name();
            let in_use =
                qp_limit::in_use(netlink::qps_on(&adapter), &[&account.report()], &adapter);
            Budget::tightest(
                &adapter,
                in_use,
                counts.max_qp(),
                self.options.quota,
                job_qps,
                &sysfs,
            )
        })
    }

    /// The adapter that `--route spread` gives this process.
    pub fn routed_adapter(&self) -> Option<&str> {
        let route = self.member.env.get(variables::ROUTE)?.trim();
        if !route.eq_ignore_ascii_case("spread") {
            return Some(route);
        }
        self.chosen_adapter
            .get_or_init(|| Box::new(choose_adapter(&self.member)))
            .as_deref()
    }

    pub fn finish(&self) {
        // A child made by a raw clone runs no fork handler, and still sees its parent's state.
        if self.pid != std::process::id() {
            return;
        }
        self.reporter.print_deferred(&self.member, &self.holdings);
        let wants_summary = self.options.summary;
        let Some(ended) = self.holdings.leave_ledger(wants_summary) else {
            return;
        };
        let mut against_limits = String::new();
        if let Some(path) = &ended.path {
            match recorder::tell(Event::End, path) {
                Some(reply) => against_limits = reply,
                None if recorder::is_wanted() => {}
                None => drop(std::fs::remove_file(path)),
            }
        }
        let report = ended.report;
        if wants_summary && (report.qps.peak > 0 || report.registered.peak > 0) {
            let (host, held) = (identity::host_name(), report.summary());
            stderr::write(&format!(
                "qpguard: on node {host}, this job held {held}\n{against_limits}"
            ));
        }
    }
}

fn choose_adapter(member: &Member) -> Option<String> {
    let adapters = Sysfs::of(&member.env).adapters()?;
    match route::choose(&adapters, &member.env, member.folder.as_ref()) {
        Ok(adapter) => Some(adapter.name),
        Err(reason) => {
            if member.is_first("route") {
                let host = identity::host_name();
                stderr::write(&format!(
                    "qpguard: --route spread changes nothing on {host}: {reason}\n"
                ));
            }
            None
        }
    }
}

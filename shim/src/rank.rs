//! This process's books: who it is, and what it holds.

use crate::contexts::{Contexts, OpenDevice};
use crate::diagnose::{self, Reporter};
use crate::hooks::Device;
use crate::table::Table;
use qpguard_node::env::Env;
use qpguard_node::folder::Folder;
use qpguard_node::identity::{self, Identity};
use qpguard_node::ledger::{Account, Kind, Report};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a handle stands for, where the handle itself does not tell.
#[derive(Clone, Copy)]
pub enum Held {
    Memory { context: usize, bytes: u64 },
    DevxQp { context: usize, kind: Kind },
    OpenedQp,
}

pub struct Rank {
    pub env: Env,
    pub identity: Identity,
    pub folder: Option<Folder>,
    pub reporter: Reporter,
    pub handles: Table<Held>,
    pid: u32,
    account: Option<Account>,
    left: AtomicBool,
    contexts: Contexts,
}

impl Rank {
    pub fn new() -> Self {
        let env = Env::current();
        crate::logger::start(&env);
        let identity = Identity::of(&env);
        let folder = Folder::open();
        let account = folder.as_ref().and_then(|folder| Account::open(folder, &identity));
        log::debug!("job {}, {} ledger", identity.job, if account.is_some() { "with a" } else { "with no" });
        Self {
            env,
            identity,
            folder,
            reporter: Reporter::default(),
            handles: Table::new(),
            pid: std::process::id(),
            account,
            left: AtomicBool::new(false),
            contexts: Contexts::new(),
        }
    }

    /// None once we have left: the slot may then be another process's.
    pub fn account(&self) -> Option<&Account> {
        self.account.as_ref().filter(|_| !self.left.load(Relaxed))
    }

    fn open_device(&self, device: Device) -> Option<&OpenDevice> {
        let known = self.contexts.entries(device.id()).next();
        let max_qp = || device.attributes().and_then(|found| found.max_qp.try_into().ok()).unwrap_or(0);
        known.or_else(|| self.contexts.add(device.id(), self.account()?.adapter(&device.name())?, max_qp()))
    }

    pub fn qp_created(&self, device: Device, kind: Kind) {
        self.reporter.created(true);
        if let (Some(account), Some(open)) = (self.account(), self.open_device(device)) {
            open.add_qp(kind);
            if let Some(peak) = account.add_qp(open.adapter(), kind) {
                diagnose::at_new_peak(self, peak, open.max_qp(), || device.name());
            }
        }
    }

    pub fn memory_registered(&self, device: Device, region: usize, bytes: u64) {
        if let (Some(account), Some(open)) = (self.account(), self.open_device(device)) {
            self.handles.insert(region, Held::Memory { context: device.id(), bytes });
            open.add_registered(bytes);
            account.add_registered(bytes);
        }
    }

    pub fn memory_released(&self, context: usize, bytes: u64) {
        if let (Some(account), Some(open)) = (self.account(), self.contexts.entries(context).next()) {
            account.remove_registered(open.take_registered(bytes));
        }
    }

    /// Takes the context's id, since the context may be gone by now.
    pub fn qp_destroyed(&self, context: usize, kind: Kind) {
        let holder = self.contexts.entries(context).find(|open| open.take_qps(kind, 1) == 1);
        if let (Some(account), Some(open)) = (self.account(), holder) {
            account.remove_qps(open.adapter(), kind, 1);
        }
    }

    pub fn device_closed(&self, context: usize, frees_all: bool) {
        let account = self.account().filter(|_| frees_all);
        for open in self.contexts.entries(context) {
            for (kind, count) in Kind::ALL.map(|kind| (kind, open.take_qps(kind, u32::MAX))) {
                account.inspect(|account| account.remove_qps(open.adapter(), kind, count));
            }
            let bytes = open.take_registered(u64::MAX);
            account.inspect(|account| account.remove_registered(bytes));
            open.release();
        }
    }

    /// Returns the job's final report if we were its last process on this node.
    pub fn leave_ledger(&self) -> Option<Report> {
        self.left.store(true, Relaxed);
        self.account.as_ref()?.close()
    }

    pub fn finish(&self) {
        // A child made by a raw clone runs no fork handler, and still sees its parent's state.
        if self.pid != std::process::id() {
            return;
        }
        diagnose::at_exit(self);
        let wants_summary = self.env.get("QPGUARD_SUMMARY").is_some_and(|value| value != "0");
        if let Some(report) =
            self.leave_ledger().filter(|report| wants_summary && report.qps.peak + report.registered.peak.min(1) > 0)
        {
            qpguard_node::sys::say(&format!(
                "qpguard: on node {}, this job held {}\n",
                identity::host_name(),
                report.summary()
            ));
        }
    }
}

//! This process's books: who it is, and what it holds.

use crate::contexts::{Contexts, OpenDevice};
use crate::diagnose::{self, Reporter};
use crate::hooks::Device;
use crate::options::Options;
use crate::pool::Pool;
use crate::table::Table;
use once_cell::race::OnceBox;
use qpguard_node::env::Env;
use qpguard_node::folder::Folder;
use qpguard_node::identity::{self, Identity};
use qpguard_node::ledger::{Account, Kind, Report};
use qpguard_node::route;
use qpguard_node::sysfs::Sysfs;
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
    pub options: Options,
    pub pool: Option<Pool>,
    pub has_waited_in_vain: AtomicBool,
    pub has_said_it_waits: AtomicBool,
    routed_adapter: OnceBox<Option<String>>,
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
        let account = folder
            .as_ref()
            .and_then(|folder| Account::open(folder, &identity));
        log::debug!(
            "job {}, {} ledger",
            identity.job,
            if account.is_some() {
                "with a"
            } else {
                "with no"
            }
        );
        let options = Options::read(&env);
        // In this mode mlx5 takes no locks, and aborts if another thread touches a CQ, as giving a QP back may.
        let may_pool = options.pool > 0 && env.get("MLX5_SINGLE_THREADED") != Some("1");
        Self {
            pool: may_pool.then(|| Pool::new(options.pool)),
            options,
            has_waited_in_vain: AtomicBool::new(false),
            has_said_it_waits: AtomicBool::new(false),
            routed_adapter: OnceBox::new(),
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

    pub fn open_device(&self, device: Device) -> Option<&OpenDevice> {
        let known = self.contexts.entries(device.id()).next();
        known.or_else(|| {
            self.contexts.add(
                device.id(),
                self.account()?.adapter(&device.name())?,
                device.attributes().unwrap_or_default(),
            )
        })
    }

    pub fn parking_places(&self, device: Device) -> u64 {
        self.open_device(device).map_or(0, |open| {
            open.headroom.parking_places(self, device, open.max_qp())
        })
    }

    /// Whether the quota has room. None if there is no quota, or no ledger in which to keep it.
    pub fn claim_qp(&self) -> Option<bool> {
        Some(self.account()?.claim_qp(self.options.quota?))
    }

    /// QPGUARD_ROUTE names the adapter that the wrapper chose, or is `spread` for us to choose.
    pub fn routed_adapter(&self) -> Option<&str> {
        let choose = || {
            let chosen = route::choose(
                &Sysfs::of(&self.env).adapters()?,
                &self.env,
                self.folder.as_ref(),
            );
            let is_news = |_: &&String| diagnose::is_first(self, "route");
            if let Some(why) = chosen.as_ref().err().filter(is_news) {
                qpguard_node::sys::say(&format!(
                    "qpguard: --route spread changes nothing on {}: {why}\n",
                    identity::host_name()
                ));
            }
            Some(chosen.ok()?.name)
        };
        let route = self.env.get("QPGUARD_ROUTE")?.trim();
        if route.eq_ignore_ascii_case("spread") {
            return self
                .routed_adapter
                .get_or_init(|| Box::new(choose()))
                .as_deref();
        }
        Some(route)
    }

    /// Returns whether the ledger has it.
    pub fn qp_created(&self, device: Device, kind: Kind) -> bool {
        self.reporter.created(true);
        self.has_waited_in_vain.store(false, Relaxed);
        let (Some(account), Some(open)) = (self.account(), self.open_device(device)) else {
            return false;
        };
        open.add_qp(kind);
        if let Some(peak) = account.add_qp(open.adapter(), kind) {
            diagnose::at_new_peak(self, peak, open.max_qp(), || device.name());
        }
        true
    }

    pub fn memory_registered(&self, device: Device, region: usize, bytes: u64) {
        if bytes > 0
            && let (Some(account), Some(open)) = (self.account(), self.open_device(device))
            && self.handles.insert(
                region,
                Held::Memory {
                    context: device.id(),
                    bytes,
                },
            )
        {
            open.add_registered(bytes);
            account.add_registered(bytes);
        }
    }

    pub fn memory_released(&self, context: usize, bytes: u64) {
        if let (Some(account), Some(open)) = (self.account(), self.contexts.entries(context).next())
        {
            account.remove_registered(open.take_registered(bytes));
        }
    }

    /// Takes the context's id, since the context may be gone by now.
    pub fn qp_destroyed(&self, context: usize, kind: Kind) {
        let holder = self
            .contexts
            .entries(context)
            .find(|open| open.take_qps(kind, 1) == 1);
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
        self.account.as_ref()?.close(self.folder.as_ref()?)
    }

    pub fn finish(&self) {
        // A child made by a raw clone runs no fork handler, and still sees its parent's state.
        if self.pid != std::process::id() {
            return;
        }
        diagnose::at_exit(self);
        if let Some(report) = self.leave_ledger().filter(|_| self.options.summary) {
            qpguard_node::sys::say(&format!(
                "qpguard: on node {}, this job held {}\n",
                identity::host_name(),
                report.summary()
            ));
        }
    }
}

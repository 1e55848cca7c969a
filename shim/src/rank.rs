//! This process's books: who it is, and what it holds.

use crate::contexts::{Contexts, OpenDevice};
use crate::diagnose::Reporter;
use crate::hooks::Device;
use qpguard_node::env::Env;
use qpguard_node::folder::Folder;
use qpguard_node::identity::Identity;
use qpguard_node::ledger::{Account, Kind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Rank {
    pub env: Env,
    pub identity: Identity,
    pub folder: Option<Folder>,
    pub reporter: Reporter,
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
        known.or_else(|| self.contexts.add(device.id(), self.account()?.adapter(&device.name())?))
    }

    pub fn qp_created(&self, device: Device, kind: Kind) {
        if let (Some(account), Some(open)) = (self.account(), self.open_device(device)) {
            open.add_qp(kind);
            account.add_qp(open.adapter(), kind);
        }
    }

    /// Takes the context's id, since the context may be gone by now.
    pub fn qp_destroyed(&self, context: usize, kind: Kind) {
        let holder = self.contexts.entries(context).find(|open| open.take_qps(kind, 1) == 1);
        if let (Some(account), Some(open)) = (self.account(), holder) {
            account.remove_qps(open.adapter(), kind, 1);
        }
    }

    pub fn device_closed(&self, context: usize) {
        let Some(account) = self.account() else { return };
        for open in self.contexts.entries(context) {
            for kind in Kind::ALL {
                account.remove_qps(open.adapter(), kind, open.take_qps(kind, u32::MAX));
            }
            open.release();
        }
    }

    pub fn leave_ledger(&self) {
        self.left.store(true, Relaxed);
        self.account.as_ref().and_then(Account::close);
    }

    pub fn finish(&self) {
        // A child made by a raw clone runs no fork handler, and still sees its parent's state.
        if self.pid == std::process::id() {
            self.leave_ledger();
        }
    }
}

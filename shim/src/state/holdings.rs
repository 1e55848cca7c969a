//! What this process holds, kept in step with its slot in the job's ledger.

use super::device_counts::{DeviceCounts, DeviceList};
use super::member::Member;
use super::table::Table;
use crate::device::OpenDevice;
use crate::ffi::ffi_guard;
use crate::startup::recorder;
use qpguard_host::ledger::ended::Ended;
use qpguard_host::ledger::{Account, Progress, QpKind};
use qpguard_host::verbs::abi;
use qpguard_planner::driver::Driver;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a handle stands for, where the handle itself does not tell.
#[derive(Clone, Copy)]
pub enum Held {
    Memory {
        context: usize,
        bytes: u64,
    },
    DevxQp {
        context: usize,
        kind: QpKind,
    },
    /// Another handle on an XRC target that exists already.
    OpenedQp,
}

pub struct Holdings {
    account: Option<Account>,
    has_left_ledger: AtomicBool,
    devices: DeviceList,
    pub handles: Table<Held>,
}

impl Holdings {
    pub fn new(member: &Member) -> Self {
        Self {
            account: join_ledger(member),
            has_left_ledger: AtomicBool::new(false),
            devices: DeviceList::new(),
            handles: Table::new(),
        }
    }

    /// None once we have left: the slot may then be another process's.
    pub fn account(&self) -> Option<&Account> {
        if self.has_left_ledger.load(Relaxed) {
            return None;
        }
        self.account.as_ref()
    }

    /// None if there is no ledger, or no room in it for this adapter.
    pub fn counts_on(&self, device: OpenDevice) -> Option<&DeviceCounts> {
        if let Some(known) = self.devices.entries(device.id()).next() {
            return Some(known);
        }
        ffi_guard(|| self.add_device(device)).flatten()
    }

    #[cold]
    fn add_device(&self, device: OpenDevice) -> Option<&DeviceCounts> {
        let account = self.account()?;
        recorder::tell_of_start(account, Progress::UsesAdapter);
        let adapter_index = account.adapter_index(&device.name())?;
        self.devices.add(
            device.id(),
            adapter_index,
            device.attributes().unwrap_or_default(),
        )
    }

    pub fn driver_of(&self, device: OpenDevice) -> Option<Driver> {
        self.counts_on(device)?.driver()
    }

    /// Makes no query for a device on which nothing was counted.
    pub fn known_driver_of(&self, device: OpenDevice) -> Option<Driver> {
        self.devices.entries(device.id()).next()?.driver()
    }

    pub fn kind_of(&self, device: OpenDevice, qp_type: u32) -> QpKind {
        match qp_type {
            abi::QPT_RC => QpKind::Rc,
            abi::QPT_UD => QpKind::Ud,
            abi::QPT_XRC_SEND | abi::QPT_XRC_RECV => QpKind::Xrc,
            abi::QPT_DRIVER if self.driver_of(device) == Some(Driver::Mlx5) => QpKind::Dc,
            _ => QpKind::Other,
        }
    }

    pub fn memory_registered(&self, device: OpenDevice, handle: usize, bytes: u64) {
        if bytes == 0 {
            return;
        }
        let (Some(account), Some(counts)) = (self.account(), self.counts_on(device)) else {
            return;
        };
        if self.handles.insert(
            handle,
            Held::Memory {
                context: device.id(),
                bytes,
            },
        ) {
            counts.add_registered(bytes);
            account.add_registered(bytes);
        }
    }

    /// Like the functions below, this takes the context's id, since the context may be gone by now.
    pub fn memory_released(&self, context: usize, bytes: u64) {
        if let (Some(account), Some(counts)) =
            (self.account(), self.devices.entries(context).next())
        {
            account.remove_registered(counts.take_registered(bytes));
        }
    }

    pub fn qp_destroyed(&self, context: usize, kind: QpKind) {
        for counts in self.devices.entries(context) {
            if counts.take_qps(kind, 1) == 0 {
                continue;
            }
            if let Some(account) = self.account() {
                account.remove_qps(counts.adapter_index(), kind, 1);
            }
            return;
        }
    }

    /// For a QP that has been counted by its kind already.
    pub fn devx_qp_created(&self, device: OpenDevice) {
        if let (Some(account), Some(counts)) = (self.account(), self.counts_on(device)) {
            counts.add_devx_qp();
            account.count_devx_qps(counts.adapter_index(), 1);
        }
    }

    pub fn devx_qp_destroyed(&self, context: usize, kind: QpKind) {
        self.qp_destroyed(context, kind);
        if let (Some(account), Some(counts)) =
            (self.account(), self.devices.entries(context).next())
        {
            account.count_devx_qps(counts.adapter_index(), -counts.take_devx_qps(1));
        }
    }

    /// Unless the close `frees_all`, what was on the device stays in the ledger until we exit.
    pub fn device_closed(&self, context: usize, frees_all: bool) {
        let account = if frees_all { self.account() } else { None };
        for counts in self.devices.entries(context) {
            for kind in QpKind::ALL {
                let qps = counts.take_qps(kind, u32::MAX);
                if let Some(account) = account {
                    account.remove_qps(counts.adapter_index(), kind, qps);
                }
            }
            let bytes = counts.take_registered(u64::MAX);
            let devx_qps = counts.take_devx_qps(i32::MAX);
            if let Some(account) = account {
                account.count_devx_qps(counts.adapter_index(), -devx_qps);
                account.remove_registered(bytes);
            }
            counts.release();
        }
    }

    /// Returns it if we were the job's last process on this node.
    pub fn leave_ledger(&self, must_stay: bool) -> Option<Ended> {
        self.has_left_ledger.store(true, Relaxed);
        self.account.as_ref()?.close(must_stay)
    }
}

fn join_ledger(member: &Member) -> Option<Account> {
    let job = &member.identity.job;
    match Account::open(member.folder.as_ref()?, &member.identity) {
        Ok(account) => {
            log::debug!("this process is in the ledger of job {job}");
            Some(account)
        }
        Err(error) => {
            log::debug!("nothing is counted, for want of the ledger of job {job}: {error}");
            None
        }
    }
}

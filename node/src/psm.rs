//! The hardware contexts of TrueScale and Omni-Path adapters, and who holds them.

use crate::process::{self, Process};
use crate::sysfs::Adapter;
use crate::text;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chip {
    TrueScale,
    OmniPath,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub name: String,
    pub chip: Chip,
    /// As the libraries number it. None if udev has renamed the folder.
    pub number: Option<u64>,
    pub total: u64,
    /// Old drivers do not tell.
    pub free: Option<u64>,
    pub up: bool,
}

impl Unit {
    /// None for any other kind of adapter. The name alone proves nothing, nor does /dev/ipath.
    pub fn of(adapter: &Adapter) -> Option<Self> {
        let total = adapter
            .number::<u16>("nctxts")
            .filter(|total| *total > 0)?
            .into();
        let driver = std::fs::read_link(adapter.folder.join("device/driver")).ok();
        let is_truescale = driver.map_or(adapter.name.starts_with("qib"), |driver| {
            driver.ends_with("ib_qib")
        });
        Some(Self {
            name: adapter.name.clone(),
            chip: if is_truescale {
                Chip::TrueScale
            } else {
                Chip::OmniPath
            },
            number: adapter
                .name
                .strip_prefix("qib")
                .or(adapter.name.strip_prefix("hfi1_"))
                .and_then(|number| number.parse().ok()),
            total,
            free: adapter
                .number::<u64>("nfreectxts")
                .filter(|free| *free <= total),
            up: adapter.ports.is_empty() || adapter.active_ports().next().is_some(),
        })
    }
}

/// Such as `wrf (8 ranks, from pid 4711)`. Only root can see other users' processes.
pub fn holders() -> Vec<String> {
    let is_context = |link: &Path| {
        link.to_str()
            .is_some_and(|link| link.starts_with("/dev/ipath") || link.starts_with("/dev/hfi1"))
    };
    let holds_one = |pid: &u32| {
        let mut descriptors = std::fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        descriptors.any(|descriptor| {
            descriptor
                .path()
                .read_link()
                .is_ok_and(|link| is_context(&link))
        })
    };
    let mut by_name = BTreeMap::<String, (u64, u32)>::new();
    for process in process::all().filter(holds_one).filter_map(Process::read) {
        by_name.entry(process.name).or_insert((0, process.pid)).0 += 1;
    }
    by_name
        .into_iter()
        .map(|(name, (count, pid))| {
            format!("{name} ({}, from pid {pid})", text::plural(count, "rank"))
        })
        .collect()
}

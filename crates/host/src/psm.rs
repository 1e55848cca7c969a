//! Reads the hardware contexts of TrueScale and Omni-Path adapters, and who holds them.

use crate::process::{self, Process};
use crate::sysfs::SysfsAdapter;
use qpguard_planner::psm::supply::Unit;
use qpguard_planner::psm_library::Chip;
use qpguard_planner::text;
use std::collections::BTreeMap;

pub fn units(adapters: &[SysfsAdapter]) -> Vec<Unit> {
    adapters.iter().filter_map(unit).collect()
}

/// None for any other kind of adapter. The name alone proves nothing, nor does /dev/ipath.
pub fn unit(adapter: &SysfsAdapter) -> Option<Unit> {
    let total: std::num::NonZeroU16 = adapter.value("nctxts")?;
    let total = u64::from(total.get());
    let digits = adapter
        .name
        .strip_prefix("qib")
        .or(adapter.name.strip_prefix("hfi1_"));
    Some(Unit {
        name: adapter.name.clone(),
        chip: chip_of(adapter),
        number: digits.and_then(|digits| digits.parse().ok()),
        total,
        free: adapter.value("nfreectxts").filter(|free| *free <= total),
        is_up: adapter.ports.is_empty() || adapter.active_ports().next().is_some(),
    })
}

fn chip_of(adapter: &SysfsAdapter) -> Chip {
    let is_truescale = match std::fs::read_link(adapter.folder.join("device/driver")) {
        Ok(driver) => driver.ends_with("ib_qib"),
        Err(_) => adapter.name.starts_with("qib"),
    };
    if is_truescale {
        Chip::TrueScale
    } else {
        Chip::OmniPath
    }
}

/// Such as `wrf (8 ranks, from pid 4711)`. Only root can see other users' processes.
pub fn holders() -> Vec<String> {
    let mut pids_by_name = BTreeMap::<String, Vec<u32>>::new();
    for pid in process::all_pids() {
        if holds_a_context(pid)
            && let Some(process) = Process::read(pid)
        {
            pids_by_name.entry(process.name).or_default().push(pid);
        }
    }
    let mut holders = Vec::new();
    for (name, pids) in pids_by_name {
        let ranks = text::plural(pids.len() as u64, "rank");
        holders.extend(
            pids.first()
                .map(|first| format!("{name} ({ranks}, from pid {first})")),
        );
    }
    holders
}

fn holds_a_context(pid: u32) -> bool {
    let Ok(descriptors) = std::fs::read_dir(format!("/proc/{pid}/fd")) else {
        return false;
    };
    descriptors.flatten().any(|descriptor| {
        let target = descriptor.path().read_link().unwrap_or_default();
        let target = target.to_string_lossy();
        target.starts_with("/dev/ipath") || target.starts_with("/dev/hfi1")
    })
}

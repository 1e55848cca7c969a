//! The node's adapters, as sysfs shows them.

use crate::sys::{self, file};
use qpguard_planner::cpu::Cpu;
use qpguard_planner::driver::Driver;
use qpguard_planner::env::Env;
use qpguard_planner::text;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

pub struct Sysfs(PathBuf);

/// An adapter's entry in /sys/class/infiniband.
#[derive(Clone, Debug, PartialEq)]
pub struct SysfsAdapter {
    pub name: String,
    pub folder: PathBuf,
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub number: u32,
    pub is_active: bool,
    pub is_ethernet: bool,
}

impl Sysfs {
    /// SYSFS_PATH moves /sys, as it does for libibverbs.
    pub fn of(env: &Env) -> Self {
        Self(env.get("SYSFS_PATH").unwrap_or("/sys").into())
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.0.join(inside)
    }

    pub fn cpu(&self) -> Option<Cpu> {
        Cpu::from_modalias(&file::read(self.path("devices/system/cpu/modalias"))?)
    }

    /// Sorted by name. None if the list cannot be read, which is not the same as having no adapter.
    pub fn adapters(&self) -> Option<Vec<SysfsAdapter>> {
        let class = self.path("class/infiniband");
        match names_in(&class) {
            Ok(names) => Some(
                names
                    .iter()
                    .map(|name| SysfsAdapter::read(&class, name))
                    .collect(),
            ),
            Err(error) if error.kind() == ErrorKind::NotFound && self.0.is_dir() => {
                Some(Vec::new())
            }
            Err(error) => {
                log::debug!("the adapters are unknown: {}: {error}", class.display());
                None
            }
        }
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()?.flatten() {
        names.push(entry.file_name().to_string_lossy().into_owned());
    }
    // By length first, so that mlx5_2 comes before mlx5_10.
    names.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    Ok(names)
}

impl SysfsAdapter {
    fn read(class: &Path, name: &str) -> Self {
        let folder = class.join(name);
        let mut ports = Vec::new();
        for port_name in names_in(&folder.join("ports")).unwrap_or_default() {
            let Ok(number) = port_name.parse() else {
                continue;
            };
            let port_folder = folder.join("ports").join(port_name);
            ports.push(Port {
                number,
                is_active: has_word(&port_folder.join("state"), "ACTIVE"),
                is_ethernet: has_word(&port_folder.join("link_layer"), "Ethernet"),
            });
        }
        Self {
            name: text::printable(name),
            folder,
            ports,
        }
    }

    pub fn active_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.is_active)
    }

    /// None for an adapter with no device of its own.
    pub fn driver(&self) -> Option<Driver> {
        let link = self.folder.join("device/driver").read_link().ok()?;
        Some(Driver::named(link.file_name()?.to_str()?))
    }

    /// The Ethernet ports that are bonded into its one port, or 0.
    pub fn bonded_ports(&self, sysfs: &Sysfs) -> u64 {
        let mut most = 0;
        for port in self.active_ports().filter(|port| port.is_ethernet) {
            let naming = format!("ports/{}/gid_attrs/ndevs/0", port.number);
            let Some(interface) = self.value::<String>(&naming) else {
                continue;
            };
            let members = file::read(sysfs.path(&format!("class/net/{interface}/bonding/slaves")));
            most = most.max(members.unwrap_or_default().split_whitespace().count() as u64);
        }
        most
    }

    /// An mlx5 adapter's doorbell pages fill the first memory region of its PCI device.
    pub fn doorbell_pages(&self) -> Option<u64> {
        let regions = file::read(self.folder.join("device/resource"))?;
        let address = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut words = regions.split_whitespace();
        let (first, last) = (address(words.next()?)?, address(words.next()?)?);
        let pages = last.checked_sub(first)?.checked_add(1)? / sys::page_size();
        Some(pages).filter(|pages| *pages > 0)
    }

    pub fn value<T: std::str::FromStr>(&self, file_name: &str) -> Option<T> {
        file::read_value(self.folder.join(file_name))
    }
}

fn has_word(path: &Path, word: &str) -> bool {
    file::read(path).is_some_and(|content| content.contains(word))
}

/// Reads the kernel's `0-3,8` notation. The result is never empty.
pub fn parse_cpu_list(list: &str) -> Option<Vec<u16>> {
    const MOST_RANGES: usize = 4096;
    let mut cpus = Vec::new();
    for range in list.split(',').take(MOST_RANGES) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u16>().ok()?..=last.parse().ok()?);
    }
    if cpus.is_empty() {
        return None;
    }
    Some(cpus)
}

pub fn read_cpu_list(path: &Path) -> Option<Vec<u16>> {
    parse_cpu_list(&file::read(path)?)
}

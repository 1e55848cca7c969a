//! The node's adapters, as sysfs shows them.

use crate::env::Env;
use crate::text;
use std::path::{Path, PathBuf};

pub struct Sysfs(PathBuf);

#[derive(Clone, Debug, PartialEq)]
pub struct Adapter {
    pub name: String,
    pub folder: PathBuf,
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub number: u32,
    pub active: bool,
    pub ethernet: bool,
}

impl Sysfs {
    /// SYSFS_PATH moves /sys, as it does for libibverbs.
    pub fn of(env: &Env) -> Self {
        Self(env.get("SYSFS_PATH").unwrap_or("/sys").into())
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.0.join(inside)
    }

    /// Sorted by name. None if the list cannot be read, which is not the same as having no adapter.
    pub fn adapters(&self) -> Option<Vec<Adapter>> {
        let class = self.path("class/infiniband");
        match names_in(&class) {
            Ok(names) => Some(
                names
                    .iter()
                    .map(|name| Adapter::read(&class, name))
                    .collect(),
            ),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && self.0.is_dir() => {
                Some(Vec::new())
            }
            Err(_) => None,
        }
    }
}

fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    let mut names: Vec<_> = folder
        .read_dir()?
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect();
    // By length first, so that mlx5_2 comes before mlx5_10.
    names.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    Ok(names)
}

impl Adapter {
    fn read(class: &Path, name: &str) -> Self {
        let folder = class.join(name);
        let port = |number: &String| {
            let says = |file, word| {
                text::read(folder.join("ports").join(number).join(file))
                    .is_some_and(|text| text.contains(word))
            };
            Some(Port {
                number: number.parse().ok()?,
                active: says("state", "ACTIVE"),
                ethernet: says("link_layer", "Ethernet"),
            })
        };
        let ports = names_in(&folder.join("ports"))
            .unwrap_or_default()
            .iter()
            .filter_map(port)
            .collect();
        Self {
            name: text::printable(name),
            folder,
            ports,
        }
    }

    pub fn active_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.active)
    }

    pub fn number<T: std::str::FromStr>(&self, file: &str) -> Option<T> {
        text::read(self.folder.join(file))?.parse().ok()
    }
}

/// The kernel's `0-3,8` notation. Never empty.
pub fn cpu_list(list: &str) -> Option<Vec<u16>> {
    let mut cpus = Vec::new();
    for range in list.split(',').take(4096) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u16>().ok()?..=last.parse().ok()?);
    }
    Some(cpus).filter(|cpus| !cpus.is_empty())
}

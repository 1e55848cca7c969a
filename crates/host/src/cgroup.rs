//! This process's cgroups, and the limits of its rdma cgroup. Any ancestor's limit binds, so every
//! level is read.

use crate::sys::file;
use crate::sysfs::Sysfs;
use qpguard_planner::text;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RdmaResource {
    /// Every QP, CQ, SRQ, memory region, address handle and protection domain.
    Objects,
    /// Open devices.
    Handles,
}

impl RdmaResource {
    pub fn key(self) -> &'static str {
        match self {
            Self::Objects => "hca_object",
            Self::Handles => "hca_handle",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RdmaLimit {
    pub adapter: String,
    pub resource: RdmaResource,
    pub max: u64,
    pub current: Option<u64>,
    /// The `rdma.max` that sets it.
    pub file: String,
}

impl RdmaLimit {
    pub fn is_on(&self, adapter: &str, resource: RdmaResource) -> bool {
        self.adapter == adapter && self.resource == resource
    }
}

/// This process's group for `controller` and its ancestors, innermost first, under cgroup v1 or v2.
pub fn levels(sysfs: &Sysfs, controller: &str) -> Vec<PathBuf> {
    let memberships = file::read("/proc/self/cgroup").unwrap_or_default();
    let Some(membership) = membership(&memberships, controller) else {
        return Vec::new();
    };
    let root = sysfs.path("fs/cgroup").join(membership.hierarchy);
    let group = Path::new(membership.group.trim_start_matches('/'));
    group.ancestors().map(|level| root.join(level)).collect()
}

#[derive(Debug, PartialEq)]
struct Membership<'a> {
    /// Its folder under /sys/fs/cgroup, which is empty for cgroup v2.
    hierarchy: &'a str,
    group: &'a str,
}

/// Reads lines such as `5:net,rdma:/job`.
fn membership<'a>(memberships: &'a str, controller: &str) -> Option<Membership<'a>> {
    let mut unified = None;
    for line in memberships.lines() {
        let mut fields = line.splitn(3, ':').skip(1);
        let (Some(hierarchy), Some(group)) = (fields.next(), fields.next()) else {
            continue;
        };
        if hierarchy.split(',').any(|name| name == controller) {
            return Some(Membership { hierarchy, group });
        }
        if hierarchy.is_empty() {
            unified = Some(Membership { hierarchy, group });
        }
    }
    unified
}

pub fn rdma_limits(sysfs: &Sysfs) -> Vec<RdmaLimit> {
    let mut limits = Vec::new();
    for level in levels(sysfs, "rdma") {
        let max_file = level.join("rdma.max");
        let maxima = file::read(&max_file).unwrap_or_default();
        for max in entries(&maxima) {
            let usage = file::read(level.join("rdma.current")).unwrap_or_default();
            let is_same =
                |used: &Entry| used.adapter == max.adapter && used.resource == max.resource;
            limits.push(RdmaLimit {
                adapter: text::printable(max.adapter),
                resource: max.resource,
                max: max.count,
                current: entries(&usage)
                    .into_iter()
                    .find(is_same)
                    .map(|used| used.count),
                file: text::printable(&max_file.to_string_lossy()),
            });
        }
    }
    limits
}

#[derive(Debug, PartialEq)]
struct Entry<'a> {
    adapter: &'a str,
    resource: RdmaResource,
    count: u64,
}

/// Reads lines such as `mlx5_0 hca_handle=2 hca_object=max`, and leaves out what is unlimited.
fn entries(content: &str) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for line in content.lines() {
        let Some((adapter, pairs)) = line.split_once(' ') else {
            continue;
        };
        for (key, value) in pairs
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='))
        {
            let resources = [RdmaResource::Objects, RdmaResource::Handles];
            if let Some(resource) = resources.into_iter().find(|resource| resource.key() == key)
                && let Ok(count) = value.parse()
            {
                entries.push(Entry {
                    adapter,
                    resource,
                    count,
                });
            }
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_v1_hierarchy_outranks_the_unified_one() {
        let own = Membership {
            hierarchy: "net,rdma",
            group: "/b:c",
        };
        assert_eq!(membership("0::/a\n5:net,rdma:/b:c", "rdma"), Some(own));
        let unified = Membership {
            hierarchy: "",
            group: "/a",
        };
        assert_eq!(membership("3:cpu:/x\n0::/a", "rdma"), Some(unified));
    }

    #[test]
    fn only_numbers_are_limits() {
        let found = entries("a hca_handle=max hca_object=170 \nb hca_handle=2 hca_object=-1\njunk");
        let expected = [
            Entry {
                adapter: "a",
                resource: RdmaResource::Objects,
                count: 170,
            },
            Entry {
                adapter: "b",
                resource: RdmaResource::Handles,
                count: 2,
            },
        ];
        assert_eq!(found, expected);
    }
}

//! Limits of the rdma cgroup. Any ancestor's limit binds, so every level is read.

use crate::sysfs::Sysfs;
use crate::text;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    /// Every QP, CQ, SRQ, memory region, address handle and protection domain.
    Objects,
    /// Open devices.
    Handles,
}

impl Resource {
    pub fn key(self) -> &'static str {
        match self {
            Self::Objects => "hca_object",
            Self::Handles => "hca_handle",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub adapter: String,
    pub resource: Resource,
    pub max: u64,
    pub current: Option<u64>,
    pub file: String,
}

/// This process's group for `controller` and its ancestors, innermost first, under cgroup v1 or v2.
pub fn levels(sysfs: &Sysfs, controller: &str) -> Vec<PathBuf> {
    let memberships = text::read("/proc/self/cgroup").unwrap_or_default();
    let Some((mount, group)) = membership(&memberships, controller) else {
        return Vec::new();
    };
    let root = sysfs.path("fs/cgroup").join(mount);
    std::path::Path::new(group.trim_start_matches('/'))
        .ancestors()
        .map(|level| root.join(level))
        .collect()
}

/// The hierarchy's folder under /sys/fs/cgroup, and the group within it.
fn membership<'a>(memberships: &'a str, controller: &str) -> Option<(&'a str, &'a str)> {
    let lines = || {
        memberships
            .lines()
            .filter_map(|line| line.split_once(':')?.1.split_once(':'))
    };
    let own_hierarchy =
        lines().find(|(controllers, _)| controllers.split(',').any(|name| name == controller));
    own_hierarchy.or_else(|| lines().find(|(controllers, _)| controllers.is_empty()))
}

pub fn limits(sysfs: &Sysfs) -> Vec<Limit> {
    let mut limits = Vec::new();
    for level in levels(sysfs, "rdma") {
        let file = level.join("rdma.max");
        let maxima = text::read(&file).unwrap_or_default();
        for (adapter, resource, max) in entries(&maxima) {
            let usage = text::read(level.join("rdma.current")).unwrap_or_default();
            let current = entries(&usage)
                .find(|entry| (entry.0, entry.1) == (adapter, resource))
                .map(|entry| entry.2);
            let (adapter, file) = (
                text::printable(adapter),
                text::printable(&file.to_string_lossy()),
            );
            limits.push(Limit {
                adapter,
                resource,
                max,
                current,
                file,
            });
        }
    }
    limits
}

/// Lines such as `mlx5_0 hca_handle=2 hca_object=max`, without the unlimited entries.
fn entries(content: &str) -> impl Iterator<Item = (&str, Resource, u64)> {
    content
        .lines()
        .filter_map(|line| line.split_once(' '))
        .flat_map(|(adapter, pairs)| {
            pairs.split_whitespace().filter_map(move |pair| {
                let (key, value) = pair.split_once('=')?;
                let resource = [Resource::Objects, Resource::Handles]
                    .into_iter()
                    .find(|resource| resource.key() == key)?;
                Some((adapter, resource, value.parse().ok()?))
            })
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_v1_hierarchy_outranks_the_unified_one() {
        assert_eq!(
            membership("0::/a\n5:net,rdma:/b:c", "rdma"),
            Some(("net,rdma", "/b:c"))
        );
        assert_eq!(membership("3:cpu:/x\n0::/a", "rdma"), Some(("", "/a")));
    }

    #[test]
    fn only_numbers_are_limits() {
        let found: Vec<_> =
            entries("a hca_handle=max hca_object=170 \nb hca_handle=2 hca_object=-1\njunk")
                .collect();
        assert_eq!(
            found,
            [("a", Resource::Objects, 170), ("b", Resource::Handles, 2)]
        );
    }
}

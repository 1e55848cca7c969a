//! Reads this node's adapters: from sysfs, libibverbs and the rdma cgroup.

use crate::cache::{self, Computed};
use crate::fabric::{Adapter, Capabilities};
use crate::helper;
use qpguard_node::sysfs::{self, Sysfs};
use qpguard_node::{cgroup, text, verbs};
use std::collections::BTreeMap;
use std::time::Duration;

const TOPIC: &str = "adapters";

type Answers = BTreeMap<String, Capabilities>;

pub fn describe(listed: &[sysfs::Adapter], sysfs: &Sysfs) -> Vec<Adapter> {
    if listed.is_empty() {
        return Vec::new();
    }
    let (answers, limits) = (cached_query(listed), cgroup::limits(sysfs));
    let describe = |adapter: &sysfs::Adapter| {
        let on_objects =
            limits.iter().filter(|limit| limit.adapter == adapter.name && limit.resource == cgroup::Resource::Objects);
        Adapter {
            name: adapter.name.clone(),
            capabilities: answers.get(&adapter.name).copied(),
            active_ports: adapter.active_ports().count() as u64,
            ethernet: adapter.active_ports().all(|port| port.ethernet)
                && adapter.ports.iter().any(|port| port.ethernet),
            cgroup_objects: on_objects.map(|limit| limit.max).min(),
        }
    };
    listed.iter().map(describe).collect()
}

/// Saves every user's first job the query.
pub fn publish(listed: &[sysfs::Adapter]) {
    if !listed.is_empty() {
        cached_query(listed);
        cache::publish(TOPIC, &cache_key(listed));
    }
}

fn cache_key(listed: &[sysfs::Adapter]) -> String {
    let folders: Vec<_> = listed.iter().map(|adapter| &adapter.folder).collect();
    format!("{:?} {folders:?}", text::read("/proc/sys/kernel/random/boot_id"))
}

/// Once for each boot. The query runs in a child, so that no driver can crash us or leave anything open.
fn cached_query(listed: &[sysfs::Adapter]) -> Answers {
    /// A failure may be this job's alone, as in a container, so it serves only the ranks starting with us.
    const FAILURE_HOLDS: Duration = Duration::from_secs(10);
    let key = cache_key(listed);
    if let Some(answers) = cache::published(TOPIC, &key) {
        return answers;
    }
    cache::get(TOPIC, &key, || {
        log::debug!("querying the adapters");
        let output = helper::output(std::process::Command::new("/proc/self/exe").arg("query-adapters"));
        // Providers may print to stdout first.
        let answers: Answers =
            output.and_then(|output| serde_json::from_str(output.lines().last()?).ok()).unwrap_or_default();
        let complete = listed.iter().all(|adapter| answers.contains_key(&adapter.name));
        Computed { value: answers, sources: Vec::new(), lifetime: (!complete).then_some(FAILURE_HOLDS) }
    })
}

/// The child's side of the query.
pub fn query() -> Answers {
    let capabilities = |found: verbs::DeviceAttr| Capabilities {
        max_qp: found.max_qp.try_into().unwrap_or(0),
        vendor: Some(found.vendor_id),
        xrc: Some(found.device_cap_flags & verbs::DEVICE_XRC != 0),
    };
    verbs::query_all().into_iter().map(|(name, found)| (name, capabilities(found))).collect()
}

//! Reads this node's adapters: from sysfs, libibverbs and the rdma cgroup.

use crate::cache::{self, Answer};
use crate::fabric::{Adapter, Capabilities};
use crate::helper;
use qpguard_node::sysfs::{self, Sysfs};
use qpguard_node::{cgroup, text, verbs};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::process::Command;

const TOPIC: &str = "adapters";

type Answers = BTreeMap<String, Capabilities>;

pub fn describe(listed: &[sysfs::Adapter], sysfs: &Sysfs) -> Vec<Adapter> {
    if listed.is_empty() {
        return Vec::new();
    }
    let (answers, limits) = (cached_query(listed), cgroup::limits(sysfs));
    let describe = |adapter: &sysfs::Adapter| {
        let on_objects = limits.iter().filter(|limit| {
            limit.adapter == adapter.name && limit.resource == cgroup::Resource::Objects
        });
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
    format!(
        "{:?} {folders:?}",
        text::read("/proc/sys/kernel/random/boot_id")
    )
}

/// An adapter's answer holds for the boot. One that gave none is asked again at each launch, since the failure may
/// be one job's alone, as in a container.
fn cached_query(listed: &[sysfs::Adapter]) -> Answers {
    let key = cache_key(listed);
    let names: Vec<&str> = listed.iter().map(|adapter| adapter.name.as_str()).collect();
    if let Some(answers) = cache::published::<Answers>(TOPIC, &key)
        && unanswered(&names, &answers).is_empty()
    {
        return answers;
    }

    let mut has_asked = false;
    let Ok(mut answers) = cache::get(TOPIC, &key, || {
        has_asked = true;
        Ok::<_, Infallible>(Answer {
            value: query_in_child(&names),
            sources: Vec::new(),
        })
    });
    let missing = unanswered(&names, &answers);
    if has_asked || missing.is_empty() {
        return answers;
    }
    let more = query_in_child(&missing);
    if !more.is_empty() {
        answers.extend(more);
        cache::put(
            TOPIC,
            &key,
            &Answer {
                value: &answers,
                sources: Vec::new(),
            },
        );
    }
    answers
}

fn unanswered<'a>(names: &[&'a str], answers: &Answers) -> Vec<&'a str> {
    names
        .iter()
        .copied()
        .filter(|name| !answers.contains_key(*name))
        .collect()
}

/// In a child, so that no driver can crash us or leave anything open.
fn query_in_child(names: &[&str]) -> Answers {
    log::debug!("querying the adapters {names:?}");
    let output = helper::output(
        Command::new("/proc/self/exe")
            .args(["query-adapters", "--"])
            .args(names),
    );
    // Providers may print to stdout first.
    output
        .and_then(|output| serde_json::from_str(output.lines().last()?).ok())
        .unwrap_or_default()
}

/// The child's side of the query.
pub fn query(names: &[String]) -> Answers {
    let capabilities = |found: verbs::DeviceAttr| Capabilities {
        max_qp: found.max_qp.try_into().unwrap_or(0),
        vendor: Some(found.vendor_id),
        xrc: Some(found.device_cap_flags & verbs::DEVICE_XRC != 0),
    };
    verbs::query_named(names)
        .into_iter()
        .map(|(name, found)| (name, capabilities(found)))
        .collect()
}

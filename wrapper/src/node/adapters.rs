//! Describes this node's adapters, from sysfs, libibverbs and the rdma cgroup.

use super::cache::{self, Answer};
use super::child;
use qpguard_host::cgroup::{self, RdmaResource};
use qpguard_host::sysfs::{Sysfs, SysfsAdapter};
use qpguard_host::verbs;
use qpguard_host::{identity, limits, preloads, sys, variables};
use qpguard_planner::adapter::{Adapter, Capabilities, Doorbells};
use qpguard_planner::driver::Driver;
use qpguard_planner::uars;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::Command;

const TOPIC: &str = "adapters";

/// What libibverbs said of each adapter that answered, by name.
type Answers = BTreeMap<String, Capabilities>;

pub fn describe(listed: &[SysfsAdapter], sysfs: &Sysfs) -> Vec<Adapter> {
    if listed.is_empty() {
        return Vec::new();
    }
    let answers = cached_query(listed);
    let limits = cgroup::rdma_limits(sysfs);
    let mut described = Vec::new();
    for adapter in listed {
        let on_objects = limits
            .iter()
            .filter(|limit| limit.is_on(&adapter.name, RdmaResource::Objects));
        let capabilities = answers.get(&adapter.name).copied();
        let device_driver = adapter.driver();
        let mut doorbells = Doorbells::default();
        if device_driver == Some(Driver::Mlx5) {
            doorbells = Doorbells {
                supply: adapter.doorbell_pages(),
                are_large: sys::page_size() > 4096,
                are_taken_at_open: capabilities.is_some_and(|found| found.takes_uars_at_open),
            };
        }
        described.push(Adapter {
            name: adapter.name.clone(),
            capabilities,
            device_driver,
            doorbells,
            bonded_ports: adapter.bonded_ports(sysfs),
            active_ports: adapter.active_ports().count() as u64,
            is_ethernet: adapter.active_ports().all(|port| port.is_ethernet)
                && adapter.ports.iter().any(|port| port.is_ethernet),
            cgroup_objects: on_objects.map(|limit| limit.max).min(),
        });
    }
    described
}

/// The memlock limit that binds a job on these. A container may show adapters that it cannot open,
/// and its job then pins nothing.
pub fn memlock_on(adapters: &[Adapter]) -> Option<u64> {
    if adapters
        .iter()
        .all(|adapter| adapter.capabilities.is_none())
    {
        return None;
    }
    limits::hard_memlock()
}

/// Saves every user's first job the query.
pub fn publish(listed: &[SysfsAdapter]) {
    if listed.is_empty() {
        return;
    }
    cached_query(listed);
    if let Err(error) = cache::publish(TOPIC, &cache_key(listed)) {
        log::debug!("the adapters' limits are not published: {error}");
    }
}

fn cache_key(listed: &[SysfsAdapter]) -> String {
    let boot = identity::boot_id();
    // A port tells its speed only while it is up, so the ports are part of this.
    format!("{boot:?} {listed:?}")
}

/// An adapter's answer holds for the boot. One that gave none is asked again at each launch, since
/// the failure may be one job's alone, as in a container.
fn cached_query(listed: &[SysfsAdapter]) -> Answers {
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
        Ok::<_, !>(Answer {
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
    let answers = query_with(names, None);
    // One of the program's preloads may be what provides its verbs.
    match std::env::var_os(variables::PRELOADS) {
        Some(preloads) if answers.is_empty() => query_with(names, Some(&preloads)),
        _ => answers,
    }
}

fn query_with(names: &[&str], preload_list: Option<&OsStr>) -> Answers {
    let mut command = Command::new("/proc/self/exe");
    command.args(["query-adapters", "--"]).args(names);
    // The shim would stop the child when it opens an adapter.
    command.env_remove(variables::REFUSAL);
    // The answer is kept for other jobs, so one job's settings must not shape it.
    command
        .env_remove(uars::REGISTERS)
        .env_remove(uars::OWN_REGISTERS);
    if let Some(list) = preload_list {
        command.env(preloads::VARIABLE, list);
    }
    let output = child::output(&mut command).unwrap_or_else(|error| {
        log::debug!("the query of the adapters failed: {error}");
        String::new()
    });
    // Providers may print to stdout first.
    let last_line = output.lines().last().unwrap_or_default();
    serde_json::from_str(last_line).unwrap_or_default()
}

/// The child's side of the query: what it prints.
pub fn query(names: &[String]) -> String {
    let mut answers = Answers::new();
    for name in names {
        if let Some(found) = verbs::query::adapter_named(name) {
            answers.insert(name.clone(), found);
        }
    }
    format!("\n{}\n", serde_json::json!(answers))
}

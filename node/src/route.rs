//! Gives each of a node's ranks one adapter. A QP cannot move, so this happens before any is opened.

use crate::env::Env;
use crate::folder::Folder;
use crate::identity::{Identity, Launcher};
use crate::sysfs::{Adapter, Sysfs, cpu_list};
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub name: String,
    pub port: u32,
    pub ethernet: bool,
    /// Equal for ports that can reach each other, as far as a node can tell.
    pub fabric: Option<String>,
    /// Whether it is on a NUMA node that this process may run on.
    pub is_near: bool,
}

/// The adapters among which this rank may choose, or why it must not. Pure.
pub fn usable(up: &[Candidate]) -> Result<Vec<&Candidate>, String> {
    // Beside InfiniBand, an Ethernet adapter is a side network.
    let all: Vec<_> = up
        .iter()
        .filter(|candidate| !candidate.ethernet || up.iter().all(|other| other.ethernet))
        .collect();
    let [first, _, ..] = all[..] else {
        return Err("fewer than two adapters have an active port".into());
    };
    if let Some(other) = all
        .iter()
        .skip(1)
        .find(|other| other.fabric.is_none() || other.fabric != first.fabric)
    {
        return Err(format!(
            "{} and {} may be on separate fabrics",
            first.name, other.name
        ));
    }
    let is_any_near = all.iter().any(|candidate| candidate.is_near);
    Ok(all
        .into_iter()
        .filter(|candidate| candidate.is_near || !is_any_near)
        .collect())
}

impl Candidate {
    /// None if no port is up.
    fn read(adapter: &Adapter, sysfs: &Sysfs, allowed: Option<&[u16]>) -> Option<Self> {
        let port = adapter.active_ports().next()?;
        let read =
            |file: &str| text::read(adapter.folder.join(format!("ports/{}/{file}", port.number)));
        let fabric = match port.ethernet {
            // The first 24 bits of its IPv4 address.
            true => (0..16).find_map(|index| {
                read(&format!("gids/{index}"))?
                    .strip_prefix("0000:0000:0000:0000:0000:ffff:")?
                    .get(..7)
                    .map(str::to_owned)
            }),
            // The subnet's prefix and its manager.
            false => read("gids/0")
                .and_then(|gid| Some(format!("{} {}", gid.get(..19)?, read("sm_lid")?))),
        };
        let of_numa_node = || {
            text::read(sysfs.path(&format!(
                "devices/system/node/node{}/cpulist",
                adapter.number::<u16>("device/numa_node")?
            )))
        };
        let cpus = of_numa_node()
            .or_else(|| text::read(adapter.folder.join("device/local_cpulist")))
            .and_then(|list| cpu_list(&list));
        let is_near = cpus
            .zip(allowed)
            .is_none_or(|(cpus, allowed)| cpus.iter().any(|cpu| allowed.contains(cpu)));
        Some(Self {
            name: adapter.name.clone(),
            port: port.number,
            ethernet: port.ethernet,
            fabric,
            is_near,
        })
    }
}

/// This process's adapter, or why it gets none.
pub fn choose(
    adapters: &[Adapter],
    env: &Env,
    folder: Option<&Folder>,
) -> Result<Candidate, String> {
    let sysfs = Sysfs::of(env);
    let status = text::read("/proc/self/status").unwrap_or_default();
    let allowed = status
        .lines()
        .find_map(|line| cpu_list(line.strip_prefix("Cpus_allowed_list:")?.trim()));
    let up: Vec<_> = adapters
        .iter()
        .filter_map(|adapter| Candidate::read(adapter, &sysfs, allowed.as_deref()))
        .collect();
    let choices = usable(&up)?;
    let local_rank = Launcher::of(env).and_then(|launcher| launcher.local_rank(env));
    // The ranks bound to one socket may be every second one, so they take turns by ticket.
    let by_ticket = || {
        let (folder, job) = (folder?, Identity::of(env).job);
        let names: String = choices.iter().map(|choice| choice.name.as_str()).collect();
        let (queue, own) = (
            format!("route-{:x}", text::fingerprint(names.as_bytes())),
            local_rank.map(|rank| format!("ticket-{rank}")),
        );
        // A rank that is wrapped twice keeps its turn.
        own.as_ref()
            .and_then(|own| folder.note(&job, own)?.parse().ok())
            .or_else(|| {
                let ticket = folder.ticket(&job, &queue)?;
                own.map(|own| folder.write_note(&job, &own, &ticket.to_string()));
                Some(ticket)
            })
    };
    let turn = local_rank
        .filter(|_| choices.len() == 1 || up.iter().all(|candidate| candidate.is_near))
        .or_else(by_ticket)
        .or(local_rank)
        .unwrap_or(0);
    choices
        .get((turn % choices.len() as u64) as usize)
        .map(|choice| (*choice).clone())
        .ok_or_else(String::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(name: &str, fabric: &str, is_near: bool) -> Candidate {
        Candidate {
            name: name.into(),
            port: 1,
            ethernet: fabric == "ethernet",
            fabric: Some(fabric.into()),
            is_near,
        }
    }

    #[test]
    fn only_near_adapters_on_one_fabric_are_used() {
        let names = |up: &[Candidate]| {
            usable(up).map(|found| {
                found
                    .iter()
                    .map(|candidate| candidate.name.as_str())
                    .collect::<String>()
            })
        };
        assert_eq!(
            names(&[
                on("a", "x", false),
                on("b", "x", true),
                on("c", "x", true),
                on("d", "ethernet", true)
            ])
            .unwrap(),
            "bc"
        );
        assert_eq!(
            names(&[on("a", "x", false), on("b", "x", false)]).unwrap(),
            "ab"
        );
        assert!(
            names(&[on("a", "x", true), on("b", "y", false)])
                .unwrap_err()
                .contains("separate fabrics")
        );
        assert!(
            names(&[on("a", "x", true), on("b", "ethernet", true)])
                .unwrap_err()
                .contains("fewer than two")
        );
    }
}

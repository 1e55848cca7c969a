//! Finds this process's adapter under `--route spread`: it reads what the planner's rule needs, and
//! takes the rank's turn.

use crate::folder::Folder;
use crate::identity::Identity;
use crate::launch;
use crate::notes::Notes;
use crate::sys::file;
use crate::sysfs::{Port, Sysfs, SysfsAdapter, parse_cpu_list, read_cpu_list};
use qpguard_planner::env::Env;
use qpguard_planner::route::{Candidate, NotSpread, Rotation};
use qpguard_planner::text;

pub fn choose(
    adapters: &[SysfsAdapter],
    env: &Env,
    folder: Option<&Folder>,
) -> Result<Candidate, NotSpread> {
    let rotation = Rotation::among(&candidates(adapters, &Sysfs::of(env)))?;
    let local_rank = launch::launcher(env).and_then(|launcher| launcher.local_rank(env));
    let mut turn = local_rank;
    if (local_rank.is_none() || !rotation.goes_by_local_rank)
        && let Some(folder) = folder
    {
        let notes = Notes {
            folder,
            job: &Identity::of(env).job,
        };
        turn = ticket(notes, &rotation, local_rank).or(local_rank);
    }
    Ok(rotation.adapter_for(turn.unwrap_or(0)).clone())
}

/// The ranks that choose among the same adapters form a queue.
fn ticket(notes: Notes, rotation: &Rotation, local_rank: Option<u64>) -> Option<u64> {
    // A rank that is wrapped twice keeps its turn.
    let own_topic = local_rank.map(|rank| format!("ticket-{rank}"));
    if let Some(topic) = &own_topic
        && let Some(earlier) = notes.read(topic)
    {
        return earlier.parse().ok();
    }
    let queue = format!("route-{:x}", text::fingerprint(rotation.names().as_bytes()));
    let ticket = match notes.take_ticket(&queue) {
        Ok(ticket) => ticket,
        Err(error) => {
            log::debug!("this rank takes no ticket for an adapter: {error}");
            return None;
        }
    };
    if let Some(topic) = &own_topic {
        let _ = notes.write(topic, &ticket.to_string());
    }
    Some(ticket)
}

fn candidates(adapters: &[SysfsAdapter], sysfs: &Sysfs) -> Vec<Candidate> {
    let status = file::read("/proc/self/status").unwrap_or_default();
    let our_cpus = file::field(&status, "Cpus_allowed_list:").and_then(parse_cpu_list);
    let mut candidates = Vec::new();
    for adapter in adapters {
        let Some(port) = adapter.active_ports().next() else {
            continue;
        };
        let is_near = match (&our_cpus, cpus_beside(adapter, sysfs)) {
            (Some(ours), Some(theirs)) => theirs.iter().any(|cpu| ours.contains(cpu)),
            _ => true,
        };
        candidates.push(Candidate {
            name: adapter.name.clone(),
            port: port.number,
            is_ethernet: port.is_ethernet,
            subnet: subnet(adapter, port),
            is_near,
        });
    }
    candidates
}

fn cpus_beside(adapter: &SysfsAdapter, sysfs: &Sysfs) -> Option<Vec<u16>> {
    if let Some(numa_node) = adapter.value::<u16>("device/numa_node")
        && let Some(cpus) =
            read_cpu_list(&sysfs.path(&format!("devices/system/node/node{numa_node}/cpulist")))
    {
        return Some(cpus);
    }
    read_cpu_list(&adapter.folder.join("device/local_cpulist"))
}

/// On InfiniBand, the subnet's prefix and its manager. On Ethernet, the first 24 bits of the port's
/// IPv4 address.
fn subnet(adapter: &SysfsAdapter, port: &Port) -> Option<String> {
    const IPV4_GID: &str = "0000:0000:0000:0000:0000:ffff:";
    const GIDS_TRIED: usize = 16;
    let folder = adapter.folder.join(format!("ports/{}", port.number));
    if !port.is_ethernet {
        let gid = file::read(folder.join("gids/0"))?;
        let prefix = gid.get(.."fe80:0000:0000:0000".len())?;
        return Some(format!("{prefix} {}", file::read(folder.join("sm_lid"))?));
    }
    (0..GIDS_TRIED).find_map(|index| {
        let gid = file::read(folder.join(format!("gids/{index}")))?;
        let network = gid.strip_prefix(IPV4_GID)?.get(.."c0a8:01".len())?;
        Some(network.to_owned())
    })
}

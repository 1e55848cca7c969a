//! Takes this rank to the job's rendezvous.

use super::commitment::Commitment;
use super::conclusion::{self, Conclusion};
use super::outcome::Stop;
use super::rank_facts::{LocalRanks, Presence, RankFacts};
use crate::config::folder_name::{self, UnsetVariable};
use crate::node::cache;
use qpguard_host::{identity, launch, process};
use qpguard_planner::agreement::{Profile, Report};
use qpguard_rendezvous::meeting::{self, Ending, Invitation};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::time::Duration;

const DEFAULT_TIMEOUT_SECONDS: u64 = 20;

pub enum Meeting {
    Concluded(Conclusion),
    /// With the reason, in the one rank that should give it.
    Failed {
        reason: Option<String>,
        has_waited: bool,
    },
}

pub fn meet(
    rank: RankFacts,
    profile: Profile,
    presence: Presence,
    commitment: &Commitment,
) -> Result<Meeting, Stop> {
    let launch = rank.launch;
    let (Some(id), Some(number)) = (launch::id(launch, rank.env), launch.placement.rank) else {
        let reason = "the launcher gives the ranks no id under which to meet";
        return Ok(not_attempted(rank, reason.into()));
    };
    let places = match places(rank) {
        Ok(places) => places,
        Err(unset) => {
            return Ok(not_attempted(
                rank,
                format!("the rendezvous's folder {unset}"),
            ));
        }
    };
    let report = Report {
        node: node_name(),
        local_ranks: launch.placement.local_ranks,
        command: presence.command,
        is_tentative: presence.is_tentative(),
        profile,
    };
    let timeout = rank
        .setup
        .options
        .rendezvous_timeout
        .unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let ending = meeting::attend(Invitation {
        launch: id,
        rank: number,
        ranks: launch.job.ranks as u32,
        local_ranks: launch.placement.local_ranks,
        report: json!(report).to_string(),
        places,
        node_log: node_log(rank, id),
        timeout: Duration::from_secs(timeout),
        memory: commitment.memory(),
        remember: &|memory| commitment.remember(memory),
        conclude: &|groups| json!(conclusion::conclude(launch, groups)).to_string(),
    });
    match ending {
        Ending::Agreed(text) => match serde_json::from_str(&text) {
            Ok(conclusion) => Ok(Meeting::Concluded(conclusion)),
            Err(error) => Err(Stop::Lost(error.to_string())),
        },
        Ending::NoAgreement(reason) => Ok(Meeting::Failed {
            has_waited: reason.as_ref().is_some_and(|reason| reason.took_a_wait()),
            reason: reason.map(|reason| reason.to_string()),
        }),
        Ending::Lost(reason) => Err(Stop::Lost(reason.to_string())),
    }
}

fn not_attempted(rank: RankFacts, reason: String) -> Meeting {
    Meeting::Failed {
        reason: rank.launch.placement.is_first_in_job().then_some(reason),
        has_waited: false,
    }
}

fn node_name() -> String {
    let boot = identity::boot_id().unwrap_or_default();
    format!("{} {boot}", identity::host_name())
}

fn places(rank: RankFacts) -> Result<Vec<PathBuf>, UnsetVariable> {
    if let Some(folder) = &rank.setup.options.rendezvous {
        return Ok(vec![folder_name::expand(folder, rank.env)?]);
    }
    if rank.launch.is_on_one_node()
        && let Some(folder) = cache::folder()
    {
        return Ok(vec![folder.path("")]);
    }
    // Not XDG_CACHE_HOME, which is often on a node's own disk, and may not reach all ranks.
    let mut places = Vec::from_iter(std::env::home_dir().map(|home| home.join(".cache/qpguard")));
    places.push(std::env::current_dir().unwrap_or_else(|_| Path::new(".").into()));
    Ok(places)
}

/// The name holds the daemon's, so that a later launch with the same id never finds this one's.
fn node_log(rank: RankFacts, id: u64) -> Option<PathBuf> {
    let topic = format!("rendezvous-{id:x}-{}", process::daemon()?.id());
    Some(LocalRanks::of(rank).notes()?.job_file(&topic))
}

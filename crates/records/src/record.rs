//! The stored format, which `docs/records.md` describes.
//!
//! Every later release must read version 1. A key may be added, with a default. No key may be
//! renamed, or given another meaning.

use crate::usage::{Limit, Usage};
use jiff::Timestamp;
use qpguard_planner::job::MOST_RANKS;
use qpguard_planner::text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const VERSION: u32 = 1;
/// A longer text is cut when it is read.
const MOST_CHARACTERS: usize = 1000;
/// A record with a longer list is damaged.
pub const MOST_ITEMS: usize = 64;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Record {
    /// Its key marks a record among other text.
    #[serde(rename = "qpguard_record")]
    pub version: u32,
    /// The same on all nodes of one launch.
    pub id: String,
    pub node: String,
    pub user: String,
    pub program: String,
    pub started: Timestamp,
    #[serde(default)]
    pub ended: Option<Timestamp>,
    pub ending: Ending,
    pub outcome: Outcome,
    pub ranks: u64,
    /// None if the launcher does not tell.
    #[serde(default)]
    pub nodes: Option<u64>,
    pub ranks_on_node: u64,
    #[serde(default)]
    pub stack: Option<String>,
    #[serde(default)]
    pub adapters: Vec<String>,
    /// On the busiest adapter.
    pub qps: Usage,
    #[serde(default)]
    pub qps_by_type: BTreeMap<String, u64>,
    /// The peak of the rank that held most.
    #[serde(default)]
    pub qps_of_rank: u64,
    #[serde(default)]
    pub memory_bytes: Usage,
    /// Of the rank that pinned most.
    #[serde(default)]
    pub memlock_bytes: Usage,
    /// The same against the hard limit, if the job ran under a lower soft one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hard_memlock_bytes: Option<Usage>,
    #[serde(default)]
    pub contexts: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    /// Whether qpguard was in `observe` mode.
    #[serde(default)]
    pub observed: bool,
    /// What qpguard set, or would have.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    #[serde(default)]
    pub failures: Vec<Failure>,
}

/// In order: a job's is the last that any of its nodes has.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Unchanged,
    WouldChange,
    Changed,
    /// qpguard named the cause of a failure.
    Failed,
}

impl Outcome {
    pub const ALL: [Self; 4] = [
        Self::Unchanged,
        Self::WouldChange,
        Self::Changed,
        Self::Failed,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::WouldChange => "would-change",
            Self::Changed => "changed",
            Self::Failed => "failed",
        }
    }
}

/// In order: a job's is the last that any of its nodes has.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    #[default]
    Exited,
    /// The record was written at a failure, while the job still ran.
    Unknown,
    /// A process crashed, aborted or was killed.
    Killed,
}

impl Ending {
    pub fn name(self) -> &'static str {
        match self {
            Self::Exited => "exited",
            Self::Unknown => "unknown",
            Self::Killed => "killed",
        }
    }
}

/// What the planner made of the job.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Plan {
    /// These three are for this node, had qpguard changed nothing.
    pub qps: u64,
    pub memory_bytes: u64,
    pub fits: bool,
    /// The value of `--transport`, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_for: Option<String>,
    /// The one that the job ran on. None if it is unsure, or has no such simple cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transport: Option<Transport>,
    /// The one to which its library would turn in a larger job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_transport: Option<Transport>,
}

/// A way of running a stack, and what it costs a rank.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Transport {
    pub name: String,
    /// The library takes it in jobs of more ranks than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub above_ranks: Option<u64>,
    pub fixed_qps: u64,
    pub qps_per_peer: u64,
    /// Pinned at the smallest size that it was planned for.
    pub bytes: u64,
    pub bytes_per_peer: u64,
    /// Whether a rank also connects to every rank of its own node, itself included.
    pub local_peers: bool,
    /// Whether it connects to a rank on another node only when it talks to it.
    pub on_demand: bool,
}

impl Transport {
    /// Whether a library that turns to it has done so in a job of this size.
    pub fn is_taken_at(&self, ranks: u64) -> bool {
        self.above_ranks.is_some_and(|above| ranks > above)
    }

    /// Those of a rank that talks to no other node.
    pub fn qps_within_node(&self, local_ranks: u64) -> u64 {
        let peers = if self.local_peers { local_ranks } else { 0 };
        self.fixed_qps
            .saturating_add(self.qps_per_peer.saturating_mul(peers))
    }

    /// Those of a rank that talks to all.
    pub fn most_qps(&self, ranks: u64, local_ranks: u64) -> u64 {
        let remote_peers = ranks.saturating_sub(local_ranks);
        self.qps_within_node(local_ranks)
            .saturating_add(self.qps_per_peer.saturating_mul(remote_peers))
    }

    /// The ranks on other nodes to which a rank with so many QPs has connected. None if its QPs do
    /// not tell.
    pub fn remote_peers(&self, qps: u64, local_ranks: u64) -> Option<u64> {
        if !self.on_demand || self.qps_per_peer == 0 {
            return None;
        }
        let for_peers = qps.saturating_sub(self.qps_within_node(local_ranks));
        Some(for_peers.div_ceil(self.qps_per_peer))
    }
}

/// The `--peers` for a job whose ranks connect to so many on other nodes. It has one to spare, for
/// a neighbour that the next run places on another node.
pub fn peers_option(remote_peers: u64, ranks: u64) -> u64 {
    remote_peers.saturating_add(1).min(ranks - 1).max(1)
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Failure {
    pub cause: String,
    #[serde(default)]
    pub message: String,
}

impl Record {
    pub fn usage(&self, limit: Limit) -> Usage {
        match limit {
            Limit::Qps => self.qps,
            Limit::Memory => self.memory_bytes,
            Limit::Memlock => self.memlock_bytes,
            Limit::Contexts => self.contexts,
        }
    }

    pub fn transport(&self) -> Option<&Transport> {
        self.plan.as_ref()?.transport.as_ref()
    }

    pub fn next_transport(&self) -> Option<&Transport> {
        self.plan.as_ref()?.next_transport.as_ref()
    }

    /// The `--transport` that it ran with.
    pub fn asked_for(&self) -> Option<&str> {
        if self.observed {
            return None;
        }
        self.plan.as_ref()?.asked_for.as_deref()
    }

    /// One line of JSON, without its line end.
    pub fn line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(crate) fn is_plausible(&self) -> bool {
        let lists = [
            self.adapters.len(),
            self.qps_by_type.len(),
            self.settings.len(),
            self.failures.len(),
        ];
        self.ranks <= MOST_RANKS
            && (1..=self.ranks).contains(&self.ranks_on_node)
            && self
                .nodes
                .is_none_or(|nodes| (1..=self.ranks).contains(&nodes))
            && lists.into_iter().all(|length| length <= MOST_ITEMS)
    }

    /// Anyone can write a record, so its texts are made safe to print.
    pub(crate) fn clean(&mut self) {
        let mut texts = vec![
            &mut self.id,
            &mut self.node,
            &mut self.user,
            &mut self.program,
        ];
        texts.extend(&mut self.stack);
        texts.extend(&mut self.adapters);
        texts.extend(self.settings.values_mut());
        for failure in &mut self.failures {
            texts.extend([&mut failure.cause, &mut failure.message]);
        }
        if let Some(plan) = &mut self.plan {
            texts.extend(&mut plan.asked_for);
            let transports = plan.transport.iter_mut().chain(&mut plan.next_transport);
            texts.extend(transports.map(|transport| &mut transport.name));
        }
        texts.into_iter().for_each(clean_text);

        let is_name =
            |name: &String| name.len() <= MOST_CHARACTERS && is_plain(name) && !name.contains('=');
        self.settings.retain(|name, _| is_name(name));
        self.qps_by_type.retain(|name, _| is_name(name));
    }
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

fn clean_text(text: &mut String) {
    if text.len() > MOST_CHARACTERS || !is_plain(text) {
        *text = text::printable(&format!("{text:.MOST_CHARACTERS$}"));
    }
}

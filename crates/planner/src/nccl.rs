//! The QPs of NCCL and RCCL on InfiniBand or RoCE, for one communicator of all ranks with a GPU each.
//!
//! This is from NCCL's source alone. A program may have many communicators, and most never use
//! all-to-all, so these figures serve `plan`, and no job is changed or warned by them.

use crate::layout::Shape;
use crate::nccl_library::NcclLibrary;
use crate::stack::JobFacts;
use crate::user_settings::UserSettings;
use crate::version::Version;

const QPS_PER_CONNECTION: &str = "NCCL_IB_QPS_PER_CONNECTION";
const CHANNELS_PER_PEER: &str = "NCCL_NCHANNELS_PER_NET_PEER";
const MAX_CHANNELS: &str = "NCCL_MAX_NCHANNELS";
const MOST_CHANNELS: u64 = 64;
/// PXN lets a node's GPUs share one connection to each other node. It needs each of these at its
/// default, which stands beside it.
const NEEDED_FOR_PXN: [(&str, u64); 4] = [
    ("NCCL_PXN_DISABLE", 0),
    ("NCCL_P2P_PXN_LEVEL", 2),
    ("NCCL_NET_SHARED_COMMS", 1),
    ("NCCL_NET_SHARED_BUFFERS", 1),
];
/// Each replaces or adds to the transport that the formulas are for.
const UNCOSTED: [&str; 2] = ["NCCL_NET", "NCCL_NET_PLUGIN"];

/// The QPs are those on one adapter.
#[derive(Debug)]
pub struct NcclPlan {
    pub library: NcclLibrary,
    /// The adapters that the node's ranks share.
    pub adapters: u64,
    /// For a peer that a rank both sends to and receives from, on one channel.
    pub qps_per_peer: u64,
    pub channels: u64,
    /// The peers that a node has in collectives, on each channel.
    pub neighbours: u64,
    pub channels_per_peer: u64,
    /// Rings and trees, which do not grow with the job.
    pub collectives: u64,
    /// What send and receive add to that, if every rank talks to every rank.
    pub all_to_all: u64,
    pub all_to_all_without_pxn: u64,
    pub uses_pxn: bool,
    /// Cheapest first.
    pub cuts: Vec<Cut>,
    /// The variables that can go no lower.
    pub at_lowest: Vec<&'static str>,
    /// As `NAME=VALUE`.
    pub uncosted: Vec<String>,
}

/// Settings with which NCCL would take fewer.
#[derive(Debug)]
pub struct Cut {
    pub settings: String,
    /// Completes a sentence that begins with the settings.
    pub effect: &'static str,
}

impl NcclPlan {
    /// A line for each cut.
    pub fn advice(&self) -> Vec<String> {
        let describe = |cut: &Cut| format!("{} {}", cut.settings, cut.effect);
        let mut lines: Vec<String> = self.cuts.iter().map(describe).collect();
        if !self.at_lowest.is_empty() {
            lines.push(format!("keep {} at 1", self.at_lowest.join(" and ")));
        }
        lines
    }

    pub fn worst_qps(&self) -> u64 {
        self.collectives.saturating_add(self.all_to_all)
    }
}

pub fn plan(library: NcclLibrary, shape: Shape, facts: &JobFacts) -> NcclPlan {
    let settings = facts.settings;
    let release = facts.stated_version();
    let adapters = adapters(facts);
    // The receiver has one more, with which it flushes.
    let qps_per_peer = 2 * setting(settings, QPS_PER_CONNECTION, 1, 128) + 1;
    let channels = setting(settings, MAX_CHANNELS, MOST_CHANNELS, MOST_CHANNELS).min(setting(
        settings,
        "NCCL_MAX_CTAS",
        MOST_CHANNELS,
        MOST_CHANNELS,
    ));
    let default_per_peer = channels_per_peer(shape, adapters, channels, facts);
    let channels_per_peer =
        setting(settings, CHANNELS_PER_PEER, default_per_peer, channels).next_power_of_two();

    let could_use_pxn = library == NcclLibrary::Nccl
        && (2..=8).contains(&shape.local)
        && adapters >= shape.local
        && release.is_none_or(|release| release >= Version::new(2, 12, 0));
    let against_pxn = settings_against_pxn(settings);
    let uses_pxn = could_use_pxn && against_pxn.is_empty();

    let mut plan = NcclPlan {
        library,
        adapters,
        qps_per_peer,
        channels,
        neighbours: neighbours(shape),
        channels_per_peer,
        collectives: 0,
        all_to_all: 0,
        all_to_all_without_pxn: 0,
        uses_pxn,
        cuts: Vec::new(),
        at_lowest: Vec::new(),
        uncosted: uncosted(settings),
    };
    if shape.nodes > 1 && !is_over_tcp(settings) {
        count_qps(&mut plan, shape);
        add_cuts(&mut plan, if could_use_pxn { &against_pxn } else { &[] });
    }
    plan
}

fn is_over_tcp(settings: UserSettings) -> bool {
    let net = settings.get("NCCL_NET").unwrap_or_default();
    net.eq_ignore_ascii_case("socket") || settings.switch("NCCL_IB_DISABLE") == Some(true)
}

/// On each channel a node has one connection in the ring, and up to three in the tree. With one GPU
/// on a node, PAT has two for each step.
fn neighbours(shape: Shape) -> u64 {
    if shape.local > 1 {
        return 4;
    }
    4 + 2 * u64::from(shape.ranks.next_power_of_two().ilog2())
}

fn count_qps(plan: &mut NcclPlan, shape: Shape) {
    plan.collectives =
        (plan.qps_per_peer * plan.channels * plan.neighbours).div_ceil(plan.adapters);

    let for_each_peer = plan.qps_per_peer * plan.channels_per_peer;
    let pairs = (shape.ranks - shape.local).saturating_mul(shape.local);
    plan.all_to_all_without_pxn = pairs.saturating_mul(for_each_peer).div_ceil(plan.adapters);
    plan.all_to_all = plan.all_to_all_without_pxn;
    if plan.uses_pxn {
        plan.all_to_all = for_each_peer * (shape.nodes - 1);
    }
}

fn setting(settings: UserSettings, name: &str, default: u64, most: u64) -> u64 {
    settings.number(name).unwrap_or(default).clamp(1, most)
}

fn adapters(facts: &JobFacts) -> u64 {
    let all = facts.fabric.adapters_on_node;
    match facts.settings.get("NCCL_IB_HCA") {
        Some(list) if list.starts_with('^') => {
            all.saturating_sub(list.split(',').count() as u64).max(1)
        }
        // An entry such as `mlx5` stands for all whose names begin so.
        Some(list) if list.contains(['_', '=', ',']) => all.min(list.split(',').count() as u64),
        _ => all,
    }
}

/// An unknown release counts as the newest.
fn channels_per_peer(shape: Shape, adapters: u64, channels: u64, facts: &JobFacts) -> u64 {
    let is_before = |minor| {
        let release = facts.stated_version();
        release.is_some_and(|release| release < Version::new(2, minor, 0))
    };
    let all_channels = channels.next_power_of_two();
    let adapters_of_a_gpu = (adapters / shape.local).max(1);
    if is_before(21) {
        return 2;
    }
    if is_before(29) {
        let usual = if shape.ranks > 2 * all_channels { 1 } else { 2 };
        return adapters_of_a_gpu.max(usual);
    }
    let for_bandwidth = if facts.fabric.is_ndr { 4 } else { 2 };
    let mut per_peer = (adapters_of_a_gpu * for_bandwidth).next_power_of_two();
    while per_peer > 1 && per_peer * shape.ranks.div_ceil(8) > all_channels {
        per_peer /= 2;
    }
    per_peer
}

/// Each with the value that PXN needs.
fn settings_against_pxn(settings: UserSettings) -> Vec<String> {
    let mut found = Vec::new();
    for (name, needed) in NEEDED_FOR_PXN {
        if settings.number(name).is_some_and(|value| value != needed) {
            found.push(format!("{name}={needed}"));
        }
    }
    found
}

fn uncosted(settings: UserSettings) -> Vec<String> {
    let mut found = Vec::new();
    for name in UNCOSTED {
        let value = settings.get(name).map(str::to_ascii_lowercase);
        let is_built_in = matches!(value.as_deref(), Some("ib" | "socket" | "none"));
        if !is_built_in {
            found.extend(settings.describe(name));
        }
    }
    found
}

fn add_cuts(plan: &mut NcclPlan, for_pxn: &[String]) {
    let mut add = |settings, effect| plan.cuts.push(Cut { settings, effect });
    if !for_pxn.is_empty() {
        add(
            for_pxn.join(" "),
            "is the default, and lets a node's GPUs share connections",
        );
    }
    if plan.qps_per_peer == 3 {
        plan.at_lowest.push(QPS_PER_CONNECTION);
    } else {
        add(
            format!("{QPS_PER_CONNECTION}=1"),
            "spreads less over the routes",
        );
    }
    if plan.channels_per_peer == 1 {
        plan.at_lowest.push(CHANNELS_PER_PEER);
    } else {
        add(
            format!("{CHANNELS_PER_PEER}=1"),
            "costs bandwidth to each peer",
        );
    }
    if plan.channels > 1 {
        add(
            format!("{MAX_CHANNELS}={}", plan.channels / 2),
            "costs the collectives bandwidth",
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack::testing::TestJob;

    /// For nodes of 8 GPUs.
    fn planned(ranks: u64, adapters: u64, settings: &str) -> NcclPlan {
        let mut job = TestJob::new(ranks, 8).with(settings);
        job.fabric.adapters_on_node = adapters;
        plan(NcclLibrary::Nccl, job.shape, &job.facts())
    }

    #[test]
    fn all_to_all_fills_an_adapter_at_the_sizes_that_follow_from_the_source() {
        let no_pxn = "NCCL_PXN_DISABLE=1";
        let four = "NCCL_PXN_DISABLE=1 NCCL_IB_QPS_PER_CONNECTION=4";
        let four_by_two = &format!("{four} {CHANNELS_PER_PEER}=2");
        for (ranks, adapters, settings) in [
            (350_000, 8, ""),
            (43_700, 8, no_pxn),
            (14_600, 8, four),
            (7_300, 8, four_by_two),
            (5_500, 1, ""),
            (920, 1, four_by_two),
        ] {
            let qps = planned(ranks, adapters, settings).all_to_all;
            assert!(qps.abs_diff(131_072) < 1_311, "{qps} for {ranks}");
        }
    }

    #[test]
    fn collectives_do_not_grow_with_the_job_and_one_node_takes_none() {
        assert_eq!(planned(64, 8, "").collectives, 96);
        assert_eq!(planned(16_384, 8, "").collectives, 96);
        assert_eq!(planned(8, 8, "").worst_qps(), 0);
    }

    #[test]
    fn a_small_job_has_more_channels_to_each_peer() {
        assert_eq!(planned(256, 8, "").channels_per_peer, 2);
        assert_eq!(planned(264, 8, "").channels_per_peer, 1);
    }

    #[test]
    fn the_users_choice_of_adapters_counts() {
        let adapters = |list| planned(64, 8, list).adapters;
        assert_eq!(adapters("NCCL_IB_HCA=mlx5"), 8);
        assert_eq!(adapters("NCCL_IB_HCA==mlx5_0:1,mlx5_3:1"), 2);
        assert_eq!(adapters("NCCL_IB_HCA=^mlx5_2"), 7);
    }
}

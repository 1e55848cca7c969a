//! The one choice for a whole job, from what each of its ranks reports.
//!
//! Each different report is planned with the job's real layout and its lowest limits. The job is
//! changed only if all those plans have the same settings, so a user's setting on any node counts
//! for all.

use crate::env::Env;
use crate::fabric::Fabric;
use crate::job::{Job, Unreached};
use crate::job_wide::Choice;
use crate::launcher::Launcher;
use crate::layout::Layout;
use crate::plan::Request;
use crate::policy::Policy;
use crate::program::{Mpi, Program};
use crate::stack;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// All that a rank's job-wide choice depends on, apart from the layout.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Profile {
    program: Program,
    /// Only what a stack reads. The rest may be secret, and differs in every rank.
    env: Env,
    policy: Policy,
    fabric: Fabric,
    unreached: Option<Unreached>,
    is_crowded: bool,
}

impl Profile {
    pub fn of(request: Request, is_crowded: bool) -> Self {
        let mut program = request.program.clone();
        program
            .file_settings
            .retain(|line| stack::is_setting(&line.name));
        let mut settings = request.env.variables().to_vec();
        settings.retain(|variable| stack::is_setting(&variable.name));
        Self {
            program,
            env: settings
                .into_iter()
                .map(|variable| (variable.name, variable.value))
                .collect(),
            policy: request.policy.clone(),
            fabric: request.fabric.clone(),
            unreached: request.job.unreached,
            is_crowded,
        }
    }

    fn is_guess(&self) -> bool {
        self.program.mpi == Mpi::Unknown && self.policy.stack.is_none()
    }

    /// The ranks of one job have one MPI library, so a rank that cannot tell which takes another's.
    fn take_stack_of(&mut self, known: &Self) {
        self.policy.stack = known.policy.stack;
        self.program.mpi = known.program.mpi;
        self.program.version = known.program.version;
        self.program.ucx_release = known.program.ucx_release;
        self.program.default_netmod = known.program.default_netmod;
        self.program.features.extend(&known.program.features);
    }
}

/// What a rank tells the others.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Report {
    /// A name that no other node has.
    pub node: String,
    /// The launcher's count. Ranks in containers may each seem to have a node of their own.
    pub local_ranks: Option<u64>,
    /// A fingerprint of the program's arguments.
    pub command: u64,
    /// Whether this process may end without starting MPI, and another then start it as this rank.
    pub is_tentative: bool,
    pub profile: Profile,
}

/// The ranks that made one report.
pub struct Attendees {
    pub report: Report,
    pub ranks: u64,
}

pub enum Agreement {
    /// Every rank would choose this.
    Common(Choice),
    /// They would choose differently, as these do.
    Differing(Vec<Choice>),
    /// Some of those present may not be the processes that will start MPI together.
    Premature,
}

/// `attendees` must cover every rank of the job.
pub fn agree(launcher: &'static Launcher, attendees: &[Attendees]) -> Agreement {
    let reports = || attendees.iter().map(|group| &group.report);
    let commands: BTreeSet<u64> = reports().map(|report| report.command).collect();
    if commands.len() > 1 && reports().any(|report| report.is_tentative) {
        return Agreement::Premature;
    }

    let ranks = attendees.iter().map(|group| group.ranks).sum();
    let layout = real_layout(attendees);
    let mut choices = Vec::new();
    for profile in distinct_profiles(attendees, layout.surely_on_a_node(ranks)) {
        let request = Request {
            job: &Job {
                ranks,
                layout: layout.clone(),
                unreached: profile.unreached,
            },
            launcher: Some(launcher),
            program: &profile.program,
            env: &profile.env,
            fabric: &profile.fabric,
            policy: &profile.policy,
        };
        choices.push(Choice::make(request, profile.is_crowded));
    }
    let settings: BTreeSet<_> = choices.iter().map(Choice::settings).collect();
    if settings.len() == 1 {
        return Agreement::Common(choices.swap_remove(0));
    }
    Agreement::Differing(choices)
}

fn real_layout(attendees: &[Attendees]) -> Layout {
    let mut counted = BTreeMap::<&str, u64>::new();
    for group in attendees {
        *counted.entry(&group.report.node).or_default() += group.ranks;
    }
    for group in attendees {
        let count = counted.entry(&group.report.node).or_default();
        *count = (*count).max(group.report.local_ranks.unwrap_or(0));
    }
    Layout::exact(counted.into_values())
}

/// Each has the job's lowest limits, and its costliest adapters.
fn distinct_profiles(attendees: &[Attendees], fullest_node: u64) -> Vec<Profile> {
    let profiles = || attendees.iter().map(|group| &group.report.profile);
    let mut fabrics = profiles().map(|profile| &profile.fabric);
    let Some(mut worst) = fabrics.next().cloned() else {
        return Vec::new();
    };
    for fabric in fabrics {
        worst.allow_for(fabric);
    }
    let known = profiles().find(|profile| !profile.is_guess());

    let mut distinct: Vec<Profile> = Vec::new();
    for profile in profiles() {
        let mut profile = profile.clone();
        profile.fabric.allow_for(&worst);
        if let Some(known) = known
            && profile.is_guess()
        {
            profile.take_stack_of(known);
        }
        // The real layout outranks a `--ranks-per-node` that is too low.
        if let Some(stated) = profile.policy.ranks_per_node
            && stated < fullest_node
        {
            profile.policy.ranks_per_node = None;
        }
        // Equal ones mostly come together, and a search of all would be slow for thousands.
        if distinct.last() != Some(&profile) {
            distinct.push(profile);
        }
    }
    distinct
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapter::{Adapter, Capabilities};
    use crate::fabric::Stated;
    use crate::launcher;
    use crate::memory_budget::MemoryBudget;
    use crate::program::{Component, Feature};

    const QUEUES: &str = "OMPI_MCA_btl_openib_receive_queues";
    const TWO_QUEUES: &str = "S,12288,1024,1008,64:S,65536,1024,1008,64";

    /// Nodes of 28 ranks of Open MPI 1.10 over openib, on adapters of 262,144 QPs.
    fn cluster(nodes: u64) -> Vec<Attendees> {
        let adapter = Adapter {
            capabilities: Some(Capabilities {
                max_qp: 262_144,
                ..Capabilities::default()
            }),
            active_ports: 1,
            ..Adapter::default()
        };
        let profile = Profile {
            program: Program {
                mpi: Mpi::OpenMpi,
                version: "1.10".parse().ok(),
                features: [Component::BtlOpenib, Component::PmlOb1]
                    .map(Feature::Component)
                    .into(),
                ..Program::default()
            },
            env: Env::default(),
            policy: Policy::default(),
            fabric: Fabric::of(&Stated::default(), &[adapter]),
            unreached: None,
            is_crowded: false,
        };
        let on_node = |node: u64| Report {
            node: node.to_string(),
            local_ranks: None,
            command: 1,
            is_tentative: false,
            profile: profile.clone(),
        };
        (0..nodes)
            .map(|node| Attendees {
                report: on_node(node),
                ranks: 28,
            })
            .collect()
    }

    fn outcome(attendees: &[Attendees]) -> String {
        match agree(launcher::ALL[1], attendees) {
            Agreement::Common(choice) => choice
                .settings()
                .variables()
                .iter()
                .map(|variable| variable.value.clone())
                .collect(),
            Agreement::Differing(_) => "differing".into(),
            Agreement::Premature => "premature".into(),
        }
    }

    #[test]
    fn the_real_limit_leaves_1792_ranks_alone_and_changes_3584() {
        assert_eq!(outcome(&cluster(64)), "");
        assert_eq!(outcome(&cluster(128)), TWO_QUEUES);
    }

    #[test]
    fn the_smallest_adapter_and_the_fullest_node_count_for_all() {
        let mut with_small_adapter = cluster(64);
        with_small_adapter[63].report.profile.fabric.limits.qps = 131_072;
        assert_eq!(outcome(&with_small_adapter), TWO_QUEUES);

        let mut with_full_node = cluster(64);
        with_full_node[5].ranks = 56;
        assert_eq!(outcome(&with_full_node), TWO_QUEUES);
    }

    #[test]
    fn a_short_nodes_memory_counts_for_its_own_ranks_only() {
        let mut job = cluster(64);
        job[63].ranks = 1;
        for group in &mut job {
            let budget = MemoryBudget::half_of(group.ranks << 31, group.ranks);
            group.report.profile.fabric.default_memory = Some(budget);
        }
        assert_eq!(outcome(&job), "");
        job[63].report.profile.fabric.default_memory = Some(MemoryBudget::half_of(120 << 20, 1));
        assert_ne!(outcome(&job), "");
        assert_ne!(outcome(&job), "differing");
    }

    #[test]
    fn a_users_setting_or_a_spawning_program_on_one_node_keeps_all_unchanged() {
        let mut job = cluster(128);
        job[77].report.profile.env =
            Env::from_iter([(QUEUES, "P,128,256,192,128:S,65536,256,128,32")]);
        assert_eq!(outcome(&job), "differing");

        let mut job = cluster(128);
        job[77].report.profile.program.spawns = true;
        assert_eq!(outcome(&job), "differing");
    }

    #[test]
    fn a_rank_that_guesses_takes_the_stack_of_one_that_knows() {
        let mut job = cluster(128);
        job[0].report.profile.program = Program::default();
        assert_eq!(outcome(&job), TWO_QUEUES);
    }

    #[test]
    fn different_commands_agree_only_if_each_is_sure_to_be_the_rank() {
        let mut job = cluster(128);
        job[3].report.command = 2;
        assert_eq!(outcome(&job), TWO_QUEUES);
        job[0].report.is_tentative = true;
        assert_eq!(outcome(&job), "premature");
    }
}

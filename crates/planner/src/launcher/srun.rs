//! Slurm's srun. Only the step's variables are used: the others can describe the whole allocation.

use super::declaration::{Launcher, Starts, by_node_count, count};
use crate::env::Env;
use crate::job::{Job, Unreached};
use crate::layout::{Layout, NodeGroup};

pub const LAUNCHER: Launcher = Launcher {
    name: "srun",
    command: "srun -n",
    per_node_option: Some("--ntasks-per-node=#"),
    starts: Starts::AnyMpi,
    daemons: &["slurmstepd"],
    id_variables: &[
        "SLURM_JOB_ID",
        "SLURM_STEP_ID",
        "SLURM_RESTART_COUNT",
        "SLURM_CLUSTER_NAME",
    ],
    rank_variables: &["SLURM_PROCID"],
    local_rank_variable: Some("SLURM_LOCALID"),
    searches_current_folder: true,
    starts_daemons: true,
    has_set_its_variables: |env| env.has(SIZE),
    read_job,
    read_local_ranks,
};

const SIZE: &str = "SLURM_STEP_NUM_TASKS";
const TASK_LIST: &str = "SLURM_STEP_TASKS_PER_NODE";

fn read_job(env: &Env) -> Option<Job> {
    let ranks = count(env, SIZE)?;
    let mut job = Job::new(ranks, by_node_count(env, "SLURM_STEP_NUM_NODES", ranks));
    // Slurm shows each component of a heterogeneous step the whole. If its counts differ, this
    // release does not, and one component would agree by itself.
    let is_heterogeneous = count(env, "SLURM_HET_SIZE").is_some_and(|components| components > 1);
    if is_heterogeneous && count(env, "SLURM_NTASKS") != Some(ranks) {
        job.unreached = Some(Unreached::Heterogeneous);
    }
    let Some(groups) = env.get(TASK_LIST).and_then(parse_list) else {
        return Some(job);
    };
    if total(&groups) == ranks {
        job.layout = Layout::Exact(groups);
    } else if total(&groups) < ranks {
        // In a heterogeneous job the list may cover only this component.
        job.unreached = Some(Unreached::Heterogeneous);
    }
    Some(job)
}

fn read_local_ranks(env: &Env) -> Option<u64> {
    let Layout::Exact(groups) = read_job(env)?.layout else {
        return None;
    };
    let mut node: u64 = env.parse("SLURM_NODEID")?;
    for group in groups {
        if node < group.nodes {
            return Some(group.ranks_each);
        }
        node -= group.nodes;
    }
    None
}

fn total(groups: &[NodeGroup]) -> u64 {
    let ranks_in_each = groups.iter().map(|group| group.ranks_each * group.nodes);
    ranks_in_each.fold(0, u64::saturating_add)
}

/// Slurm's notation for a count on each node, such as `28(x127),12`.
pub fn parse_list(list: &str) -> Option<Vec<NodeGroup>> {
    list.trim().split(',').map(parse_group).collect()
}

fn parse_group(entry: &str) -> Option<NodeGroup> {
    let (ranks_each, nodes) = match entry.split_once("(x") {
        Some((ranks_each, rest)) => (ranks_each, rest.strip_suffix(')')?),
        None => (entry, "1"),
    };
    Some(NodeGroup {
        ranks_each: positive(ranks_each)?,
        nodes: positive(nodes)?,
    })
}

/// At most 32 bits, so that a product of two cannot overflow.
fn positive(number: &str) -> Option<u64> {
    let number: std::num::NonZeroU32 = number.parse().ok()?;
    Some(number.get().into())
}

#[cfg(test)]
mod tests {
    use super::super::declaration::Launch;
    use super::*;

    fn launch(ranks: &str, list: &str, node: &str) -> Launch {
        let env = Env::from_iter([(SIZE, ranks), (TASK_LIST, list), ("SLURM_NODEID", node)]);
        LAUNCHER.read(&env).unwrap()
    }

    #[test]
    fn the_task_list_gives_the_layout_and_the_local_count() {
        let local_ranks_on = |node| launch("3568", "28(x127),12", node).placement.local_ranks;
        assert_eq!(local_ranks_on("126"), Some(28));
        assert_eq!(local_ranks_on("127"), Some(12));
        assert_eq!(local_ranks_on("128"), None);
        let groups = vec![
            NodeGroup {
                ranks_each: 28,
                nodes: 127,
            },
            NodeGroup {
                ranks_each: 12,
                nodes: 1,
            },
        ];
        assert_eq!(
            launch("3568", "28(x127),12", "0").job.layout,
            Layout::Exact(groups)
        );
    }

    #[test]
    fn a_list_that_misses_ranks_marks_a_heterogeneous_job() {
        let launch = launch("6", "2(x2)", "0");
        assert_eq!(launch.job.unreached, Some(Unreached::Heterogeneous));
        assert_eq!(launch.job.layout, Layout::Unknown);
        assert_eq!(launch.placement.local_ranks, None);
    }
}

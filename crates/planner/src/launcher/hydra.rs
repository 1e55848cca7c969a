//! Hydra, the mpirun of MPICH and its relatives. Its variables give no layout.

use super::declaration::{Launcher, count};
use crate::env::Env;
use crate::job::{Job, Unreached};
use crate::layout::Layout;
use crate::program::Mpi;
use std::collections::BTreeMap;

pub const LAUNCHER: Launcher = Launcher {
    name: "hydra",
    own_mpis: &[Mpi::Mpich, Mpi::Intel],
    daemons: &[PROXY],
    id_variables: &["I_MPI_HYDRA_UUID"],
    rank_variables: &["PMI_RANK", "PMI_ID"],
    local_rank_variable: Some("MPI_LOCALRANKID"),
    searches_current_folder: false,
    starts_daemons: false,
    has_set_its_variables,
    read_job,
    read_local_ranks: |env| count(env, LOCAL_SIZE),
};

pub const PROXY: &str = "hydra_pmi_proxy";
const LOCAL_SIZE: &str = "MPI_LOCALNRANKS";

/// `srun --mpi=pmi2` and Flux speak PMI too, but they name their job and give no local count.
fn has_set_its_variables(env: &Env) -> bool {
    if !env.has("PMI_SIZE") && !env.has("PMI_PORT") {
        return false;
    }
    let local_size_is_ours = env
        .set_by_us()
        .iter()
        .any(|variable| variable.name == LOCAL_SIZE);
    if env.has(LOCAL_SIZE) && !local_size_is_ours {
        return true;
    }
    let names_of_other_jobs = ["PMI_JOBID", "FLUX_JOB_ID", "SLURM_STEP_NUM_TASKS"];
    !names_of_other_jobs.iter().any(|name| env.has(name))
}

fn read_job(env: &Env) -> Option<Job> {
    let mut job = Job::new(count(env, "PMI_SIZE")?, Layout::Unknown);
    if is_spawned(env) {
        job.unreached = Some(Unreached::Spawned);
    }
    Some(job)
}

pub(super) fn is_spawned(env: &Env) -> bool {
    env.parse("PMI_SPAWNED") == Some(1)
}

/// `(vector,(first node,nodes,ranks on each),...)`. The blocks repeat until every rank has a place.
pub fn parse_process_map(map: &str, ranks: u64) -> Option<Layout> {
    const MOST_NODES: u64 = 1 << 20;
    let (mut round, mut per_round) = (Vec::new(), 0u64);
    for block in map
        .strip_prefix("(vector,(")?
        .strip_suffix("))")?
        .split("),(")
    {
        let numbers = block
            .split(',')
            .map(|number| number.parse::<u32>().ok().map(u64::from))
            .collect::<Option<Vec<_>>>()?;
        let &[first, nodes, each] = numbers.as_slice() else {
            return None;
        };
        // Nodes past the last rank stay empty, however many the map names.
        let nodes = if each == 0 {
            0
        } else {
            nodes.min(ranks.saturating_sub(per_round).div_ceil(each))
        };
        if round.len() as u64 + nodes > MOST_NODES {
            return None;
        }
        round.extend((first..first + nodes).map(|node| (node, each)));
        per_round += nodes * each;
    }
    let (rounds, mut left) = (ranks.checked_div(per_round)?, ranks % per_round);
    let mut on_node = BTreeMap::<u64, u64>::new();
    for (node, each) in round {
        *on_node.entry(node).or_default() += rounds * each + each.min(left);
        left -= each.min(left);
    }
    Some(Layout::exact(
        on_node.into_values().filter(|local| *local > 0),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_map_wraps_around_and_may_name_a_node_twice() {
        let exact = |counts: &[u64]| Some(Layout::exact(counts.iter().copied()));
        assert_eq!(
            parse_process_map("(vector,(0,1,2),(1,1,1),(2,1,3))", 8),
            exact(&[4, 1, 3])
        );
        assert_eq!(parse_process_map("(vector,(0,2,1))", 5), exact(&[3, 2]));
        assert_eq!(
            parse_process_map("(vector,(0,1,2),(1,1,1),(0,1,1))", 4),
            exact(&[3, 1])
        );
        assert_eq!(parse_process_map("(vector,(0,4,8))", 9), exact(&[8, 1]));
        assert_eq!(parse_process_map("(vector,(0,4,0))", 9), None);
    }

    #[test]
    fn the_work_grows_with_the_ranks_and_not_with_the_map() {
        let layout = parse_process_map("(vector,(0,4000000000,0),(0,4000000000,2))", 3);
        assert_eq!(layout, Some(Layout::exact([2, 1])));
    }
}

//! Hydra, the mpirun of MPICH and its relatives. Its variables give no layout; its process map does.

use super::{Job, Launcher, SPAWNED, count};
use crate::layout::Layout;
use qpguard_node::env::Env;
use std::collections::BTreeMap;

pub fn read(env: &Env) -> Option<Job> {
    Some(Job {
        partial: (env.number("PMI_SPAWNED") == Some(1)).then_some(SPAWNED),
        local_ranks: count(env, "MPI_LOCALNRANKS"),
        ..Job::new(Launcher::Hydra, count(env, "PMI_SIZE")?)
    })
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
    Some(Layout::Exact(
        on_node
            .into_values()
            .filter(|local| *local > 0)
            .map(|local| (local, 1))
            .collect(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_map_wraps_around_and_may_name_a_node_twice() {
        let exact = |counts: &[u64]| {
            Some(Layout::Exact(
                counts.iter().map(|count| (*count, 1)).collect(),
            ))
        };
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
        assert_eq!(layout, Some(Layout::Exact(vec![(2, 1), (1, 1)])));
    }
}

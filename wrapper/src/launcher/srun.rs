//! Slurm's srun. Only the step's variables are used: the others can describe the whole allocation.

use super::{Job, Launcher, by_node_count, count};
use crate::layout::Layout;
use qpguard_node::env::Env;

pub fn read(env: &Env) -> Option<Job> {
    let ranks = count(env, "SLURM_STEP_NUM_TASKS")?;
    let listed = env.get("SLURM_STEP_TASKS_PER_NODE").and_then(parse_list);
    let total = |runs: &Vec<(u64, u64)>| {
        runs.iter().fold(0, |sum: u64, (each, nodes)| {
            sum.saturating_add(each * nodes)
        })
    };
    // In a heterogeneous job the list may cover only this component.
    let is_mixed = count(env, "SLURM_HET_SIZE").is_some_and(|parts| parts > 1)
        || listed.as_ref().is_some_and(|runs| total(runs) < ranks);
    let runs = listed.filter(|runs| total(runs) == ranks);
    Some(Job {
        partial: is_mixed.then_some("this is a heterogeneous job"),
        local_ranks: runs
            .as_ref()
            .and_then(|runs| entry(runs, env.number("SLURM_NODEID")?)),
        layout: runs.map_or_else(
            || by_node_count(env, "SLURM_STEP_NUM_NODES", ranks),
            Layout::Exact,
        ),
        ..Job::new(Launcher::Srun, ranks)
    })
}

/// `28(x127),12` as runs of (count, repeats).
pub fn parse_list(list: &str) -> Option<Vec<(u64, u64)>> {
    let positive = |number: &str| {
        number
            .parse::<u32>()
            .ok()
            .filter(|number| *number > 0)
            .map(u64::from)
    };
    let run = |entry: &str| match entry.split_once("(x") {
        Some((each, repeats)) => Some((positive(each)?, positive(repeats.strip_suffix(')')?)?)),
        None => Some((positive(entry)?, 1)),
    };
    list.trim().split(',').map(run).collect()
}

fn entry(runs: &[(u64, u64)], node: u64) -> Option<u64> {
    let mut end = 0;
    runs.iter().find_map(|(each, repeats)| {
        end += repeats;
        (node < end).then_some(*each)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(ranks: &str, list: &str, node: &str) -> Job {
        read(
            &[
                ("SLURM_STEP_NUM_TASKS", ranks),
                ("SLURM_STEP_TASKS_PER_NODE", list),
                ("SLURM_NODEID", node),
            ]
            .into_iter()
            .collect(),
        )
        .unwrap()
    }

    #[test]
    fn the_task_list_gives_the_layout_and_the_local_count() {
        assert_eq!(job("3568", "28(x127),12", "126").local_ranks, Some(28));
        assert_eq!(job("3568", "28(x127),12", "127").local_ranks, Some(12));
        assert_eq!(job("3568", "28(x127),12", "128").local_ranks, None);
        assert_eq!(
            job("3568", "28(x127),12", "0").layout,
            Layout::Exact(vec![(28, 127), (12, 1)])
        );
    }

    #[test]
    fn a_list_that_misses_ranks_marks_a_heterogeneous_job() {
        let job = job("6", "2(x2)", "0");
        assert!(
            job.partial.is_some() && job.layout == Layout::Unknown && job.local_ranks.is_none()
        );
    }
}

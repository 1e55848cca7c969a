//! Slurm's task list: a layout that we accept holds every rank.
#![no_main]

use qpguard_planner::env::Env;
use qpguard_planner::launcher::srun;
use qpguard_planner::layout::Layout;

libfuzzer_sys::fuzz_target!(|list: &str| check(list));

fn check(list: &str) {
    let variables = [
        ("SLURM_STEP_NUM_TASKS", "56"),
        ("SLURM_STEP_TASKS_PER_NODE", list),
        ("SLURM_NODEID", "1"),
    ];
    let layout = srun::LAUNCHER
        .read(&Env::from_iter(variables))
        .unwrap()
        .job
        .layout;
    assert!(!layout.shapes(56).is_empty());
    if let Layout::Exact(groups) = layout {
        let ranks = groups.iter().map(|group| group.ranks_each * group.nodes);
        assert_eq!(ranks.sum::<u64>(), 56);
    }
}

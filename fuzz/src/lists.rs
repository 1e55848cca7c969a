//! Slurm's task list and Hydra's process map: a layout that we accept holds every rank.
#![no_main]

use qpguard_wrapper::launcher::{Job, hydra};
use qpguard_wrapper::layout::Layout;

libfuzzer_sys::fuzz_target!(|list: &str| {
    let env = [
        ("SLURM_STEP_NUM_TASKS", "56"),
        ("SLURM_STEP_TASKS_PER_NODE", list),
        ("SLURM_NODEID", "1"),
    ];
    let by_slurm = Job::of(&env.into_iter().collect()).unwrap().layout;
    for layout in [by_slurm]
        .into_iter()
        .chain(hydra::parse_process_map(list, 56))
    {
        assert!(!layout.shapes(56).is_empty());
        if let Layout::Exact(runs) = layout {
            assert_eq!(
                runs.iter().map(|(each, nodes)| each * nodes).sum::<u64>(),
                56
            );
        }
    }
});

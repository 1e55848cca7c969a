//! Whatever a launcher tells a rank, the rank's first plan must not be milder than the real one. A
//! rank that wrongly found that its job fits would stay away from the rendezvous, and the job would
//! lose its rescue.

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use qpguard_planner::adapter::{Adapter, Capabilities};
use qpguard_planner::env::Env;
use qpguard_planner::fabric::{Fabric, Stated};
use qpguard_planner::job::Job;
use qpguard_planner::launcher::{self, Launch};
use qpguard_planner::layout::Layout;
use qpguard_planner::plan::{Request, plan};
use qpguard_planner::policy::Policy;
use qpguard_planner::program::Program;
use std::cell::Cell;

const CPUS: u64 = 192;

/// The variables of each launcher, as recorded from the real ones. N is the job's size, H its
/// nodes, L the ranks on this node, I the node's number, and T the list of all nodes' counts.
const RECORDED: [&str; 9] = [
    "TORCHELASTIC_RUN_ID=none WORLD_SIZE=N GROUP_WORLD_SIZE=H LOCAL_WORLD_SIZE=L SLURM_STEP_NUM_TASKS=H",
    "OMPI_COMM_WORLD_SIZE=N OMPI_COMM_WORLD_LOCAL_SIZE=L OMPI_MCA_orte_num_nodes=H",
    // Inside Slurm, mpirun's daemons are a step of their own.
    "OMPI_COMM_WORLD_SIZE=N OMPI_COMM_WORLD_LOCAL_SIZE=L SLURM_STEP_NUM_TASKS=H SLURM_NODEID=I",
    "MPIRUN_NPROCS=N MPISPAWN_LOCAL_NPROCS=L",
    "MV2_COMM_WORLD_SIZE=N MV2_NUM_NODES_IN_JOB=H MV2_COMM_WORLD_LOCAL_SIZE=L",
    "MVP_COMM_WORLD_SIZE=N MVP_NUM_NODES_IN_JOB=H MVP_COMM_WORLD_LOCAL_SIZE=L",
    "FLUX_JOB_SIZE=N FLUX_JOB_NNODES=H FLUX_JOB_ID=7 PMI_SIZE=N SLURM_STEP_NUM_TASKS=H",
    "PMI_SIZE=N MPI_LOCALNRANKS=L SLURM_STEP_NUM_TASKS=H SLURM_NODEID=I",
    "SLURM_STEP_NUM_TASKS=N SLURM_STEP_TASKS_PER_NODE=T SLURM_NODEID=I",
];

fn launch_on(node: usize, recorded: &str, layout: &[u64]) -> Launch {
    let value = |symbol: &str| match symbol {
        "N" => layout.iter().sum::<u64>().to_string(),
        "H" => layout.len().to_string(),
        "L" => layout[node].to_string(),
        "I" => node.to_string(),
        "T" => layout
            .iter()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join(","),
        literal => literal.to_owned(),
    };
    let pairs = recorded
        .split(' ')
        .map(|pair| pair.split_once('=').unwrap());
    let env: Env = pairs.map(|(name, symbol)| (name, value(symbol))).collect();
    launcher::innermost(&env, || None)
        .unwrap()
        .read(&env)
        .unwrap()
}

fn layouts() -> impl Strategy<Value = Vec<u64>> {
    let regular = (1..=CPUS, 1..200usize, 1..=CPUS)
        .prop_map(|(full, nodes, last)| [vec![full; nodes], vec![last.min(full)]].concat());
    prop_oneof![regular, proptest::collection::vec(1..=CPUS, 1..100)]
}

fn fabric(max_qp: u64) -> Fabric {
    let capabilities = Some(Capabilities {
        max_qp,
        ..Capabilities::default()
    });
    Fabric::of(
        &Stated::default(),
        &[Adapter {
            capabilities,
            active_ports: 1,
            ..Adapter::default()
        }],
    )
}

fn fits(stack: &str, launch: &Launch, layout: Layout, fabric: &Fabric) -> bool {
    let request = Request {
        job: &Job::new(launch.job.ranks, layout),
        launcher: Some(launch.launcher),
        program: &Program::default(),
        env: &Env::default(),
        fabric,
        policy: &Policy {
            stack: stack.parse().ok(),
            ..Policy::default()
        },
    };
    plan(request).fits_as_it_is()
}

#[test]
fn every_launcher_has_its_variables_here() {
    for known in launcher::ALL {
        let is_it = |recorded: &&str| launch_on(0, recorded, &[2]).launcher.name == known.name;
        assert!(RECORDED.iter().any(is_it), "{}", known.name);
    }
}

#[test]
fn no_rank_finds_that_a_job_fits_which_does_not() {
    let config = ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let stacks = proptest::sample::select(&["openib@1.10", "libfabric", "mvapich1"][..]);
    let cases = (layouts(), stacks, 131_000..500_000u64, 131_000..500_000u64);
    let too_large = Cell::new(0);
    let outcome = TestRunner::new(config).run(&cases, |(layout, stack, own_qps, other_qps)| {
        let emptiest = (0..layout.len()).min_by_key(|node| layout[*node]).unwrap();
        for recorded in RECORDED {
            let launch = launch_on(emptiest, recorded, &layout);
            if fits(
                stack,
                &launch,
                Layout::exact(layout.clone()),
                &fabric(own_qps.min(other_qps)),
            ) {
                continue;
            }
            too_large.set(too_large.get() + 1);
            let worst = launch.worst_layout(CPUS);
            prop_assert!(
                !fits(stack, &launch, worst, &fabric(own_qps).at_worst()),
                "{}",
                recorded
            );
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(
        too_large.get() > 300,
        "only {} jobs were too large",
        too_large.get()
    );
}

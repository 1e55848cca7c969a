//! All ranks of a job get the same job-wide settings, whatever is local to each.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use qpguard_planner::env::Env;
use qpguard_planner::fabric::{Adapter, Capabilities, Fabric, Stated};
use qpguard_planner::launcher::{self, hydra};
use qpguard_planner::plan::{Request, plan};
use qpguard_planner::policy::Policy;
use qpguard_planner::program::{Component, Feature, Mpi, Netmod, Program};
use qpguard_planner::settings::JobSettings;
use std::collections::BTreeSet;

const LAUNCHERS: [&str; 8] = [
    "mpirun_rsh 1",
    "mpirun_rsh 2",
    "Flux",
    "Open MPI 4",
    "Open MPI 5",
    "Hydra",
    "Hydra, asked",
    "srun",
];

/// What a launcher gives one rank, as recorded from the real ones.
fn variables(launcher: &str, layout: &[u64], node: usize, local_rank: u64) -> Env {
    let (ranks, rank) = (
        layout.iter().sum::<u64>(),
        layout[..node].iter().sum::<u64>() + local_rank,
    );
    let (nodes, local) = (layout.len() as u64, layout[node]);
    let open_mpi = [
        ("OMPI_COMM_WORLD_SIZE", ranks),
        ("OMPI_COMM_WORLD_RANK", rank),
        ("OMPI_COMM_WORLD_LOCAL_SIZE", local),
        ("OMPI_COMM_WORLD_LOCAL_RANK", local_rank),
    ];
    // Inside Slurm, mpirun's daemons are a step of their own on every node but the first.
    let daemons = if node > 0 {
        vec![
            ("SLURM_STEP_NUM_TASKS", nodes - 1),
            ("SLURM_NODEID", node as u64 - 1),
        ]
    } else {
        Vec::new()
    };
    let numbers = match launcher {
        "Open MPI 4" => [
            &open_mpi[..],
            &[("OMPI_MCA_orte_num_nodes", nodes)],
            &daemons,
        ]
        .concat(),
        "Open MPI 5" => [&open_mpi[..], &daemons].concat(),
        "mpirun_rsh 1" => vec![
            ("MPIRUN_NPROCS", ranks),
            ("MPIRUN_RANK", rank),
            ("MPISPAWN_LOCAL_NPROCS", local),
        ],
        "mpirun_rsh 2" => {
            vec![
                ("MV2_COMM_WORLD_SIZE", ranks),
                ("MV2_NUM_NODES_IN_JOB", nodes),
                ("MV2_COMM_WORLD_LOCAL_SIZE", local),
            ]
        }
        "Flux" => [
            &[
                ("FLUX_JOB_SIZE", ranks),
                ("FLUX_JOB_NNODES", nodes),
                ("FLUX_JOB_ID", 7),
                ("PMI_SIZE", ranks),
            ][..],
            &daemons,
        ]
        .concat(),
        "srun" => vec![
            ("SLURM_STEP_NUM_TASKS", ranks),
            ("SLURM_PROCID", rank),
            ("SLURM_NODEID", node as u64),
            ("SLURM_LOCALID", local_rank),
        ],
        _ => [
            &[
                ("PMI_SIZE", ranks),
                ("PMI_RANK", rank),
                ("MPI_LOCALNRANKS", local),
                ("MPI_LOCALRANKID", local_rank),
            ][..],
            &daemons,
        ]
        .concat(),
    };
    let list = if launcher == "srun" {
        layout
            .iter()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join(",")
    } else {
        format!("1(x{})", nodes - 1)
    };
    numbers
        .into_iter()
        .map(|(name, number)| (name, number.to_string()))
        .chain([("SLURM_STEP_TASKS_PER_NODE", list)])
        .collect()
}

/// A node's adapters: none that we could list, or some that are large or did not answer.
fn adapters() -> impl Strategy<Value = Vec<Adapter>> {
    let answer = proptest::option::of((
        131_000..500_000u64,
        proptest::sample::select(&[0x2c9, 0x1077, 0x1175][..]),
        any::<bool>(),
    ));
    let adapter = (
        proptest::sample::select(&["mlx4_0", "mlx5_0", "qib0"][..]),
        answer,
        0..3u64,
    )
        .prop_map(|(name, answer, active_ports)| Adapter {
            name: name.into(),
            capabilities: answer.map(|(max_qp, vendor, xrc)| Capabilities {
                max_qp,
                vendor: Some(vendor),
                has_xrc: Some(xrc),
            }),
            active_ports,
            ..Adapter::default()
        });
    proptest::collection::vec(adapter, 0..3)
}

fn layouts() -> impl Strategy<Value = Vec<u64>> {
    let regular = (1..=256u64, 1..200usize, 1..=256u64)
        .prop_map(|(full, nodes, last)| [vec![full; nodes], vec![last.min(full)]].concat());
    prop_oneof![regular, proptest::collection::vec(1..=192u64, 1..100)]
}

fn programs() -> impl Strategy<Value = Program> {
    let linked = |mpi, version: &str, features: &[Feature], default_netmod| {
        Just(Program {
            mpi,
            version: version.parse().ok(),
            features: features.iter().copied().collect(),
            default_netmod,
            ..Program::default()
        })
    };
    let [openib, ob1, yalla, ucx] = [
        Component::BtlOpenib,
        Component::PmlOb1,
        Component::PmlYalla,
        Component::PmlUcx,
    ]
    .map(Feature::Component);
    prop_oneof![
        linked(Mpi::Unknown, "", &[], None),
        linked(
            Mpi::OpenMpi,
            "1.10",
            &[openib, ob1, yalla, Feature::Xrc],
            None
        ),
        linked(Mpi::OpenMpi, "2.1.6", &[openib, ob1, ucx], None),
        linked(Mpi::Mpich, "4.0.2", &[], Some(Netmod::Ucx)),
        linked(Mpi::Mpich, "4.2", &[], Some(Netmod::Ofi)),
        linked(Mpi::Mvapich2, "2.3.7", &[Feature::Hybrid], None),
    ]
}

fn options() -> impl Strategy<Value = Stated> {
    let none = Stated::default;
    prop_oneof![
        Just(none()),
        Just(Stated {
            max_memory: Some(4 << 30),
            ..none()
        }),
        Just(Stated {
            max_qps: Some(30_000),
            ..none()
        }),
        Just(Stated {
            rails: Some(2),
            ..none()
        }),
    ]
}

/// What the last rank of one node chooses.
fn choice(
    name: &str,
    layout: &[u64],
    node: usize,
    program: &Program,
    fabric: &Fabric,
) -> JobSettings {
    let env = variables(name, layout, node, layout[node] - 1);
    let mut launch = launcher::detect(&env).unwrap().read(&env).unwrap();
    if name == "Hydra, asked" {
        let blocks = layout
            .iter()
            .enumerate()
            .map(|(node, ranks)| format!("({node},1,{ranks})"));
        let map = format!("(vector,{})", blocks.collect::<Vec<_>>().join(","));
        launch.job.layout = hydra::parse_process_map(&map, launch.job.ranks).unwrap();
    }
    let policy = &Policy {
        memory_budget_is_explicit: fabric.has_memory_budget,
        ..Policy::default()
    };
    plan(Request {
        job: &launch.job,
        launcher: Some(launch.launcher),
        program,
        env: &env,
        fabric,
        policy,
    })
    .settings()
}

#[test]
fn every_rank_gets_the_same_settings() {
    let config = ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let changed = std::cell::Cell::new(0);
    let cases = (
        layouts(),
        programs(),
        options(),
        proptest::collection::vec(adapters(), 4),
    );
    let outcome = proptest::test_runner::TestRunner::new(config).run(
        &cases,
        |(layout, program, stated, nodes)| {
            let fewest = (0..layout.len()).min_by_key(|node| layout[*node]).unwrap();
            for name in LAUNCHERS {
                let mut distinct = BTreeSet::new();
                for (node, adapters) in [0, layout.len() / 2, fewest, layout.len() - 1]
                    .into_iter()
                    .zip(&nodes)
                {
                    distinct.insert(choice(
                        name,
                        &layout,
                        node,
                        &program,
                        &Fabric::of(&stated, adapters),
                    ));
                }
                prop_assert_eq!(distinct.len(), 1, "{}: {:?}", name, distinct);
                if !distinct.contains(&JobSettings::default()) {
                    changed.set(changed.get() + 1);
                }
            }
            Ok(())
        },
    );
    outcome.unwrap();
    assert!(
        changed.get() > 300,
        "only {} jobs were changed at all",
        changed.get()
    );
}

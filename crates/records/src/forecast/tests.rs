use super::*;
use crate::record::{Ending, Outcome, Plan};
use crate::runs::{Refusal, Wanted};
use crate::testing::record;

/// Like UCX under Open MPI.
fn rc() -> Transport {
    Transport {
        name: "RC".into(),
        fixed_qps: 11,
        qps_per_peer: 1,
        local_peers: true,
        on_demand: true,
        ..Transport::default()
    }
}

fn dc() -> Transport {
    Transport {
        name: "DC".into(),
        above_ranks: Some(256),
        fixed_qps: 12,
        bytes: 5000,
        ..Transport::default()
    }
}

/// The node's busiest rank and each other rank have connected to so many on other nodes.
fn run(ranks: u64, local: u64, busiest: u64, others: u64) -> Record {
    let mut run = record(&format!("run-{ranks}"), "n1");
    (run.ranks, run.ranks_on_node) = (ranks, local);
    run.qps_of_rank = 11 + local + busiest;
    run.qps.peak = run.qps_of_rank + (local - 1) * (11 + local + others);
    run.memory_bytes.peak = 1000 * local;
    run.plan = Some(Plan {
        transport: Some(rc()),
        ..Plan::default()
    });
    run
}

fn choose(records: impl Into<Vec<Record>>, ranks: u64) -> Result<Runs, Refusal> {
    let wanted = Wanted {
        ranks,
        ..Wanted::default()
    };
    Runs::choose(records.into(), wanted)
}

fn at(records: impl Into<Vec<Record>>, ranks: u64, local: u64) -> Forecast {
    let mut runs = choose(records, ranks).unwrap();
    admit_lower_bounds(&mut runs);
    forecast(&runs, Size { ranks, local }, 65_000, false)
}

#[test]
fn a_ring_on_fuller_nodes_pays_only_for_the_ranks_beside_it() {
    let found = at([8, 16, 24].map(|ranks| run(ranks, 4, 1, 0)), 4096, 64);
    assert_eq!((found.qps, found.peers), (64 * (11 + 64) + 1, Some(2)));
    assert_eq!(
        (found.worst_qps, found.memory_bytes),
        (Some(64 * (11 + 4096)), 64_000)
    );
}

#[test]
fn the_root_of_a_gather_pins_more_than_its_share_of_the_node() {
    const FOR_PEER: u64 = 1 << 20;
    let gather = |ranks| {
        let mut run = run(ranks, 4, ranks - 4, 1);
        run.memlock_bytes.peak = (ranks - 4) * FOR_PEER + 1000;
        run.memory_bytes.peak = run.memlock_bytes.peak + 3 * 1000;
        run
    };
    let found = at([8, 16, 32].map(gather), 1028, 4);
    assert_eq!(found.memlock_bytes, 1024 * FOR_PEER + 1000);
    assert_eq!(found.memory_bytes, 1024 * FOR_PEER + 4000);
}

#[test]
fn an_all_to_all_is_its_worst_case_however_its_runs_were_laid_out() {
    let on_two_nodes = [8, 16, 24].map(|ranks| run(ranks, ranks / 2, ranks / 2, ranks / 2));
    let found = at(on_two_nodes, 512, 8);
    assert_eq!(
        (Some(found.qps), found.qp_growth),
        (found.worst_qps, Growth::Linear)
    );
}

#[test]
fn in_a_gather_only_the_root_grows_and_the_peers_are_a_nodes_average() {
    let found = at(
        [8, 16, 24].map(|ranks| run(ranks, 4, ranks - 4, 1)),
        4096,
        64,
    );
    assert_eq!(found.qps, 64 * (11 + 64) + 4032 + 63);
    assert_eq!(found.peers, Some(65));
}

fn all_to_all_that_turns_to_dc() -> Vec<Record> {
    let mut runs = [8, 16, 24].map(|ranks| run(ranks, 4, ranks - 4, ranks - 4));
    for run in &mut runs {
        run.plan.as_mut().unwrap().next_transport = Some(dc());
    }
    runs.into()
}

#[test]
fn past_a_librarys_change_of_transport_the_growth_ends() {
    assert_eq!(
        at(all_to_all_that_turns_to_dc(), 256, 4).qps,
        4 * (11 + 256)
    );
    let found = at(all_to_all_that_turns_to_dc(), 260, 4);
    assert_eq!(
        (found.qps, found.memory_bytes, found.peers),
        (48, 20_000, None)
    );
}

#[test]
fn runs_on_each_side_of_that_change_serve_their_own_side() {
    let mut records = all_to_all_that_turns_to_dc();
    for ranks in [512, 1024] {
        let mut large = run(ranks, 4, 0, 0);
        (large.qps.peak, large.qps_of_rank) = (40, 10);
        large.plan.as_mut().unwrap().transport = Some(dc());
        records.push(large);
    }
    assert_eq!(at(records.clone(), 128, 4).qps, 4 * (11 + 128));
    assert_eq!(at(records, 4096, 4).qps, 40);
}

#[test]
fn a_program_that_takes_more_than_its_mpi_is_not_held_to_that_worst_case() {
    let found = at(
        [8, 16, 24].map(|ranks| run(ranks, 4, 3 * ranks, 3 * ranks)),
        64,
        4,
    );
    assert_eq!((found.qps, found.worst_qps), (4 * (15 + 3 * 64), None));
}

#[test]
fn a_run_that_was_killed_early_does_not_flatten_the_growth() {
    let mut records = all_to_all_that_turns_to_dc();
    records.push(Record {
        ending: Ending::Killed,
        ..run(32, 4, 1, 1)
    });
    assert_eq!(at(records, 64, 4).qps, 4 * (11 + 64));
}

#[test]
fn records_that_cannot_support_an_answer_are_refused() {
    let why = |records: &[Record]| choose(records, 64).err().unwrap().to_string();
    let small = run(8, 4, 1, 1);
    let changed = |change: fn(&mut Record)| {
        let mut other = run(16, 4, 1, 1);
        change(&mut other);
        why(&[small.clone(), other])
    };
    assert!(why(&[]).contains("no record"));
    assert!(why(&[small.clone(), small.clone()]).contains("all have 8 ranks"));
    assert!(changed(|other| other.program = "other".into()).contains("app and other"));
    assert!(changed(|other| other.outcome = Outcome::Failed).contains("failed"));
    assert!(changed(|other| other.qps.peak = 0).contains("no queue pair"));
    assert!(changed(|other| other.plan = None).contains("another transport"));
    assert!(why(&[run(4, 4, 0, 0), run(8, 8, 0, 0)]).contains("on one node"));
}

#[test]
fn the_queues_of_many_peers_count_though_small_runs_hide_them() {
    let mut runs = [8, 16, 24].map(|ranks| run(ranks, 4, ranks - 4, ranks - 4));
    for run in &mut runs {
        run.plan
            .as_mut()
            .unwrap()
            .transport
            .as_mut()
            .unwrap()
            .bytes_per_peer = 10;
        run.memory_bytes.peak = 4 * 100_000 + 10 * run.qps.peak;
    }
    assert_eq!(
        at(runs, 10_000, 4).memory_bytes,
        4 * (100_000 + 10 * 10_011)
    );
}

#[test]
fn a_change_of_transport_does_not_hide_what_the_model_cannot_explain() {
    let mut records = all_to_all_that_turns_to_dc();
    for record in &mut records {
        record.qps_of_rank *= 3;
        record.qps.peak *= 3;
    }
    assert_eq!(at(records, 4096, 4).qps, 4 * 3 * (11 + 4096));
}

#[test]
fn the_programs_own_memory_grows_on_past_that_change() {
    let mut records = all_to_all_that_turns_to_dc();
    for record in &mut records {
        record.memory_bytes.peak = 4 * record.ranks * (1 << 20);
    }
    assert_eq!(at(records, 4096, 4).memory_bytes, 4 << 32);
}

#[test]
fn a_run_that_was_cut_short_above_the_trend_counts() {
    for (ending, outcome) in [
        (Ending::Killed, Outcome::Unchanged),
        (Ending::Unknown, Outcome::Failed),
    ] {
        let large = Record {
            ending,
            outcome,
            ..run(64, 4, 60, 60)
        };
        let found = at([run(8, 4, 2, 2), run(16, 4, 2, 2), large], 1024, 4);
        assert_eq!(found.qps, found.worst_qps.unwrap());
    }
}

#[test]
fn with_no_model_runs_on_one_node_grow_by_all_their_ranks() {
    let without_plan = |ranks| Record {
        plan: None,
        ..run(ranks, ranks, 0, 0)
    };
    assert_eq!(
        at([2, 4, 8].map(without_plan), 4096, 64).qps,
        64 * (11 + 4096)
    );
}

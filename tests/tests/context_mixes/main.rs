//! The context policy over many seeded cases, with the real libraries' requests as the measure.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use qpguard_tests::{root, sandbox};
use std::collections::{BTreeMap, BTreeSet};

/// Runs a function of runs.sh, and returns its stdout.
fn run(function: &str, arguments: impl IntoIterator<Item = String>) -> String {
    let arguments: Vec<String> = arguments.into_iter().collect();
    let outcome = sandbox::run(
        &root().join("tests/tests/context_mixes/runs.sh"),
        function,
        &arguments,
    );
    outcome.unwrap_or_else(|output| panic!("{output}"))
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace()
        .map(|number| number.parse().unwrap())
        .collect()
}

fn sample<T>(runner: &mut TestRunner, strategy: impl Strategy<Value = T>) -> T {
    strategy.new_tree(runner).unwrap().current()
}

/// Job sizes that add up to the node, in the order in which the jobs start. Each mix has its own
/// largest size.
fn mixes(cores: u64) -> Vec<Vec<u64>> {
    let mut runner = TestRunner::deterministic();
    let mut mix = || {
        let (largest, mut left, mut jobs) = (sample(&mut runner, 4..=cores), cores, Vec::new());
        while left > 0 {
            jobs.push(sample(&mut runner, 1..=largest).min(left));
            left -= jobs[jobs.len() - 1];
        }
        sample(&mut runner, Just(jobs).prop_shuffle())
    };
    (0..1000).map(|_| mix()).collect()
}

/// Runs the real wrapper once for each (ranks, free), and the real library for each (ranks, cap)
/// that arises.
fn measure(chip: &str, cores: u64, total: u64) {
    let cap_name = if chip == "qib" {
        "PSM_SHAREDCONTEXTS_MAX"
    } else {
        "PSM2_MAX_CONTEXTS_PER_JOB"
    };
    let node = [
        chip.to_owned(),
        cores.to_string(),
        total.to_string(),
        cap_name.to_owned(),
    ];
    let caps = numbers(&run("caps", node.clone()));
    assert_eq!(caps.len() as u64, cores * (total + 1));
    type Policy<'a> = (&'a str, &'a dyn Fn(u64, u64) -> u64);
    let policies: [Policy; 4] = [
        ("qpguard", &|ranks, free| {
            caps[((ranks - 1) * (total + 1) + free) as usize]
        }),
        ("no wrapper", &|_, _| total),
        ("ceil(ranks / 3)", &|ranks, _| ranks.div_ceil(3)),
        ("ceil(ranks / 4)", &|ranks, _| ranks.div_ceil(4)),
    ];

    let arising = policies.iter().flat_map(|(_, cap)| {
        (1..=cores).flat_map(move |ranks| (0..=total).map(move |free| (ranks, cap(ranks, free))))
    });
    let arising: BTreeSet<_> = arising.collect();
    let jobs = arising.iter().map(|(ranks, cap)| format!("{ranks}:{cap}"));
    let requests = numbers(&run("requests", node.into_iter().chain(jobs)));
    let asked: BTreeMap<(u64, u64), u64> = requests
        .chunks(3)
        .map(|row| ((row[0], row[1]), row[2]))
        .collect();

    let mixes = mixes(cores);
    let possible =
        |mix: &&Vec<u64>| mix.iter().map(|ranks| ranks.div_ceil(4)).sum::<u64>() <= total;
    for (name, cap) in policies {
        let start = |free: u64, ranks: &u64| {
            free.checked_sub(Some(asked[&(*ranks, cap(*ranks, free))]).filter(|asked| *asked > 0)?)
        };
        let left_over = |mix: &Vec<u64>| mix.iter().try_fold(total, start);
        let ratios: Vec<_> = mixes
            .iter()
            .filter_map(left_over)
            .map(|free| cores as f64 / (total - free) as f64)
            .collect();
        let (share, mean) = (
            ratios.len() as f64 / 10.0,
            ratios.iter().sum::<f64>() / ratios.len().max(1) as f64,
        );
        println!(
            "{chip}, {cores} cores, {total} contexts, {name}: {share}% start, {mean:.2} ranks a context"
        );
        let stuck = mixes
            .iter()
            .filter(possible)
            .find(|mix| left_over(mix).is_none());
        match name {
            "qpguard" => assert!(stuck.is_none(), "{stuck:?} could have started"),
            "no wrapper" => assert!(stuck.is_some()),
            _ => {}
        }
    }
}

#[test]
fn on_48_cores_and_16_contexts_every_mix_starts_that_can() {
    measure("qib", 48, 16);
}

#[test]
fn on_24_cores_and_16_contexts_every_mix_starts_that_can() {
    measure("qib", 24, 16);
}

#[test]
fn on_32_cores_and_10_omni_path_contexts_every_mix_starts_that_can() {
    measure("hfi1", 32, 10);
}

#[test]
fn whole_mixes_start_on_the_drivers_own_accounts() {
    for mix in mixes(48)
        .iter()
        .filter(|mix| mix.iter().map(|ranks| ranks.div_ceil(4)).sum::<u64>() == 16)
        .take(4)
    {
        run("starts_whole", mix.iter().map(u64::to_string));
    }
}

#[test]
fn the_plans_count_is_what_the_library_asks_for() {
    let mut runner = TestRunner::deterministic();
    for (chip, stack, prefix, cap) in [
        ("qib", "psm", "PSM", "SHAREDCONTEXTS_MAX"),
        ("hfi1", "psm2", "PSM2", "MAX_CONTEXTS_PER_JOB"),
    ] {
        let mut arguments = vec![chip.to_owned(), stack.to_owned()];
        for _ in 0..60 {
            let mut settings = String::new();
            for name in [cap, "RANKS_PER_CONTEXT", "SHAREDCONTEXTS", "MULTI_EP"] {
                let value = sample(
                    &mut runner,
                    proptest::option::weighted(0.25, "[0-9]|1[0-9]|010|abc|off|no|yes|-1|3x|"),
                );
                settings += &value.map_or_default(|value| format!("{prefix}_{name}={value} "));
            }
            let option = sample(&mut runner, "|||--spawn|--ranks-per-context [1-4]");
            let ranks = sample(&mut runner, 1..=24);
            arguments.push(format!("{ranks}|{option}|{settings}"));
        }
        let output = run("plans_and_requests", arguments);
        assert_eq!(output.lines().count(), 60);
        for line in output.lines() {
            let [asked, planned, verdict, _case] = line.rsplitn(4, ' ').collect::<Vec<_>>()[..]
            else {
                panic!("{line}")
            };
            let asked: u64 = asked.parse().unwrap();
            match verdict {
                "does-not-fit" => assert!(asked == 0 || asked > 12, "{line}"),
                _ => assert_eq!(planned.parse(), Ok(asked), "{line}"),
            }
        }
    }
}

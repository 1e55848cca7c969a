//! Runs each scenario under `tests/scenarios` as a test. The slow ones are `ignored`. Those that
//! this machine cannot run are left out, and listed at the end.

use libtest_mimic::{Arguments, Failed, Trial};
use qpguard_tests::scenario::{self, Scenario};
use qpguard_tests::{BUILT, guest, needs, sandbox};
use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::sync::{LazyLock, RwLock};

/// Scenarios share the cores, except for one that needs them `alone`.
static CORES: RwLock<()> = RwLock::new(());

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let mut trials = Vec::new();
    let mut to_prepare = BTreeSet::new();
    // For each obstacle, how many scenarios of each file it rules out.
    let mut left_out: BTreeMap<&str, BTreeMap<String, usize>> = BTreeMap::new();

    // The guests come first, since they take longest.
    let mut scenarios = scenario::all();
    scenarios.sort_by_key(|scenario| !scenario.is_in_guest);
    for scenario in scenarios {
        let needs = scenario.needs.clone();
        let is_slow = needs.iter().any(|need| need == "slow");
        let shows_output = arguments.show_output;
        let trial = Trial::test(scenario.name.clone(), move || run(&scenario, shows_output))
            .with_ignored_flag(is_slow);
        if arguments.list || arguments.is_filtered_out(&trial) || arguments.is_ignored(&trial) {
            trials.push(trial);
        } else if let Some(obstacle) = needs.iter().find_map(|need| needs::obstacle(need)) {
            let (group, _) = trial.name().split_once("::").unwrap();
            *left_out
                .entry(obstacle)
                .or_default()
                .entry(group.to_owned())
                .or_default() += 1;
        } else {
            to_prepare.extend(needs);
            trials.push(trial);
        }
    }

    // All before the first guest boots, since a guest caches this machine's files.
    if !arguments.list {
        LazyLock::force(&BUILT);
    }
    for need in &to_prepare {
        needs::prepare(need);
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    for (obstacle, groups) in left_out {
        let groups: Vec<String> = groups
            .iter()
            .map(|(group, count)| format!("{group} ({count})"))
            .collect();
        println!(
            "Scenarios left out because {obstacle}: {}",
            groups.join(", ")
        );
    }
    conclusion.exit_code()
}

fn run(scenario: &Scenario, shows_output: bool) -> Result<(), Failed> {
    // The lock guards no data, so it serves as well after a panic.
    let (_whole, _share);
    if scenario.needs.iter().any(|need| need == "alone") {
        _whole = CORES.write();
    } else {
        _share = CORES.read();
    }
    let stdout = if scenario.is_in_guest {
        guest::run(&scenario.file, &scenario.function)?
    } else {
        sandbox::run(&scenario.file, &scenario.function, &[])?
    };
    if shows_output {
        print!("{stdout}");
    }
    Ok(())
}

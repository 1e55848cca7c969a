//! The context policy over many seeded cases, with the real libraries' requests as the measure.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use qpguard_tests::host;
use std::collections::{BTreeMap, BTreeSet};

/// Defines `asks LABEL RANKS COMMAND...`, which prints how many contexts the ranks ask for, or 0 if one is refused.
/// Runs overlap, since the library sleeps as it starts.
const ASKS: &str = r#"export PSM_ASK_ONLY=1
asks() {
    (($(jobs -pr | wc -l) < 6)) || wait -n
    ranks "${@:2}" 2>/dev/null | awk -v label="$1" -v ranks=$2 \
        '/^granted/ { n++; if ($4 == "count=0" || !seen[$5]++) all++ } END { print label, "asks", n == ranks ? all : 0 }' &
}"#;

fn sample<T>(runner: &mut TestRunner, strategy: impl Strategy<Value = T>) -> T {
    strategy.new_tree(runner).unwrap().current()
}

/// Job sizes that add up to the node, in the order in which the jobs start. Each mix has its own largest size.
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

/// Runs the real wrapper once for each (ranks, free), and the real library for each (ranks, cap) that arises.
fn measure(chip: &str, cores: u64, total: u64) {
    let cap_name = if chip == "qib" { "PSM_SHAREDCONTEXTS_MAX" } else { "PSM2_MAX_CONTEXTS_PER_JOB" };
    let node = format!("psm_node {chip} {cores} {total}; {ASKS}");
    let caps = host(&format!(
        "{node}; unset LD_PRELOAD; free_file=$(echo /sys/class/infiniband/*/nfreectxts)
         for n in {{1..{cores}}}; do for free in {{0..{total}}}; do echo $free >$free_file; printf 'cap '
           PMIX_NAMESPACE=$n.$free OMPI_COMM_WORLD_SIZE=999 OMPI_COMM_WORLD_LOCAL_SIZE=$n OMPI_COMM_WORLD_LOCAL_RANK=0 \\
           qpguard --no-preload printenv {cap_name} 2>/dev/null; done; rm /dev/shm/*/*.note; done"
    ))
    .numbers("cap");
    assert_eq!(caps.len() as u64, cores * (total + 1));
    type Policy<'a> = (&'a str, &'a dyn Fn(u64, u64) -> u64);
    let policies: [Policy; 4] = [
        ("qpguard", &|ranks, free| caps[((ranks - 1) * (total + 1) + free) as usize]),
        ("no wrapper", &|_, _| total),
        ("ceil(ranks / 3)", &|ranks, _| ranks.div_ceil(3)),
        ("ceil(ranks / 4)", &|ranks, _| ranks.div_ceil(4)),
    ];

    let arising = policies
        .iter()
        .flat_map(|(_, cap)| (1..=cores).flat_map(move |ranks| (0..=total).map(move |free| (ranks, cap(ranks, free)))));
    let arising: BTreeSet<_> = arising.collect();
    let runs: String = arising
        .iter()
        .map(|(ranks, cap)| format!("{cap_name}={cap} asks 'ranks {ranks} cap {cap}' {ranks} hinted $OPEN\n"))
        .collect();
    let output = host(&format!("{node}\n{runs}\nwait"));
    let asked: BTreeMap<_, _> =
        output.numbers("ranks").into_iter().zip(output.numbers("cap")).zip(output.numbers("asks")).collect();

    let mixes = mixes(cores);
    let possible = |mix: &&Vec<u64>| mix.iter().map(|ranks| ranks.div_ceil(4)).sum::<u64>() <= total;
    for (name, cap) in policies {
        let start = |free: u64, ranks: &u64| {
            free.checked_sub(Some(asked[&(*ranks, cap(*ranks, free))]).filter(|asked| *asked > 0)?)
        };
        let left_over = |mix: &Vec<u64>| mix.iter().try_fold(total, start);
        let ratios: Vec<_> =
            mixes.iter().filter_map(left_over).map(|free| cores as f64 / (total - free) as f64).collect();
        let (share, mean) = (ratios.len() as f64 / 10.0, ratios.iter().sum::<f64>() / ratios.len().max(1) as f64);
        println!("{chip}, {cores} cores, {total} contexts, {name}: {share}% start, {mean:.2} ranks a context");
        let stuck = mixes.iter().filter(possible).find(|mix| left_over(mix).is_none());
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
fn on_24_cores_and_16_contexts() {
    measure("qib", 24, 16);
}

#[test]
fn on_32_cores_and_10_omni_path_contexts() {
    measure("hfi1", 32, 10);
}

#[test]
fn whole_mixes_start_on_the_drivers_own_accounts() {
    for mix in mixes(48).iter().filter(|mix| mix.iter().map(|ranks| ranks.div_ceil(4)).sum::<u64>() == 16).take(4) {
        let jobs: String = mix.iter().map(|ranks| format!("hold {ranks} ranks {ranks} qpguard $OPEN\n")).collect();
        host(&format!("psm_node qib 48 16\n{jobs}")).shows(48, "granted");
    }
}

#[test]
fn the_plans_count_is_what_the_library_asks_for() {
    let mut runner = TestRunner::deterministic();
    for (chip, stack, prefix, cap) in
        [("qib", "psm", "PSM", "SHAREDCONTEXTS_MAX"), ("hfi1", "psm2", "PSM2", "MAX_CONTEXTS_PER_JOB")]
    {
        let mut cases = String::new();
        for _ in 0..60 {
            let mut settings = String::new();
            for name in [cap, "RANKS_PER_CONTEXT", "SHAREDCONTEXTS", "MULTI_EP"] {
                let value =
                    sample(&mut runner, proptest::option::weighted(0.25, "[0-9]|1[0-9]|010|abc|off|no|yes|-1|3x|"));
                settings += &value.map(|value| format!("{prefix}_{name}={value} ")).unwrap_or_default();
            }
            let option = sample(&mut runner, "|||--spawn|--ranks-per-context [1-4]");
            let ranks = sample(&mut runner, 1..=24);
            cases += &format!(
                "plan=$({settings} qpguard plan --ranks 999 --ranks-per-node {ranks} --stack {stack} {option} --json | tr -d ' \\n')
                 {settings} asks \"{settings}{option} {ranks} $plan\" {ranks} hinted qpguard {option} $OPEN\n"
            );
        }
        let output = host(&format!("psm_node {chip} 32 12; {ASKS}\n{cases}\nwait"));
        for line in output.shows(60, "asks").stdout.lines() {
            let (plan, asked) = line[line.find('{').unwrap()..].split_once("asks ").unwrap();
            let (plan, asked): (serde_json::Value, u64) = (serde_json::from_str(plan).unwrap(), asked.parse().unwrap());
            match plan["verdict"].as_str().unwrap() {
                "does-not-fit" => assert!(asked == 0 || asked > 12, "{line}"),
                _ => assert_eq!(plan["after"]["contexts_per_node"], asked, "{line}"),
            }
        }
    }
}

#[test]
fn plan_works_off_the_node() {
    let plan = |options: &str| host(&format!("qpguard plan --contexts 16 --cores 48 --nodes 2 --json {options}"));
    let shared = plan("--stack psm --ranks 16").ok().json();
    assert_eq!((&shared["verdict"], &shared["env"]["PSM_SHAREDCONTEXTS_MAX"]), (&"changed".into(), &"2".into()));
    assert_eq!(plan("--stack psm2 --ranks 8 --job-cores 48").ok().json()["verdict"], "fits");
    assert_eq!(plan("--stack opx --ranks 96").ok().json()["env"]["FI_OPX_ENDPOINTS_PER_HFI_CONTEXT"], "3");
    assert_eq!(plan("--stack psm --ranks 130").exits(1).json()["most_ranks_per_node"], 64);
    host("qpguard plan --ranks 8 --nodes 1 --stack psm").exits(2).has("--contexts");
}

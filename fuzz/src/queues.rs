//! A user's receive queues, through the whole planner: what we make of them must be valid too.
#![no_main]

use qpguard_planner::env::Env;
use qpguard_planner::fabric::{Fabric, Stated};
use qpguard_planner::job::Job;
use qpguard_planner::layout::Layout;
use qpguard_planner::plan::{Request, plan};
use qpguard_planner::policy::Policy;
use qpguard_planner::program::Program;
use qpguard_planner::stack::openib::receive_queues;

const NAME: &str = "OMPI_MCA_btl_openib_receive_queues";

libfuzzer_sys::fuzz_target!(|text: &str| check(text));

fn check(text: &str) {
    let stated = Stated {
        max_qps: Some(9000),
        max_memory: Some(64 << 20),
        ..Stated::default()
    };
    let policy = Policy {
        stack: "openib@1.10".parse().ok(),
        memory_budget_is_explicit: true,
        ..Policy::default()
    };
    let request = Request {
        job: &Job::new(512, Layout::RanksPerNode(8)),
        launcher: None,
        program: &Program::default(),
        env: &Env::from_iter([(NAME, text)]),
        fabric: &Fabric::of(&stated, &[]),
        policy: &policy,
    };
    for variable in plan(request).settings().variables() {
        if variable.name == NAME {
            receive_queues::parse(&variable.value).unwrap();
        }
    }
}
